"""`make bench ARGS="training --trace FILE --day 130"`. With no name, every benchmark runs."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import bills, plot, scale, speed, workloads


def bill(args: argparse.Namespace, title: str, jobs: list[workloads.Work], **pool: Any) -> None:
    records = bills.compare(jobs, pool, args.speed)
    bills.report(jobs, records)
    if args.plots:
        path = args.plots / f"{title.lower().replace(' ', '-')}.png"
        plot.draw(path, title, records, pool.get("timeSlices", 1))


def notebooks(args: argparse.Namespace) -> None:
    jobs = workloads.notebooks(args.seed)
    bill(args, "Notebooks", jobs, instanceTypes="g4dn.2xlarge", timeSlices=4)


def training(args: argparse.Namespace) -> None:
    nodes = workloads.family("g5")
    jobs = (
        workloads.trace_day(args.trace, args.day) if args.trace else workloads.training(args.seed)
    )
    fitting = [job for job in jobs if any(map(job.fits, nodes))]
    print(f"{len(jobs) - len(fitting)} jobs fit no g5, and are left out")
    bill(args, "Training", fitting, instanceTypes=[node.name for node in nodes])


BENCHMARKS: dict[str, Callable[[argparse.Namespace], None]] = {
    "notebooks": notebooks,
    "training": training,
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
parser.add_argument("--plots", type=Path, help="a folder to draw bills into")
arguments = parser.parse_args()
if unknown := set(arguments.names) - BENCHMARKS.keys():
    parser.error(f"no such benchmark: {', '.join(unknown)}")
for name in arguments.names or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    BENCHMARKS[name](arguments)
