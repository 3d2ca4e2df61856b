"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from gpuyard.cli import logs, notebook, plan, run, status, verify

app = typer.Typer(
    help="Plan and check a shared GPU cluster, and run work on it.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

RESEARCHERS, ENGINEERS = "For researchers", "For platform engineers"
# After the first word of the command, options are the command's.
app.command(rich_help_panel=RESEARCHERS, context_settings={"allow_interspersed_args": False})(
    run.run
)
app.command(rich_help_panel=RESEARCHERS)(status.status)
app.command(rich_help_panel=RESEARCHERS)(logs.logs)
app.add_typer(notebook.app, name="notebook", rich_help_panel=RESEARCHERS)
app.command(rich_help_panel=ENGINEERS)(plan.plan)
app.command(rich_help_panel=ENGINEERS)(verify.verify)
app.command(rich_help_panel=ENGINEERS)(plan.policy_pack)
app.command(rich_help_panel=ENGINEERS)(plan.schema)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("gpuyard"))
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
