"""Which namespaces are tenants: those with a LocalQueue, and those that a ClusterQueue selects."""

from __future__ import annotations

from gpuyard.infra.names import NAMESPACE_NAME_LABEL
from gpuyard.policy import kinds
from gpuyard.policy.readers.selectors import requirements, selects
from gpuyard.policy.resources import Resource
from gpuyard.policy.stack import Stack, grouped, named, once


@once
def namespaces(stack: Stack) -> dict[str, dict[str, str]]:
    """The labels of each namespace that the stack creates or patches."""
    labels: dict[str, dict[str, str]] = {}
    for kind in (kinds.NAMESPACE, f"{kinds.NAMESPACE}Patch"):
        for name, namespace in named(stack, kind).items():
            own = namespace.get("metadata.labels", {})
            labels[name] = {**labels.get(name, {}), **own, NAMESPACE_NAME_LABEL: name}
    return labels


@once
def _by_value(stack: Stack, key: str) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for name, labels in namespaces(stack).items():
        if key in labels:
            index.setdefault(labels[key], []).append(name)
    return index


@once
def served_by(stack: Stack, queue: Resource) -> list[str]:
    """The stack's namespaces that a ClusterQueue admits. With no selector, it admits none."""
    if (selector := queue.get("spec.namespaceSelector")) is None:
        return []
    # Trying every namespace for every queue would be quadratic in teams.
    narrowed = [
        [name for value in it["values"] for name in _by_value(stack, it["key"]).get(value, [])]
        for it in requirements(selector)
        if it["operator"] == "In"
    ]
    labels = namespaces(stack)
    candidates = min(narrowed, key=len) if narrowed else labels
    return [name for name in candidates if selects(selector, labels[name])]


def in_namespace(stack: Stack, kind: str, namespace: str) -> list[Resource]:
    return grouped(stack, kind, "metadata.namespace").get(namespace, [])


@once
def tenants(stack: Stack) -> set[str]:
    # A queue that admits everyone is a fault of its own, and makes no tenant of kube-system.
    choosy = [
        queue
        for queue in stack.of(kinds.CLUSTER_QUEUE)
        if requirements(queue.get("spec.namespaceSelector", {}))
    ]
    selected = {name for queue in choosy for name in served_by(stack, queue)}
    return selected | set(grouped(stack, kinds.LOCAL_QUEUE, "metadata.namespace"))
