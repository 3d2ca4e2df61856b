"""Whether a team's schedules and workers can ever run.

Admission would refuse their Jobs too, but at night, and only in an event.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from gpuyard.infra import names
from gpuyard.infra.capacity import DEFAULT_MIB, DEFAULT_MILLICPUS, Allocation, Share
from gpuyard.infra.model import suggest
from gpuyard.infra.spec.addons import Task
from gpuyard.infra.spec.platform import Platform


def problems(platform: Platform, pools: Collection[str]) -> Iterator[str]:
    """`pools` also names those that could not be read."""
    for name, team in platform.teams.items():
        if team.workers and platform.existing:
            yield f"teams.{name}.workers: an existing cluster gets no SQS queues; remove them"
        for kind, tasks in (("schedules", team.schedules), ("workers", team.workers)):
            for key, task in tasks.items():
                path, allocation = f"teams.{name}.{kind}.{key}", platform.allocations.get(task.pool)
                if task.pool not in pools:
                    yield f"{path}.pool: no such pool; {suggest(task.pool, pools)}"
                # A pool that is unreadable or overbooked has been reported already.
                elif allocation and allocation.spare >= 0:
                    share = platform.shares(team).get(task.pool)
                    if problem := _problem(task, allocation, share):
                        yield path + problem


def _problem(task: Task, allocation: Allocation, share: Share | None) -> str | None:
    pool = allocation.pool
    if share is None:
        return f".pool: the pool is closed to this team; add {task.pool}: 0 to its quota"
    if task.gpus is not None and bool(task.gpus) != pool.has_gpus:
        kind = "GPU" if pool.has_gpus else "CPU"
        return f".gpus: {task.pool} is a {kind} pool; remove gpus, or choose another pool"
    gpus = task.gpus or int(pool.has_gpus)
    if pool.resource == names.SLICE and gpus > 1:
        return ".gpus: more slices give a job no more of the GPU; ask for 1, or for whole GPUs"

    cpus = task.cpus or DEFAULT_MILLICPUS / 1000
    gib = task.memory_gib or DEFAULT_MIB / 1024
    if (gpus or cpus) > (ceiling := allocation.ceiling(share)):
        return (
            f": a run needs {gpus or cpus:g} of the {pool.unit} in {task.pool}, where this team "
            f"can hold {ceiling}; raise its quota, or shrink or remove the job"
        )
    limit = max(share.reserved, allocation.unreserved)
    nodes = [node for node in pool.instance_types if pool.units(node) <= limit]
    if any(
        gpus <= pool.units(node)
        and cpus * 1000 <= node.free_millicpus
        and gib * 1024 <= node.free_mib
        for node in nodes
    ):
        return None
    sizes = "; ".join(
        f"{node.name}: {f'gpus {pool.units(node)}, ' if gpus else ''}"
        f"cpus {node.free_millicpus // 100 / 10:g}, memoryGib {node.free_mib // 1024}"
        for node in nodes
    )
    return f": fits no node that this team can launch in {task.pool} ({sizes}); ask for less"
