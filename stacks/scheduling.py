"""The part of a platform that is the same on every target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pulumi

from gpuyard.components.admission import Admission
from gpuyard.components.gpu_operator import GpuOperator
from gpuyard.components.janitor import Janitor
from gpuyard.components.kueue import Kueue
from gpuyard.components.node_pool import NodePool
from gpuyard.components.tenant import Surroundings, Tenant
from gpuyard.infra.spec.platform import Platform


@dataclass(frozen=True)
class NodeClassRef:
    """The node class of a pool."""

    ref: Mapping[str, pulumi.Input[str]]
    """Its group, kind and name."""
    resource: pulumi.Resource
    """What must outlive the pool's nodes."""


class Scheduling(pulumi.ComponentResource):
    """Pools, the GPU operator, Kueue, admission and tenants, all derived from one spec.

    `node_classes` is by pool, and empty on an existing cluster. `surroundings` is by team.
    With `charts=False`, the controllers already run, as on the sandbox.
    """

    tenants: dict[str, Tenant]
    kueue: Kueue
    gpu_operator: GpuOperator

    def __init__(
        self,
        name: str,
        platform: Platform,
        *,
        kubernetes: str,
        node_classes: Mapping[str, NodeClassRef],
        surroundings: Mapping[str, Surroundings] | None = None,
        replicas: int = 1,
        charts: bool = True,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Scheduling", name, None, opts)
        existing, versions = platform.existing, platform.versions
        shares = {team: platform.shares(spec) for team, spec in platform.teams.items()}

        def after(*resources: pulumi.Resource) -> pulumi.ResourceOptions:
            return pulumi.ResourceOptions(parent=self, depends_on=list(resources))

        self.gpu_operator = GpuOperator(
            name,
            pools=platform.pools.values(),
            driver=bool(existing and existing.install_driver),
            toolkit=bool(existing and existing.install_toolkit),
            mig_manager=bool(existing) and any(pool.mig for pool in platform.pools.values()),
            values=existing.gpu_operator_values if existing else None,
            chart=charts,
            versions=versions,
            opts=after(),
        )
        self.kueue = Kueue(
            name,
            allocations=platform.allocations,
            replicas=replicas,
            chart=charts,
            versions=versions,
            opts=after(),
        )
        admission = Admission(
            name,
            allocations=platform.allocations,
            kubernetes=kubernetes,
            shared_nodes=platform.sharing.nodes,
            karpenter=not existing,
            mutate=existing.mutating_policies if existing else None,
            opts=after(),
        )
        Janitor(name, scheduled=charts, versions=versions, opts=after(admission.namespace))
        pools = {
            key: NodePool(
                f"{name}-{key}",
                pool_name=key,
                pool=platform.pools[key],
                node_class=node_class.ref,
                reserved={
                    team: own[key].reserved
                    for team, own in shares.items()
                    if key in own and platform.pools[key].has_gpus
                },
                opts=after(node_class.resource, self.gpu_operator),
            )
            for key, node_class in node_classes.items()
        }
        # Nodes drain only once their pods have gone, so each namespace goes before its pools.
        self.tenants = {
            team: Tenant(
                f"{name}-{team}",
                team=team,
                pools=platform.pools,
                shares=shares[team],
                groups=spec.groups,
                egress=spec.egress,
                lend=platform.sharing.idle_quota,
                surroundings=(surroundings or {}).get(team),
                opts=after(
                    self.kueue.cohort,
                    *admission.bindings,
                    *(pool.spare for key, pool in pools.items() if key in shares[team]),
                    *(pool.guarantees[team] for pool in pools.values() if team in pool.guarantees),
                ),
            )
            for team, spec in platform.teams.items()
        }
        self.register_outputs({})
