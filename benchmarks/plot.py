"""GPUs billed against GPUs in use, over time."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from benchmarks.replay import Record
from benchmarks.workloads import HOUR

Span = tuple[float, float, float]


def steps(spans: Iterable[Span]) -> tuple[list[float], list[float]]:
    """When the sum of overlapping spans changes, in hours, and to what."""
    changes = sorted(c for start, end, size in spans for c in ((start, size), (end, -size)))
    return [at / HOUR for at, _ in changes], list(accumulate(size for _, size in changes))


def billed(record: Record) -> list[Span]:
    return [(start, end, kind.gpus) for start, end, kind in record.billed()]


def draw(path: Path, ours: Record, baseline: Record, pods_per_gpu: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3), layout="constrained")
    axes = figure.subplots()
    used = [
        (run.started, run.ended, run.work.gpus / pods_per_gpu)
        for run in ours.runs.values()
        if run.started is not None and run.ended is not None
    ]
    axes.fill_between(*steps(used), step="post", color="#bfdbfe", label="in use on gpuyard")
    for name, record, colour in (("baseline", baseline, "#b45309"), ("gpuyard", ours, "#1d4ed8")):
        hours, gpus = steps(billed(record))
        axes.step(hours, gpus, where="post", color=colour, lw=1, label=f"billed on {name}")
    axes.set(title=path.stem.title(), xlabel="hours", ylabel="GPUs", xlim=0, ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
