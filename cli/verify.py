"""`gpuyard verify`."""

from __future__ import annotations

import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from gpuyard.cli import options, output

if TYPE_CHECKING:
    from gpuyard.client.verify import Trial

COLOURS = {"pass": "green", "fail": "red", "not applicable": "yellow"}


def verify(
    checks: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="CHECK",
            help="By default all: guards, quota, scale-from-zero, slice-packing, network, "
            "metadata, unrequested-gpus. The first two launch no node.",
        ),
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Launch paid nodes without asking.")] = False,
    team: Annotated[
        list[str] | None, Option(metavar="NAME", help="Act only as these teams. Repeat it for two.")
    ] = None,
    timeout: Annotated[str, Option(metavar="DURATION", help="For any one step.")] = "20m",
    image: Annotated[
        str | None, Option("--image", metavar="IMAGE", help="For its pods: any that has python.")
    ] = None,
    as_json: options.Json = False,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Check that a live cluster keeps its promises. It takes an administrator's rights."""
    from gpuyard.client.cluster import Cluster
    from gpuyard.client.verify import CHECKS, FREE, Trial, check
    from gpuyard.infra.model import fold, parse_duration, seconds, suggest

    chosen = [fold(name) for name in checks or CHECKS]
    if unknown := [name for name in chosen if name not in CHECKS]:
        raise output.fail(f'there is no check "{unknown[0]}"; {suggest(unknown[0], CHECKS)}')
    try:
        patience = seconds(parse_duration(timeout))
    except ValueError as error:
        raise output.fail(f"--timeout: {error}") from None
    # So that a closed terminal or a cancelled CI job cleans up as Ctrl-C does.
    for number in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
        signal.signal(number, signal.default_int_handler)

    results = []
    with output.errors():
        trial = Trial(Cluster.connect(kubeconfig, context), team or (), patience)
        trial.image = image or trial.image
        if trial.spots and set(chosen) - set(FREE) and not (yes or trial.simulated):
            _ask(trial)
        for name in chosen:
            with output.progress(f"{name}: ") as trial.tell:
                results.append(result := check(trial, name))
            if not as_json:
                verdict = typer.style(f"{result.verdict:14}", fg=COLOURS[result.verdict])
                typer.echo(f"{name:16}  {verdict}  {output.plain(result.detail)}")
    if as_json:
        output.print_json(results)
    raise typer.Exit(any(result.verdict == "fail" for result in results))


def _ask(trial: Trial) -> None:
    cheapest = {spot.pool: spot.placement.node for spot in reversed(trial.spots)}
    prices = [f"{node.name} at ${node.price:.2f}" for node in reversed(cheapest.values())]
    output.say(
        f"On {trial.admin.config.context_name}, each check launches up to two nodes for some "
        f"minutes, from the cheapest idle pool that suits it: {', '.join(prices)} an hour."
    )
    if not sys.stdin.isatty():
        raise output.fail("add --yes to allow that, or run `gpuyard verify guards quota`")
    typer.confirm("Launch them?", abort=True, err=True)
