"""A pool, as Karpenter sees it."""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil

import pulumi

from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.infra import names, quantity
from gpuyard.infra.model import seconds
from gpuyard.infra.spec.pool import Pool


class NodePool(pulumi.ComponentResource):
    """One NodePool for each team's guarantee and one for the spare, and overlays for slices.

    `node_class` is a `nodeClassRef`: its group, kind and name. `reserved` is each team's
    guarantee in whole nodes, in the pool's unit; the rest of the maximum is open to all.
    """

    spare: pulumi.Resource
    guarantees: dict[str, pulumi.Resource]

    def __init__(
        self,
        name: str,
        *,
        pool_name: str,
        pool: Pool,
        node_class: Mapping[str, pulumi.Input[str]],
        reserved: Mapping[str, int] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        reserved = reserved or {}
        unreserved = pool.maximum - sum(reserved.values())
        if unreserved < 0:
            raise ValueError(f"{name}: reserved exceeds the pool's {pool.maximum} {pool.unit}")
        super().__init__("gpuyard:index:NodePool", name, None, opts)

        overlays = [
            create(self, f"{name}.{gpus}", overlay(pool_name, pool, gpus))
            for gpus in sorted({node.gpus for node in pool.instance_types})
            if pool.unit == "slices"
        ]

        def register(team: str | None, limit: int) -> pulumi.Resource:
            body = node_pool(pool_name, pool, node_class, team, limit)
            return create(self, names.node_pool(name, team), body, depends_on=overlays)

        self.spare = register(None, unreserved)
        self.guarantees = {team: register(team, limit) for team, limit in reserved.items()}
        self.register_outputs({})


def requirement(key: str, *values: str) -> Manifest:
    if not values:
        return {"key": key, "operator": "Exists"}
    return {"key": key, "operator": "In", "values": sorted(set(values))}


def node_pool(
    name: str, pool: Pool, node_class: Mapping[str, pulumi.Input[str]], team: str | None, limit: int
) -> Manifest:
    labels = {names.POOL_LABEL: name}
    if pool.has_gpus:
        labels[names.PLUGIN_CONFIG_LABEL] = pool.plugin_config
    if pool.mig:
        labels[names.MIG_CONFIG_LABEL] = f"all-{pool.mig}"
    requirements = [
        requirement(names.INSTANCE_TYPE_LABEL, *(node.name for node in pool.instance_types)),
        requirement(names.CAPACITY_TYPE_LABEL, *pool.capacity),
        requirement(names.ARCH_LABEL, pool.arch),
        requirement(names.OS_LABEL, "linux"),
        # With no value here, a node takes the one that its first pod selects.
        requirement(names.TEAM_LABEL, *filter(None, [team])),
        *([requirement(names.ZONE_LABEL, pool.zone)] if pool.zone else []),
    ]
    # A node whose device plugin fails reports no GPUs, and only the CPU limit still counts it.
    cpus = max(ceil(limit * node.cpus / pool.units(node)) for node in pool.instance_types)
    # A team that gives up a pool must not hold up the update: its nodes go when its jobs end.
    in_background = {"pulumi.com/deletionPropagationPolicy": "background"} if team else None
    return manifest(
        "karpenter.sh/v1",
        "NodePool",
        names.node_pool(name, team),
        annotations=in_background,
        spec={
            "weight": 100 if team else 1,
            "limits": {names.CPU: quantity.count(cpus), pool.resource: quantity.count(limit)},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "nodeClassRef": dict(node_class),
                    "requirements": requirements,
                    "taints": [names.GPU_TAINT if pool.has_gpus else names.pool_taint(name)],
                    "expireAfter": "Never",
                },
            },
            "disruption": {
                "consolidationPolicy": "WhenEmpty",
                "consolidateAfter": f"{seconds(pool.idle_time)}s",
                "budgets": [
                    {"nodes": "100%", "reasons": ["Empty"]},
                    {"nodes": "0", "reasons": ["Drifted", "Underutilized"]},
                ],
            },
        },
    )


def overlay(name: str, pool: Pool, gpus: int) -> Manifest:
    """Tells Karpenter what the device plugin will advertise on the types with this many GPUs."""
    types = [node.name for node in pool.instance_types if node.gpus == gpus]
    return manifest(
        "karpenter.sh/v1alpha1",
        "NodeOverlay",
        f"{name}.{gpus}",
        spec={
            "requirements": [
                requirement(names.POOL_LABEL, name),
                requirement(names.INSTANCE_TYPE_LABEL, *types),
            ],
            # Without the zero, a whole-GPU pod launches a node that can never run it.
            "capacity": {pool.resource: quantity.count(gpus * pool.units_per_gpu), names.GPU: "0"},
        },
    )
