"""What a day of work costs, and how long it waits."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median, quantiles
from typing import Any

from benchmarks import sides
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


def compare(jobs: list[Work], pool: dict[str, Any], speed: float) -> dict[str, Record]:
    """Replay the jobs on all three sides at once."""
    parsed = Pool.parse(pool | {"maxGpus": MAX_GPUS})
    nodes, idle = family(parsed.instance_types[0].family), seconds(parsed.idle_time)
    values = {
        "pools": {"gpus": pool | {"maxGpus": MAX_GPUS, "idleTime": f"{max(idle / speed, 1):.0f}s"}},
        "teams": {team: {"quota": {"gpus": parsed.maximum // 5}} for team in TEAMS},
    }
    batching = {"BATCH_IDLE_DURATION": "50ms", "BATCH_MAX_DURATION": "500ms"}
    settings = Settings(boot_seconds=BOOT_SECONDS / speed, karpenter=batching)
    idle_fast = max(round(BASELINE_IDLE_SECONDS / speed), 1)
    contenders = {
        "gpuyard": (sides.gpuyard(values, settings), idle),
        "shared nodes": (sides.gpuyard(values | {"sharing": {"nodes": True}}, settings), idle),
        "baseline": (
            sides.baseline(nodes, TEAMS, MAX_GPUS, idle_fast, settings),
            BASELINE_IDLE_SECONDS,
        ),
    }
    with ExitStack() as running, ThreadPoolExecutor() as threads:
        replays = [
            Replay(running.enter_context(side), jobs, speed, wait + KARPENTER_LAG_SECONDS)
            for side, wait in contenders.values()
        ]
        return dict(zip(contenders, threads.map(Replay.run, replays), strict=True))


def report(jobs: list[Work], records: dict[str, Record]) -> None:
    kind = next(iter(records["baseline"].billed()))[2]
    least = floor(jobs, family(kind.family))
    print(f"{len(jobs)} jobs; their floor on whole GPUs is ${least:.2f}\n")
    print("| Side | Bill | Of baseline | Of floor | Median wait | p95 wait | Evicted | Nodes |")
    print("|---|---|---|---|---|---|---|---|")
    for name, record in records.items():
        bill, waits = record.dollars, record.waits
        print(
            f"| {name} | ${bill:.2f} | {bill / records['baseline'].dollars:.2f} "
            f"| {bill / least:.2f} | {median(waits) / 60:.1f} min "
            f"| {quantiles(waits, n=20)[-1] / 60:.1f} min "
            f"| {record.evictions} | {len(record.leases)} |"
        )
