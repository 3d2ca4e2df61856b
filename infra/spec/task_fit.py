"""Whether a team's schedules and workers can ever run.

Admission would refuse their Jobs too, but at night, and only in an event.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from gpuyard.infra.jobs import place
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.platform import Platform


def problems(platform: Platform, pools: Collection[str]) -> Iterator[str]:
    """`pools` also names those that could not be read."""
    # What is wrong with a pool has been reported, and would make every answer here a guess.
    sound = len(pools) == len(platform.pools) and all(
        allocation.spare >= 0 for allocation in platform.allocations.values()
    )
    for name, team in platform.teams.items():
        if team.workers and platform.existing:
            yield f"teams.{name}.workers: an existing cluster gets no SQS queues; remove them"
        if not sound:
            continue
        for kind, tasks in (("schedules", team.schedules), ("workers", team.workers)):
            for key, task in tasks.items():
                try:
                    place(task, platform.allocations, platform.shares(team))
                except SpecError as error:
                    yield f"teams.{name}.{kind}.{key}: {error}"
