"""Jobs to replay. Times are seconds of the day that they describe."""

from __future__ import annotations

import csv
import random
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from gpuyard.infra.catalogue import InstanceType, catalogue

HOUR, DAY = 3600, 86400
TEAMS = ("vision", "speech", "text", "robots")


@dataclass(frozen=True)
class Work:
    name: str
    team: str
    arrives: float
    runs: float
    millicpus: int
    mib: int
    gpus: int = 1
    shareable: bool = False

    def fits(self, node: InstanceType) -> bool:
        sized = self.millicpus <= node.free_millicpus and self.mib <= node.free_mib
        return sized and self.gpus <= node.gpus


def family(name: str) -> list[InstanceType]:
    return [node for node in catalogue().values() if node.family == name]


def floor(jobs: list[Work], nodes: list[InstanceType]) -> float:
    """Dollars, if each job paid for its run time alone, on the cheapest type that fits it."""
    return sum(job.runs / HOUR * min(n.price for n in nodes if job.fits(n)) for job in jobs)


def notebooks(seed: int) -> list[Work]:
    """A working day: 5 to 9 people in a team, each with a notebook and a few small experiments."""
    dice, jobs = random.Random(seed), []
    for team in TEAMS:
        for person in range(dice.randint(5, 9)):
            start, length = dice.uniform(0, 3 * HOUR), dice.uniform(3 * HOUR, 8 * HOUR)
            jobs.append(Work(f"notebook-{person}", team, start, length, 1000, 4096, shareable=True))
            for run in range(dice.randint(0, 6)):
                at, runs = start + dice.uniform(0, length), dice.uniform(300, 2400)
                jobs.append(Work(f"try-{person}-{run}", team, at, runs, 1500, 6144, shareable=True))
    return jobs


def training(seed: int) -> list[Work]:
    """A made-up busy day: most jobs are short, and a few long ones make most of the bill."""
    dice = random.Random(seed)
    shapes = [(3000, 6144, 1), (7000, 24576, 1), (12000, 49152, 1), (32000, 131072, 4)]
    jobs = []
    for number in range(180):
        at = dice.uniform(0, DAY)
        runs = min(dice.lognormvariate(6.6, 1.8), DAY - at)
        (shape,) = dice.choices(shapes, weights=[30, 20, 48, 2])
        jobs.append(Work(f"job-{number}", dice.choice(TEAMS), at, runs, *shape))
    return jobs


def trace_day(path: Path, day: int) -> list[Work]:
    """The GPU pods that began on one day of Alibaba's cluster-trace-gpu-v2023, cut off at its end.

    A pod that had part of a GPU gets a whole one. The trace has no teams, so a hash gives them.
    """
    jobs = []
    for row in csv.DictReader(path.read_text().splitlines()):
        at = float(row["creation_time"]) - day * DAY
        if 0 <= at < DAY and row["scheduled_time"] and (gpus := int(row["num_gpu"])):
            runs = min(float(row["deletion_time"]) - float(row["scheduled_time"]), DAY - at)
            team = TEAMS[crc32(row["name"].encode()) % len(TEAMS)]
            size = int(row["cpu_milli"]), int(row["memory_mib"])
            jobs.append(Work(row["name"], team, at, runs, *size, gpus))
    return jobs
