"""What a day of work costs, and how long it waits."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks import plot, sides
from benchmarks.replay import Record, Replay
from benchmarks.workloads import TEAMS, Work, family, floor
from gpuyard.infra.model import seconds
from gpuyard.infra.spec.pool import Pool
from gpuyard.sandbox.settings import Settings

BOOT_SECONDS = 120
# Karpenter looks for empty nodes every 10 s, and waits 15 s before it acts.
KARPENTER_LAG_SECONDS = 20
BASELINE_IDLE_SECONDS = 60
# Ample on both sides, so that neither saves money by making jobs queue.
MAX_GPUS = 400
VARIANTS = ("shared-nodes", "four-slices", "one-pool")


@dataclass(frozen=True)
class Setup:
    """One way to configure gpuyard."""

    pools: list[Pool]
    shared_nodes: bool = False


@dataclass(frozen=True)
class Options:
    speed: float
    plots: Path | None
    also: Collection[str]
    """Which of VARIANTS to replay too. Each is one more sandbox for the machine to carry."""


def _pool(*types: str, **keys: int) -> Pool:
    return Pool.parse({"instanceTypes": types, "maxGpus": MAX_GPUS, **keys})


def notebooks(jobs: list[Work], options: Options) -> None:
    six, four = ([_pool("g4dn.2xlarge", timeSlices=ways)] for ways in (6, 4))
    variants = {"shared-nodes": Setup(six, shared_nodes=True), "four-slices": Setup(four)}
    compare("notebooks", jobs, Setup(six), variants, options)


def training(jobs: list[Work], options: Options) -> None:
    nodes = family("g5")
    fitting = [job for job in jobs if any(map(job.fits, nodes))]
    print(f"{len(jobs) - len(fitting)} jobs fit no g5, and are left out")
    small = [node.name for node in nodes if node.gpus == 1]
    large = [node.name for node in nodes if node.gpus > 1]
    two, one = [_pool(*small), _pool(*large)], [_pool(*small, *large)]
    variants = {"shared-nodes": Setup(two, shared_nodes=True), "one-pool": Setup(one)}
    compare("training", fitting, Setup(two), variants, options)


def compare(
    title: str, jobs: list[Work], ours: Setup, variants: dict[str, Setup], options: Options
) -> None:
    """Replay the jobs on every side at once."""
    setups = {"gpuyard": ours} | {k: v for k, v in variants.items() if k in options.also}
    speed, pool = options.speed, ours.pools[0]
    batching = {"BATCH_IDLE_DURATION": "50ms", "BATCH_MAX_DURATION": "500ms"}
    settings = Settings(boot_seconds=BOOT_SECONDS / speed, karpenter=batching)
    nodes = family(pool.instance_types[0].family)
    contenders = {
        name: (sides.gpuyard(_stack(setup, speed), settings), seconds(pool.idle_time))
        for name, setup in setups.items()
    }
    contenders["baseline"] = (
        sides.baseline(nodes, TEAMS, MAX_GPUS, _fast(BASELINE_IDLE_SECONDS, speed), settings),
        BASELINE_IDLE_SECONDS,
    )
    with ExitStack() as running, ThreadPoolExecutor(len(contenders)) as threads:
        replays = [
            Replay(running.enter_context(side), jobs, speed, idle + KARPENTER_LAG_SECONDS)
            for side, idle in contenders.values()
        ]
        psutil.cpu_percent()
        records = dict(zip(contenders, threads.map(Replay.run, replays), strict=True))
        busy = psutil.cpu_percent()
    least = floor(jobs, nodes)
    print(f"{len(jobs)} jobs, with a floor of ${least:.2f}; the machine was {busy:.0f}% busy\n")
    _report(records, least)
    if options.plots:
        image = options.plots / f"{title}.png"
        plot.draw(image, records["gpuyard"], records["baseline"], pool.units_per_gpu)


def _fast(duration: int, speed: float) -> int:
    """In the whole real seconds that Karpenter takes."""
    return max(round(duration / speed), 1)


def _stack(setup: Setup, speed: float) -> dict[str, object]:
    pools = {f"pool-{number}": pool for number, pool in enumerate(setup.pools)}
    quota = {name: pool.maximum // 5 for name, pool in pools.items()}
    return {
        "pools": {
            name: pool.model_dump(exclude_defaults=True)
            | {"idleTime": f"{_fast(seconds(pool.idle_time), speed)}s"}
            for name, pool in pools.items()
        },
        "teams": {team: {"quota": quota} for team in TEAMS},
        "sharing": {"nodes": setup.shared_nodes},
    }


def _report(records: dict[str, Record], least: float) -> None:
    print("| Side | Bill | Of baseline | Of floor | Median wait | p95 wait | Evicted | Nodes |")
    print("|---|---|---|---|---|---|---|---|")
    for name, record in records.items():
        bill, waits = record.dollars, record.waits
        print(
            f"| {name} | ${bill:.2f} | {bill / records['baseline'].dollars:.2f} "
            f"| {bill / least:.2f} | {median(waits) / 60:.1f} min "
            f"| {quantiles(waits, n=20)[-1] / 60:.1f} min "
            f"| {len(record.stopped) - len(record.late)} | {len(record.leases)} |"
        )
    for name, record in records.items():
        if record.late:
            print(f"{name}: {len(record.late)} pods reached a node that was going, and ran again")
