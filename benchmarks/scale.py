"""Many jobs at once, and one job on a warm node."""

from __future__ import annotations

import time
from statistics import median, quantiles

from benchmarks import plot, sides
from benchmarks.replay import Claims, Replay
from benchmarks.workloads import Work, family
from gpuyard.sandbox.settings import Settings

TEAMS = [f"t{number}" for number in range(20)]
GPUS = 300
# How long nodes are given to go. Under Karpenter's default budget, a tenth go at a time.
AFTER = 90
SIZE = 4000, 16384


def burst() -> None:
    """1,000 half-minute jobs, on the real clock. Two thirds of the pool are guaranteed."""
    jobs = [Work(f"job-{n}", TEAMS[n % len(TEAMS)], 0, 30, *SIZE) for n in range(1000)]
    nodes = [node for node in family("g5") if node.name == "g5.2xlarge"]
    values = {
        "pools": {"gpus": {"instanceTypes": "g5.2xlarge", "maxGpus": GPUS}},
        "teams": {team: {"quota": {"gpus": 10}} for team in TEAMS},
    }
    print(f"| Side | Last job done | Median wait | Most nodes | Nodes {AFTER} s later | Bill |")
    print("|---|---|---|---|---|---|")
    for name, started in {
        "gpuyard": sides.gpuyard(values, Settings(janitor_seconds=1800)),
        "baseline": sides.baseline(nodes, TEAMS, GPUS, 60, Settings(janitor_seconds=1800)),
    }.items():
        with started as side:
            print(f"| {name} | {_burst_on(side, jobs)} |", flush=True)


def _burst_on(side: sides.Side, jobs: list[Work]) -> str:
    replay = Replay(side, jobs)
    record = replay.run(drain=False)
    done = replay.now()
    time.sleep(AFTER)
    left = len(list(replay.client("admin").list(Claims)))
    with replay.lock:
        for lease in record.leases.values():
            lease.released = lease.released or replay.now()
        most, bill = max(plot.steps(plot.billed(record))[1]), record.dollars
    return f"{done:.0f} s | {median(record.waits):.0f} s | {most:.0f} | {left} | ${bill:.2f}"


def warm() -> None:
    """From submitting a Job until its pod is bound, where a node has room."""
    first = Work("first", "t0", 0, 1, *SIZE)
    jobs = [Work(f"job-{n}", "t0", 15 + n * 1.3, 1, *SIZE) for n in range(60)]
    values = {
        "pools": {"gpus": {"instanceTypes": "g5.12xlarge", "maxGpus": 4}},
        "teams": {"t0": {"quota": {"gpus": 4}}},
    }
    with sides.gpuyard(values, Settings()) as side:
        runs = Replay(side, [first, *jobs]).run(drain=False).runs.values()
    waits = [(run.scheduled or 0) - run.work.arrives for run in runs if run.work is not first]
    print(f"median {median(waits):.2f} s, p95 {quantiles(waits, n=20)[-1]:.2f} s")
