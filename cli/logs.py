"""`gpuyard logs`, and following a job for `run`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from gpuyard.cli import options, output

if TYPE_CHECKING:
    from gpuyard.client.logs import Line
    from gpuyard.client.team import Team


def logs(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A Job or JobSet.")],
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Stay until a Job ends, and exit with its status."),
    ] = False,
    archive: Annotated[
        bool, typer.Option("--archive", help="Read the log group, which has earlier attempts too.")
    ] = False,
    as_json: options.Json = False,
    team: options.TeamName = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Print a job's output, also after its node has gone."""
    from gpuyard.client import logs
    from gpuyard.client.follow import outcome

    with output.errors():
        own, name = options.open_team(kubeconfig, context, team), logs.job_name(job)
        found = own.find("jobs", name)
        end = outcome(found, own.pods(name)) if follow and found else None
        if follow and found and not end:
            raise typer.Exit(watch(own, name, as_json))
        pod = None
        for line in logs.read(own, name, archived=archive):
            if not as_json and pod != (pod := line.pod):
                output.say(f"==> {pod}")
            _print(line, as_json, named=False)
        if end:
            output.say(f"{name} {end.why}")
            raise typer.Exit(end.code)


def watch(team: Team, name: str, as_json: bool) -> int:
    """Print a Job's progress and output until it ends, and return its exit status."""
    from dataclasses import asdict

    from gpuyard.client.explain import State
    from gpuyard.client.follow import follow
    from gpuyard.client.logs import Line

    several = (team.find("jobs", name) or {}).get("spec", {}).get("parallelism", 1) > 1
    hint = (
        f"{name} goes on: `gpuyard logs -f {name}` follows it, `kubectl delete job {name}` ends it."
    )
    with output.errors(interrupted=hint):
        for event in follow(team, name):
            if isinstance(event, Line):
                _print(event, as_json, named=several)
                continue
            if as_json:
                output.print_json({"job": name, **asdict(event)}, indent=None)
            if not isinstance(event, State):
                output.say(f"{name} {event.why}")
                return event.code
            output.say(f"{event.stage}: {event.why}".removesuffix(": "))
    raise AssertionError("follow ends with an outcome")


def _print(line: Line, as_json: bool, named: bool) -> None:
    if as_json:
        output.print_json(line, indent=None)
    else:
        print(f"[{line.pod}] {line.text}" if named else line.text, flush=True)
