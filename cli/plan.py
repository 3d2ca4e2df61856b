"""The commands that need no cluster: `plan`, `policy-pack` and `schema`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from gpuyard.cli import options, output

if TYPE_CHECKING:
    from gpuyard.cli.evaluation import Plan


def _stacks(incomplete: str) -> list[str]:
    return [path.name[7:-5] for path in Path().glob(f"Pulumi.{incomplete}*.yaml")]


def plan(
    stack: Annotated[
        str | None,
        Option(
            "--stack",
            "-s",
            metavar="NAME",
            help="By default the folder's only one.",
            autocompletion=_stacks,
        ),
    ] = None,
    folder: Annotated[
        Path, Option("--cwd", "-C", metavar="FOLDER", help="Where the Pulumi files are.")
    ] = Path(),
    config_file: Annotated[
        Path | None, Option(metavar="FILE", help="Read this in place of the stack's own file.")
    ] = None,
    policy_config: Annotated[
        Path | None, Option(metavar="FILE", help="By default policy/config/<stack>.json, if any.")
    ] = None,
    manifests: Annotated[
        Path | None, Option(metavar="FILE", help="Write the Kubernetes objects and charts here.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check a stack file, and show its quotas, cost and policy verdict.

    It needs no credentials, engine or cluster, and exits with 1 if the stack would be refused.
    """
    import gc
    from dataclasses import asdict

    # Importing the SDKs makes a million objects and no garbage.
    gc.set_threshold(200_000)
    from gpuyard.cli import evaluation
    from gpuyard.infra.model import SpecError

    try:
        result = evaluation.evaluate(folder, stack, config_file, policy_config)
        if manifests:
            manifests.write_text(evaluation.manifests(result.resources), encoding="utf-8")
            output.say(f"Wrote {manifests}")
    except SpecError as error:
        if as_json:
            output.print_json({"errors": error.problems})
        raise output.fail(*error.problems) from None
    except OSError as error:
        raise output.fail(f"{error.filename}: {error.strerror}") from None
    if as_json:
        head = {"stack": result.stack, "target": result.target, "region": result.region}
        policy = {"passes": result.passes, "violations": result.violations}
        output.print_json(head | asdict(result.summary) | {"policy": policy})
    else:
        _print_capacity(result)
        _print_cost(result)
        _print_verdict(result)
    raise typer.Exit(0 if result.passes else 1)


def _print_capacity(result: Plan) -> None:
    pools = result.summary.pools
    print(f"{result.stack}: {result.target}{f' in {result.region}' if result.region else ''}\n")
    output.table(
        "POOL|MAXIMUM|GUARANTEED|SPARE|CAPACITY|$/HOUR AT MOST",
        (
            (
                *(p.name, output.counted(p.maximum, p.unit), p.guaranteed, p.spare),
                *(", ".join(p.capacity), f"{p.worst_hourly:,.2f}"),
            )
            for p in pools
        ),
    )
    if teams := result.summary.teams:
        print()
        output.table(
            "TEAM|POOL|GUARANTEE|CEILING",
            ((t.team, t.pool, t.guarantee, output.counted(t.ceiling, t.unit)) for t in teams),
        )
    if fits := [(pool, fit) for pool in pools for fit in pool.fits]:
        print()
        output.table(
            "POOL|TYPE|HOLDS|EACH WITH|$/HOUR EACH",
            (
                (
                    *(pool.name, fit.instance_type, output.counted(fit.units, pool.unit)),
                    *(f"{fit.cpus:g} vCPUs, {fit.memory_gib:g} GiB", f"{fit.hourly:.2f}"),
                )
                for pool, fit in fits
            ),
        )


def _print_cost(result: Plan) -> None:
    cost, quotas = result.summary.cost, result.summary.vcpu_quotas
    parts = ", ".join(cost.idle_parts) or "the cluster is not this stack's"
    print()
    output.table(
        "COST|$/HOUR|$/MONTH|FOR",
        [
            ("idle", f"{cost.idle_hourly:,.2f}", f"{cost.idle_monthly:,.0f}", parts),
            (
                *("worst case", f"{cost.worst_hourly:,.2f}", f"{cost.worst_monthly:,.0f}"),
                "that, and every pool at its maximum",
            ),
        ],
    )
    print(
        f"On-demand prices of {cost.prices_region} on {cost.prices_date}, "
        "without teams' data, logs or traffic."
    )
    if quotas:
        print()
        output.table("EC2 QUOTA|CODE|VCPUS", ((q.name, q.code, q.vcpus) for q in quotas))


def _print_verdict(result: Plan) -> None:
    print()
    for it in result.violations:
        name = it.urn.rpartition("::")[2]
        print(output.plain(f"{it.level} {it.rule}: {name} {it.message}".replace(":  ", ": ", 1)))
    verdict, colour = ("passes", "green") if result.passes else ("fails", "red")
    typer.echo(f"Policy: {typer.style(verdict, fg=colour)}")


def policy_pack(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")] = Path(".gpuyard-policy"),
) -> None:
    """Write a folder that runs the installed policy pack, and print its path.

    For example: pulumi up --policy-pack "$(gpuyard policy-pack)"
    """
    from gpuyard.policy.launch import pack_directory

    try:
        print(pack_directory(folder.resolve()))
    except OSError as error:
        raise output.fail(str(error)) from None


def schema() -> None:
    """Print the JSON Schema of a stack file, for an editor."""
    from gpuyard.infra.spec.reference import schema

    output.print_json(schema())
