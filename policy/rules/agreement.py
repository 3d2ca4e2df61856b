"""Karpenter, the device plugin and Kueue mean the same GPUs.

A platform may be spread over several stacks, or have nodes that no stack describes. So a
reference is judged only where the stack has something of the kind that it refers to.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from gpuyard.infra import names
from gpuyard.policy import kinds
from gpuyard.policy.readers import gpus, nodes
from gpuyard.policy.readers.selectors import amount
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.rule import Faults, stack_rule
from gpuyard.policy.stack import Stack, chart_of, name_of, named, once, values_of
from gpuyard.policy.unknown import Undecided


@stack_rule(kinds.NODE_POOL)
def pool_has_plugin_config(pool: Resource, stack: Stack) -> Faults:
    """The device plugin has the configuration that a pool's label names, and can start with it."""
    if not nodes.is_gpu_pool(pool):
        return
    key = gpus.config_label(pool)
    sharing = at(gpus.config_of(stack, key), "sharing", {})
    if key and (plugin := gpus.plugin(stack)) and key not in plugin.configs:
        yield (
            f'the device plugin has no configuration "{key}", so nodes never offer GPUs; '
            f"add it to the plugin's ConfigMap, or correct the label {names.PLUGIN_CONFIG_LABEL}"
        )
    if sharing.get("mps") and (sharing.get("timeSlicing") or gpus.mig_profile(pool)):
        yield "MPS excludes time-slicing and MIG; keep one way of sharing"
    for mode in gpus.MODES:
        if any(int(shared["replicas"]) < 2 for shared in at(sharing, f"{mode}.resources", [])):
            yield f"the device plugin refuses {mode} with one replica; give 2 or more"


@stack_rule(kinds.NODE_POOL)
def mig_profile_fits(pool: Resource, stack: Stack) -> Faults:
    """A MIG pool's GPUs have its profile, and the device plugin advertises partitions."""
    if not (profile := gpus.mig_profile(pool)):
        return
    for node in nodes.launches(pool):
        if node.capacity and profile not in node.mig_profiles:
            choices = ", ".join(node.mig_profiles) or "time-slicing or MPS"
            yield f"{node.name} has no MIG profile {profile}; remove that type, or use {choices}"
    if (plugin := gpus.plugin(stack)) and plugin.mig_strategy == "none":
        yield "the device plugin ignores partitions; set its MIG strategy to mixed"


@stack_rule(kinds.NODE_POOL)
def sliced_pool_has_overlay(pool: Resource, stack: Stack) -> Faults:
    """With its NodeOverlays, Karpenter expects the GPUs, slices or partitions that the device
    plugin will advertise."""
    for node, capacity in gpus.capacities(stack, pool).items():
        if not node.gpus:
            continue
        planned = {key: n for key, n in capacity.items() if nodes.is_gpu_resource(key) and n}
        real = gpus.advertised(stack, pool, node)
        if planned != real and all(real.values()):
            wanted = dict.fromkeys(planned, 0.0) | real
            yield (
                f"a {node.name} will offer {_spelled(real)}, but Karpenter plans with "
                f"{_spelled(planned) or 'no GPU'}; give it a NodeOverlay with the capacity "
                f"{_spelled(wanted)}, or correct the device plugin's configuration"
            )


def _spelled(capacity: Mapping[str, float]) -> str:
    return ", ".join(f"{key}: {count:g}" for key, count in capacity.items())


@stack_rule(kinds.NODE_POOL)
def pool_limit_counts(pool: Resource, stack: Stack) -> Faults:
    """A GPU pool is limited in something that its nodes have. Renamed slices are not GPUs."""
    for node, capacity in gpus.capacities(stack, pool).items():
        limits = pool.get("spec.limits", {})
        if node.gpus and limits and not any(map(capacity.get, limits)):
            yield f"a {node.name} counts toward none of its limits; add spec.limits.cpu"
            return


@stack_rule(*kinds.CHARTS)
def node_overlays_enabled(release: Resource, stack: Stack) -> Faults:
    """Where there are NodeOverlays, Karpenter's feature gate for them is on."""
    if chart_of(release) == "karpenter" and stack.of(kinds.NODE_OVERLAY):
        gate = at(values_of(release), "settings.featureGates.nodeOverlay")
        if str(gate).lower() != "true":
            yield "ignores NodeOverlays; set settings.featureGates.nodeOverlay to true"


@once
def _pools_of(stack: Stack, flavor: Resource) -> list[Resource] | None:
    """The NodePools that a flavor selects, or None where its nodes may come from elsewhere."""
    pools, labels = stack.of(kinds.NODE_POOL), flavor.get("spec.nodeLabels", {})
    if not pools:
        return None
    for group in stack.of(kinds.NODE_GROUP, kinds.EKS_MANAGED_NODE_GROUP, *kinds.EKS_NODE_GROUPS):
        own = group.get("labels", {})
        if labels and all(own.get(key) == value for key, value in labels.items()):
            return None
    return [it for it in pools if all(nodes.may_have(it, k, v) for k, v in labels.items())]


@stack_rule(kinds.FLAVOR)
def flavor_selects_pool(flavor: Resource, stack: Stack) -> Faults:
    """A ResourceFlavor selects labels that a NodePool or node group has before its nodes boot."""
    if _pools_of(stack, flavor) == []:
        labels = ", ".join(f"{k}={v}" for k, v in flavor.get("spec.nodeLabels").items())
        yield (
            f"no NodePool launches a node with {labels}, so admitted jobs pend; "
            "select labels from a NodePool's template"
        )


def _flavors(owner: Resource) -> Iterator[Any]:
    for group in owner.get("spec.resourceGroups", []):
        yield from group["flavors"]


@once
def _quotas(stack: Stack) -> dict[str, Counter[str]]:
    """By flavor and GPU resource, what queues and cohorts own together."""
    totals: dict[str, Counter[str]] = {}
    for owner in stack.of(kinds.CLUSTER_QUEUE, kinds.COHORT):
        for flavor in _flavors(owner):
            for quota in flavor["resources"]:
                if nodes.is_gpu_resource(quota["name"]):
                    total = totals.setdefault(flavor["name"], Counter())
                    total[quota["name"]] += round(amount(quota["nominalQuota"]))
    return totals


def _most(stack: Stack, pool: Resource, resource: str) -> float:
    sizes = gpus.capacities(stack, pool)
    if sizes and all(node.capacity for node in sizes):
        return gpus.most(stack, pool, lambda node: sizes[node].get(resource, 0))
    if resource in (limits := nodes.limits(pool)):
        return limits[resource]
    raise Undecided(f"the catalogue lacks a type of {pool.name}; limit that pool in {resource}")


@stack_rule(kinds.FLAVOR)
def quota_fits_limits(flavor: Resource, stack: Stack) -> Faults:
    """A flavor's GPU quotas add up to no more than its NodePools can launch."""
    if not (pools := _pools_of(stack, flavor)):
        return
    for resource, quota in _quotas(stack).get(name_of(flavor), {}).items():
        if quota > (most := sum(_most(stack, pool, resource) for pool in pools)) + 1e-6:
            yield (
                f"queues own {quota} {resource}, but its NodePools can launch {most:g}, so "
                "admitted jobs pend; lower nominalQuota, or raise the pools' spec.limits"
            )


@stack_rule(kinds.LOCAL_QUEUE, kinds.CLUSTER_QUEUE, kinds.COHORT, kinds.NODE_POOL)
def references_exist(resource: Resource, stack: Stack) -> Faults:
    """A queue's ClusterQueue and flavors exist, and so does a NodePool's node class."""
    if resource.kind == "LocalQueue":
        kind, wanted = kinds.CLUSTER_QUEUE, [resource.get("spec.clusterQueue")]
    elif resource.kind == "NodePool":
        ref = resource.get("spec.template.spec.nodeClassRef", {})
        kind, wanted = f"{ref.get('group')}/{ref.get('kind')}", [ref.get("name")]
    else:
        kind, wanted = kinds.FLAVOR, [flavor["name"] for flavor in _flavors(resource)]
    for name in wanted:
        if (there := named(stack, kind)) and name not in there:
            yield f'there is no {kind.partition("/")[2]} "{name}"; create it, or correct the name'
