"""What a check works with: the teams, a way to wait, and things that are cleaned up after it."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from gpuyard.client import follow
from gpuyard.client.cluster import ClientError, Cluster, Object, Refused, collection, path
from gpuyard.client.team import Team, allocations
from gpuyard.infra import jobs, names
from gpuyard.infra.model import SpecError, fold, suggest
from gpuyard.infra.spec.work import Work
from gpuyard.infra.versions import PINNED

T = TypeVar("T")

LABEL = f"{names.DOMAIN}/verify"


class Failed(Exception):
    """The promise does not hold."""


class NotApplicable(Exception):
    """This cluster cannot show it, or not now."""


@dataclass(frozen=True)
class Spot:
    """Where a team can run the smallest job of a pool."""

    team: Team
    placement: jobs.Placement

    @property
    def pool(self) -> str:
        return self.placement.pool_name

    @property
    def ceiling(self) -> int:
        return self.team.allocations[self.pool].ceiling(self.team.shares[self.pool])

    @property
    def guarantee(self) -> int:
        return self.team.shares[self.pool].guarantee


@dataclass
class Trial:
    """`admin` reads nodes. Everything is submitted with a member's rights alone."""

    admin: Cluster
    only: Sequence[str] = ()
    """The teams to act as. With none, any."""
    patience: float = 1200
    """Seconds for any one step."""
    image: str = PINNED.python_image
    tell: Callable[[str], None] = lambda step: None
    id: str = field(default_factory=lambda: secrets.token_hex(3))
    made: list[tuple[Cluster, str]] = field(default_factory=list)

    @cached_property
    def teams(self) -> list[Team]:
        try:
            found = self.admin.items(path("namespaces"), names.TEAM_LABEL)
        except Refused:
            raise ClientError(
                "verify takes an administrator's rights; use such a context"
            ) from None
        metas = [it["metadata"] for it in found if it["status"]["phase"] == "Active"]
        notes = {meta["labels"][names.TEAM_LABEL]: meta.get("annotations", {}) for meta in metas}
        for name in (only := [fold(name) for name in self.only]):
            if name not in notes:
                raise ClientError(f'there is no team "{name}"; {suggest(name, notes)}')
        pools = allocations(self.admin)
        return [
            Team(self.admin.as_member(name), name, notes[name], pools) for name in only or notes
        ]

    @cached_property
    def simulated(self) -> bool:
        return self.admin.find("/apis/karpenter.kwok.sh") is not None

    @cached_property
    def karpenter(self) -> bool:
        return not any(it.pool.node_labels for it in allocations(self.admin).values())

    @cached_property
    def spots(self) -> list[Spot]:
        """Cheapest first, and among equals the largest guarantee."""
        spots = []
        for team in self.teams:
            for pool in team.shares:
                work = Work(image=self.image, pool=pool, cpus=0.1, memory_gib=0.1)
                try:
                    spots.append(Spot(team, jobs.place(work, team.allocations, team.shares)))
                except SpecError:
                    continue
        return sorted(spots, key=lambda spot: (spot.placement.node.price, -spot.guarantee))

    def spot(self, suits: Callable[[Spot], object], lacking: str) -> Spot:
        if found := next(filter(suits, self.spots), None):
            return found
        raise NotApplicable(lacking)

    def nodes(self, spot: Spot) -> list[Object]:
        """Those of the pool that could serve the team."""
        owners = f"{names.TEAM_LABEL} in ({spot.team.name},{names.ALL_TEAMS})"
        return self.admin.items(path("nodes"), f"{names.POOL_LABEL}={spot.pool},{owners}")

    def job(self, spot: Spot, command: Sequence[str], *, seconds: int = 1, **pod: Any) -> Object:
        """It has a low priority so that it preempts none of the team's own, and a deadline so that
        it ends even if this process is killed."""
        work = Work(image=self.image, command=list(command), priority="low")
        apart = None if self.karpenter else spot.team.name
        template = jobs.pod_template(work, spot.placement, apart=apart)
        template["metadata"] = {"annotations": {names.SIMULATED_RUN_TIME: f"{seconds}s"}}
        template["spec"] |= {"terminationGracePeriodSeconds": 1, **pod}
        spec = jobs.job_spec(work, template)
        spec |= {"activeDeadlineSeconds": int(self.patience * 2), "ttlSecondsAfterFinished": 3600}
        metadata = {"name": self.name(), "labels": jobs.labels(work) | {LABEL: self.id}}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}

    def name(self) -> str:
        return f"verify-{self.id}-{secrets.token_hex(3)}"

    def create(self, team: Team, body: Object) -> str:
        name: str = body["metadata"]["name"]
        # Noted first: an interrupt may come between the request and its answer.
        self.made.append((team.cluster, f"{collection(body, team.namespace)}/{name}"))
        team.create(body)
        return name

    def clean_up(self) -> None:
        """Last made, first deleted, so that no waiting job takes the place of a deleted one."""
        while self.made:
            cluster, where = self.made[-1]
            cluster.delete(where)
            self.made.pop()

    def settle(self) -> None:
        """Wait until Kueue has released what earlier checks held."""

        def released() -> bool:
            held = self.admin.items(path("workloads"))
            return not any(f"verify-{self.id}" in it["metadata"]["name"] for it in held)

        if not released():
            self.until("the last check's jobs to go", released)

    def until(self, what: str, probe: Callable[[], T | None], longer: float = 0) -> T:
        self.tell(f"waiting for {what}")
        for _ in self._ticks(longer):
            if result := probe():
                return result
        raise Failed(f"waited {self.patience + longer:.0f}s for {what}")

    def pod(self, team: Team, job: str, *phases: str) -> Object:
        """A job's pod, once it is in one of these phases."""
        last = None
        for _ in self._ticks():
            pods = team.pods(job)
            if found := next((pod for pod in pods if pod["status"]["phase"] in phases), None):
                return found
            if end := follow.outcome(team.find("jobs", job), pods):
                raise Failed(f"its job {end.why}")
            if last != (last := follow.state(team, job)):
                self.tell(f"{last.stage}: {last.why}".removesuffix(": "))
        raise Failed(
            f"after {self.patience:.0f}s, its job is {last and f'{last.stage}: {last.why}'}"
        )

    def _ticks(self, longer: float = 0) -> Iterator[None]:
        deadline = time.monotonic() + self.patience + longer
        while time.monotonic() < deadline:
            yield
            time.sleep(0.5 if self.simulated else 3)
