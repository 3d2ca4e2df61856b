"""Which instances a NodePool or a node group can launch."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gpuyard.infra import names
from gpuyard.policy import kinds
from gpuyard.policy.readers.selectors import allows, amount
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.stack import Stack, name_of, pointed_at
from gpuyard.policy.unknown import Undecided, given

AWS = "karpenter.k8s.aws/instance-"
FAMILY = f"{AWS}family"
NODE_POOL_LABEL = "karpenter.sh/nodepool"
GPU_FAMILY = re.compile(r"(g|gr|p)\d")
GPU_LABELS = tuple(f"{AWS}gpu-{fact}" for fact in ("count", "manufacturer", "memory", "name"))
GROUPS = (
    kinds.NODE_GROUP,
    kinds.AUTOSCALING_GROUP,
    kinds.INSTANCE,
    kinds.EKS_MANAGED_NODE_GROUP,
    kinds.EKS_CLUSTER,
    *kinds.EKS_NODE_GROUPS,
)


@dataclass(frozen=True, eq=False)
class Node:
    """An instance type. Of one that the catalogue lacks, only the name is known."""

    name: str
    has_gpus: bool
    labels: Mapping[str, str | None]
    """Those that are known. None is a label that the node does not have."""
    capacity: Mapping[str, float] = field(default_factory=dict)
    price: float | None = None
    mig_profiles: Mapping[str, int] = field(default_factory=dict)

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def gpus(self) -> float:
        return self.capacity.get(names.GPU, 0)


def _labels_in(name: str) -> dict[str, str | None]:
    family, _, size = name.partition(".")
    labels: dict[str, str | None] = {FAMILY: family}
    if size:
        labels |= {names.INSTANCE_TYPE_LABEL: name, f"{AWS}size": size}
    if parts := re.match(r"([a-z]+)(\d+)", family):
        labels |= {f"{AWS}category": parts[1], f"{AWS}generation": parts[2]}
    return labels


@cache
def _catalogue() -> dict[str, Node]:
    from gpuyard.infra.catalogue import catalogue  # Pydantic would delay the start of a preview.

    nodes = {}
    for name, it in catalogue().items():
        gpu = (str(it.gpus), "nvidia", str(it.gpu_memory_mib), it.gpu_model)
        labels = _labels_in(name) | {
            names.ARCH_LABEL: it.arch,
            f"{AWS}cpu": str(it.cpus),
            f"{AWS}memory": str(it.memory_gib * 1024),
            **{key: value if it.gpus else None for key, value in zip(GPU_LABELS, gpu, strict=True)},
        }
        capacity = {"nodes": 1, "cpu": it.cpus, "memory": it.memory_gib * 2**30, names.GPU: it.gpus}
        nodes[name] = Node(name, it.gpus > 0, labels, capacity, it.price, it.mig_profiles)
    return nodes


@cache
def node(name: str) -> Node:
    """By the name of a type, or of a whole family that the catalogue lacks."""
    return _catalogue().get(name) or Node(name, bool(GPU_FAMILY.match(name)), _labels_in(name))


def _describes_type(key: str) -> bool:
    return key.startswith(AWS) or key in (names.INSTANCE_TYPE_LABEL, names.ARCH_LABEL)


def pool_labels(pool: Resource) -> dict[str, str]:
    return {**pool.get("spec.template.metadata.labels", {}), NODE_POOL_LABEL: name_of(pool)}


def pool_requirements(pool: Resource) -> list[dict[str, Any]]:
    """Karpenter treats the template's labels as requirements too."""
    fixed = [{"key": k, "operator": "In", "values": [v]} for k, v in pool_labels(pool).items()]
    return [*pool.get("spec.template.spec.requirements", []), *fixed]


def launches(pool: Resource) -> list[Node]:
    """The types that meet a NodePool's requirements, as far as the catalogue can tell."""
    wanted = [
        {"key": it["key"], "operator": str(it["operator"]), "values": [*map(str, values)]}
        for it in pool_requirements(pool)
        if _describes_type(it["key"])
        for values in [at(it, "values", [])]
    ]
    return _meeting(json.dumps(wanted))


@cache
def _meeting(requirements: str) -> list[Node]:
    """Cached, since a pool has a NodePool for each team."""
    wanted = json.loads(requirements)

    def listed(key: str) -> list[str]:
        lists = [it["values"] for it in wanted if (it["key"], it["operator"]) == (key, "In")]
        return [value for values in lists for value in values]

    families = {known.family for known in _catalogue().values()}
    unlisted = [family for family in listed(FAMILY) if family not in families]
    candidates = dict.fromkeys(listed(names.INSTANCE_TYPE_LABEL) or [*_catalogue(), *unlisted])
    return [
        candidate
        for candidate in map(node, candidates)
        if all(
            it["key"] not in candidate.labels or allows(it, candidate.labels[it["key"]])
            for it in wanted
        )
    ]


def limits(pool: Resource) -> dict[str, float]:
    return {key: amount(value) for key, value in pool.get("spec.limits", {}).items()}


def is_gpu_resource(resource: str) -> bool:
    return resource.startswith("nvidia.com/") or resource == "amd.com/gpu"


def is_gpu_pool(pool: Resource) -> bool:
    """Whether it can launch GPUs. For types that the catalogue lacks, its limits may say so."""
    nodes = launches(pool)
    if any(it.has_gpus for it in nodes):
        return True
    strange = not nodes or any(not it.capacity for it in nodes)
    return strange and any(is_gpu_resource(key) and n for key, n in limits(pool).items())


def may_have(pool: Resource, key: str, value: str) -> bool:
    """Whether Karpenter would launch a node of this pool for a pod that selects the label."""
    own = [it for it in pool_requirements(pool) if it["key"] == key]
    if not all(allows(it, value) for it in own):
        return False
    if _describes_type(key):
        return any(it.labels.get(key, value) == value for it in launches(pool))
    domain = key.rpartition("/")[0]
    well_known = key in (names.OS_LABEL, names.CAPACITY_TYPE_LABEL) or domain in (
        "karpenter.k8s.aws",
        "topology.k8s.aws",
        "topology.kubernetes.io",
    )
    return bool(own) or well_known


def has_default_nodes(cluster: Resource) -> bool:
    """Whether an `eks.Cluster` makes a node group of its own."""
    return not any(map(cluster.get, ("skipDefaultNodeGroup", "fargate", "autoMode.enabled")))


def default_nodes(resource: Resource) -> Any:
    """The options of a self-managed group from pulumi-eks, which a cluster may nest."""
    return resource.get("nodeGroupOptions", resource.inputs)


def group_size(group: Resource) -> tuple[Any, Any]:
    """The fewest and the most instances of one of GROUPS. pulumi-eks defaults to 1 and 2."""
    if group.type == kinds.INSTANCE:
        return 1, 1
    if group.type == kinds.EKS_CLUSTER and not has_default_nodes(group):
        return 0, 0
    sizes = group.get("scalingConfig", default_nodes(group))
    return at(sizes, "minSize", 1), at(sizes, "maxSize", 2)


def group_nodes(stack: Stack, group: Resource) -> list[Node]:
    """The types of one of GROUPS, named by it or by its launch template."""
    if group.type == kinds.EKS_CLUSTER and not has_default_nodes(group):
        return []
    mixed = "mixedInstancesPolicy.launchTemplate"
    own = [
        *group.get("instanceTypes", []),
        at(default_nodes(group), "instanceType"),
        *(override.get("instanceType") for override in group.get(f"{mixed}.overrides", [])),
    ]
    if any(own):
        return [node(name) for name in own if name]
    paths = ("launchTemplate.name", f"{mixed}.launchTemplateSpecification.launchTemplateName")
    for path in paths:
        if given(group.get(path.partition(".")[0])):
            if not (templates := pointed_at(stack, group, path, kinds.LAUNCH_TEMPLATE, "name")):
                raise Undecided("the launch template is not in this stack")
            if types := [name for it in templates if (name := it.get("instanceType"))]:
                return [node(name) for name in types]
    return [node("t3.medium")]  # The default of both EKS and pulumi-eks.
