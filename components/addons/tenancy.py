"""What add-ons know of a team."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi

from gpuyard.components.objects import Manifest
from gpuyard.infra import jobs, names
from gpuyard.infra.capacity import Allocation, Share
from gpuyard.infra.spec.work import Work


@dataclass(frozen=True)
class Tenancy:
    """A team's namespace, and the pools that are open to it."""

    team: str
    allocations: Mapping[str, Allocation]
    shares: Mapping[str, Share]
    groups: Sequence[str] = ()
    """Its members' groups, beside the team's own."""
    claims: Sequence[str] = ()
    """Volume claims that its jobs mount."""
    apart: bool = False
    """Whether only anti-affinity keeps other teams off its GPUs, as on an existing cluster."""
    after: Sequence[pulumi.Resource] = ()
    """What must exist before anything is put in the namespace."""

    @property
    def namespace(self) -> str:
        return names.namespace(self.team)

    def job_spec(self, work: Work) -> Manifest:
        """Raises SpecError where none of the team's pools can hold the work."""
        placement = jobs.place(work, self.allocations, self.shares)
        apart = self.team if self.apart else None
        template = jobs.pod_template(work, placement, claims=self.claims, apart=apart)
        return jobs.job_spec(work, template)
