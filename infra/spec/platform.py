"""A whole stack file."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from ipaddress import IPv4Network
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from gpuyard.infra.capacity import Allocation, Share, allocate, whole_nodes
from gpuyard.infra.model import Flag, Many, Model, Named
from gpuyard.infra.spec.addons import Addons
from gpuyard.infra.spec.aws import Cluster, Network
from gpuyard.infra.spec.pool import Pool
from gpuyard.infra.spec.team import Team
from gpuyard.infra.versions import Versions

LIMITS = {"pools": 64, "teams": 500}


class Sharing(Model):
    """By default a node serves one team, and no team preempts another."""

    nodes: Flag = False
    """Let teams' pods run on the same node, and on slices of the same GPU."""
    idle_quota: Flag = False
    """Lend idle guarantees, and take them back by preemption."""


class Existing(Model):
    """A cluster that someone else made. Neither AWS resources nor Karpenter are deployed."""

    kubeconfig: str
    """A kubeconfig's path or contents."""
    context: str | None = None
    """The context to use, if not the current one."""
    kubernetes: Annotated[str, Field(pattern=r"^1\.(3[3-9]|[4-9]\d)$")]
    """The cluster's version, 1.33 or later."""
    mutating_policies: Flag | None = None
    """Whether it serves MutatingAdmissionPolicy. By default, from 1.36."""
    install_driver: Flag = True
    """Let the GPU operator install NVIDIA's driver. Turn it off where nodes have one."""
    install_toolkit: Flag = True
    """Let it install NVIDIA's container toolkit. Turn it off where nodes have one."""
    gpu_operator_values: dict[str, Any] = {}
    """Further Helm values for the GPU operator, such as the paths that GKE needs."""
    storage_classes: Many[str] = []
    """The storage classes that teams may use. With none, any."""
    private_ranges: Many[IPv4Network] = []
    """Public ranges that its nodes, pods or services use. Teams are kept out of them."""


class Platform(Model):
    """Everything under `gpuyard:` in a stack file. Make one with `load`."""

    pools: Annotated[Named[Pool], Field(min_length=1)]
    """Kinds of node, by name."""
    teams: Named[Team] = {}
    """Teams, by name."""
    sharing: Sharing = Sharing()
    """What teams that trust each other share."""
    cluster: Cluster = Cluster()
    """The EKS cluster."""
    network: Network = Network()
    """The VPC."""
    existing: Existing | None = None
    """Deploy onto this cluster instead of making one."""
    addons: Addons = Addons()
    """Controllers that are off unless asked for."""
    versions: Versions = Versions()
    """Overrides of the pinned versions."""

    @field_validator(*LIMITS, mode="before")
    @classmethod
    def _within_limits(cls, values: Any, info: ValidationInfo) -> Any:
        limit = LIMITS[str(info.field_name)]
        if isinstance(values, Mapping) and len(values) > limit:
            raise ValueError(f"{len(values)} is more than {limit}; split them over several stacks")
        return values

    def shares(self, team: Team) -> dict[str, Share]:
        """A team's part of each pool that is open to it."""
        own_nodes = not (self.sharing.nodes or self.sharing.idle_quota or self.existing)
        shares = {}
        for name, pool in self.pools.items():
            quota, limit = team.quota.get(name), team.borrow_limit
            if not pool.has_gpus:
                shares[name] = Share(borrow_limit=quota)
            elif quota is not None:
                shares[name] = Share(
                    guarantee=quota,
                    reserved=whole_nodes(pool, quota) if own_nodes else 0,
                    borrow_limit=limit if isinstance(limit, int) else limit.get(name),
                )
        return shares

    @cached_property
    def allocations(self) -> dict[str, Allocation]:
        """Each pool, with its spare."""
        teams = [self.shares(team) for team in self.teams.values()]
        return {
            name: allocate(
                pool, (team[name] for team in teams if name in team), lent=self.sharing.idle_quota
            )
            for name, pool in self.pools.items()
        }
