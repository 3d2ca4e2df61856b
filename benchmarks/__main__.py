"""`make bench ARGS="training --trace FILE --day 130"`. With no name, every benchmark runs."""

import argparse
from collections.abc import Callable
from pathlib import Path

from benchmarks import bills, scale, speed, workloads


def options(args: argparse.Namespace) -> bills.Options:
    return bills.Options(args.speed, args.plots, args.also)


def training(args: argparse.Namespace) -> list[workloads.Work]:
    if args.trace:
        return workloads.trace_day(args.trace, args.day)
    return workloads.training(args.seed)


BENCHMARKS: dict[str, Callable[[argparse.Namespace], None]] = {
    "notebooks": lambda a: bills.notebooks(workloads.notebooks(a.seed), options(a)),
    "training": lambda a: bills.training(training(a), options(a)),
    "burst": lambda _: scale.burst(),
    "warm": lambda _: scale.warm(),
    "evaluation": lambda _: speed.evaluation(),
    "teams": lambda _: speed.teams(),
    "commands": lambda _: speed.commands(),
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}")
parser.add_argument("--seed", type=int, default=1, help="of the made-up workloads")
parser.add_argument("--trace", type=Path, help="openb_pod_list_default.csv, for training")
parser.add_argument("--day", type=int, default=130, help="of the trace; 115 to 149 are busy")
parser.add_argument("--speed", type=float, default=120, help="of the clock, for bills")
parser.add_argument(
    "--also", nargs="*", choices=bills.VARIANTS, default=["shared-nodes"], help="sides of a bill"
)
parser.add_argument("--plots", type=Path, help="a folder to draw bills into")
arguments = parser.parse_args()
if unknown := set(arguments.names) - BENCHMARKS.keys():
    parser.error(f"no such benchmark: {', '.join(unknown)}")
for name in arguments.names or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    BENCHMARKS[name](arguments)
