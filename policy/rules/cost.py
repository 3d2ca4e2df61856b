"""GPUs cost nothing when idle, and never more than was agreed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from fnmatch import fnmatchcase
from math import inf

from gpuyard.infra import names
from gpuyard.policy import kinds
from gpuyard.policy.readers import gpus, nodes
from gpuyard.policy.readers.disruption import never
from gpuyard.policy.readers.nodes import Node
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.rule import NUMBER, WORDS, Faults, Option, resource_rule, stack_rule
from gpuyard.policy.stack import Stack
from gpuyard.policy.unknown import Undecided, given, marked

BILLED = (
    *kinds.BUCKETS,
    kinds.CLUSTER,
    kinds.FILE_SYSTEM,
    kinds.INSTANCE,
    kinds.KEY,
    kinds.NODE_CLASS,
    kinds.NODE_GROUP,
    kinds.QUEUE,
    kinds.VOLUME,
    "aws:cloudwatch/logGroup:LogGroup",
    "aws:ec2/eip:Eip",
    "aws:ec2/natGateway:NatGateway",
    "aws:ecr/repository:Repository",
)


@resource_rule(kinds.NODE_POOL)
def gpu_pool_bounded(pool: Resource) -> Faults:
    """A NodePool that can launch GPUs has a limit."""
    if nodes.is_gpu_pool(pool) and not any(
        key in ("cpu", "memory", "nodes") or nodes.is_gpu_resource(key)
        for key in pool.get("spec.limits", {})
    ):
        yield f"can launch GPU nodes without end; set spec.limits for {names.GPU} and cpu"


@resource_rule(kinds.NODE_POOL)
def gpu_pool_tainted(pool: Resource) -> Faults:
    """A NodePool that can launch GPUs is tainted, so that other pods neither start nor hold one."""
    taints = pool.get("spec.template.spec.taints", [])
    if nodes.is_gpu_pool(pool) and all(it["effect"] == "PreferNoSchedule" for it in taints):
        yield (
            f"any pod can keep its GPU nodes running; add the taint {names.GPU}:NoSchedule, "
            "or leave GPU types out of its requirements"
        )


@resource_rule(kinds.NODE_POOL)
def gpu_pool_scales_to_zero(pool: Resource) -> Faults:
    """Nothing stops Karpenter from removing an empty GPU node."""
    if not nodes.is_gpu_pool(pool):
        return
    if pool.get("spec.replicas"):
        yield "keeps a fixed number of GPU nodes; remove spec.replicas"
    if pool.get("spec.disruption.consolidateAfter") == "Never":
        yield "keeps empty GPU nodes; set spec.disruption.consolidateAfter to a time, such as 5m"
    if never(pool, "Empty"):
        yield "a budget of 0 keeps empty GPU nodes; give it reasons: [Drifted, Underutilized]"
    if pool.get("spec.template.metadata.annotations", {}).get(names.DO_NOT_DISRUPT) == "true":
        yield f"{names.DO_NOT_DISRUPT} on nodes keeps them when empty; put it on pods instead"


@stack_rule(*nodes.GROUPS)
def no_fixed_gpu_nodes(group: Resource, stack: Stack) -> Faults:
    """No node group, Auto Scaling group or instance keeps GPUs running."""
    with_gpus = [node.name for node in nodes.group_nodes(stack, group) if node.has_gpus]
    if with_gpus and (fewest := nodes.group_size(group)[0]):
        yield (
            f"always runs {fewest} {with_gpus[0]}; launch GPUs from a NodePool, "
            "or from a group with minSize 0 and an autoscaler"
        )


@stack_rule(
    kinds.NODE_POOL,
    *nodes.GROUPS,
    families=Option(WORDS, ["*"], "Such as `g5` or `m7*`."),
)
def allowed_instance_families(source: Resource, stack: Stack, families: list[str]) -> Faults:
    """Pools and node groups launch only the listed instance families."""
    if "*" in families:
        return
    patterns = [family.strip().lower() for family in families]
    used = {node.family for node in _launched(stack, source)}
    if others := sorted(it for it in used if not any(fnmatchcase(it, p) for p in patterns)):
        yield (
            f"can launch {', '.join(others)}; keep to {', '.join(patterns)}, "
            "or add to the rule's `families`"
        )


@stack_rule(
    kinds.STACK,
    dollars=Option(NUMBER, None, "The ceiling, per hour."),
    prices=Option(
        {"type": "object", "additionalProperties": NUMBER},
        {},
        "Dollars per hour by instance type, in place of the catalogue's.",
    ),
)
def hourly_cost_ceiling(
    _: Resource, stack: Stack, dollars: float | None, prices: Mapping[str, float]
) -> Faults:
    """With every pool and node group full of its dearest type, on-demand instances cost no more
    than a ceiling."""
    if dollars is None:
        return
    costs, undecided = {}, None
    for source in stack.of(kinds.NODE_POOL, *nodes.GROUPS):
        try:
            launched = _launched(stack, source)
            priced = {node: prices.get(node.name, node.price) for node in launched}
            if unpriced := [node.name for node, price in priced.items() if price is None]:
                yield f"{source.name}: {unpriced[0]} has no price; add it to the rule's `prices`"
            else:
                costs[source] = _dearest(stack, source, {k: v or 0 for k, v in priced.items()})
        except Undecided as reason:
            undecided = reason
    for source in [source for source, cost in costs.items() if cost == inf]:
        del costs[source]
        yield f"{source.name}: no limit bounds its cost; set spec.limits.cpu"
    if (total := sum(costs.values())) > dollars:
        top = max(costs, key=costs.__getitem__)
        yield (
            f"instances can cost ${total:,.2f} an hour, over the ceiling of ${dollars:,.2f}; "
            f"lower a limit ({top.name} is ${costs[top]:,.2f}), or raise the rule's `dollars`"
        )
    if undecided:
        raise undecided


def _launched(stack: Stack, source: Resource) -> list[Node]:
    if source.type in nodes.GROUPS:
        return nodes.group_nodes(stack, source)
    if not (launched := nodes.launches(source)):
        raise Undecided("no type in the catalogue meets the requirements; list the types")
    return launched


def _dearest(stack: Stack, source: Resource, prices: Mapping[Node, float]) -> float:
    if source.type in nodes.GROUPS:
        return int(nodes.group_size(source)[1]) * max(prices.values(), default=0)
    if all(node.capacity for node in prices) or not source.get("spec.limits"):
        return gpus.most(stack, source, prices.__getitem__)
    # The size of a type outside the catalogue is not known, but it has at least one of each.
    return min(nodes.limits(source).values()) * max(prices.values())


@resource_rule(*BILLED, tags=Option(WORDS, [], "The keys that each must have."))
def required_tags(resource: Resource, tags: list[str]) -> Faults:
    """What AWS bills for has the listed tags, of its own or as the provider's default tags.
    Karpenter's instances take theirs from the EC2NodeClass."""
    if not tags:
        return
    if resource.type.startswith("aws:"):
        defaults = marked(dict(resource.provider_config), "provider").get("defaultTags", {})
        # Provider settings travel as JSON text.
        inherited = at(json.loads(defaults) if isinstance(defaults, str) else defaults, "tags", {})
        where = "tags, or to aws:defaultTags"
        present = {**inherited, **resource.get("tags", {})}
    else:
        where, present = "spec.tags", resource.get("spec.tags", {})
    if missing := [tag for tag in tags if not given(present.get(tag))]:
        yield f"lacks the tag {', '.join(missing)}; add it to {where}"
