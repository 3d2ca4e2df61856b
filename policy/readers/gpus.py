"""What Karpenter expects a GPU node to offer, and what the device plugin will advertise."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any

import yaml

from gpuyard.infra import names
from gpuyard.policy import kinds
from gpuyard.policy.readers import nodes
from gpuyard.policy.readers.nodes import Node
from gpuyard.policy.readers.selectors import allows, amount
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.stack import Stack, named, once, releases, values_of
from gpuyard.policy.unknown import Undecided

MODES = ("timeSlicing", "mps")


@dataclass(frozen=True)
class Plugin:
    """The device plugin's settings."""

    configs: Mapping[str, str] = field(default_factory=dict)
    default: str = ""
    mig_strategy: str | None = None
    """None where nothing in the stack installs the plugin."""

    def config(self, key: str) -> Any:
        return _parsed(self.configs[key]) if key in self.configs else {}


def _parsed(text: Any) -> Any:
    """The operator's chart takes a configuration as text or as a map."""
    if isinstance(text, dict):
        return text
    try:
        return yaml.load(str(text), yaml.CSafeLoader) or {}
    except yaml.YAMLError as error:
        raise ValueError("the device plugin's configuration is not YAML") from error


def _installations(stack: Stack) -> Iterator[tuple[Any, Any, str]]:
    """Each one's `config` block, its inline configurations, and its MIG strategy."""
    operators = [values_of(release) for release in releases(stack, "gpu-operator")]
    operators += [policy.get("spec", {}) for policy in stack.of("nvidia.com/ClusterPolicy")]
    for values in operators:
        config = at(values, "devicePlugin.config", {})
        inline = at(config, "data", {}) if config.get("create") else {}
        yield config, inline, at(values, "mig.strategy", "single")
    for values in map(values_of, releases(stack, "nvidia-device-plugin")):
        config = at(values, "config", {})
        yield config, at(config, "map", {}), at(values, "migStrategy", "none")


@once
def plugin(stack: Stack) -> Plugin | None:
    """None where the stack has neither the plugin nor a configuration for it."""
    for config, inline, strategy in _installations(stack):
        if not inline and (name := config.get("name")):
            found = named(stack, kinds.CONFIG_MAP).get(name)
            inline = found.get("data", {}) if found else {}
        return Plugin(inline, at(config, "default", ""), strategy)
    # The plugin is installed elsewhere. Its ConfigMap is the one with the keys that pools ask for.
    keys = {config_label(pool) for pool in stack.of(kinds.NODE_POOL)}
    for config_map in stack.of(kinds.CONFIG_MAP):
        if not keys.isdisjoint(data := config_map.get("data", {})):
            return Plugin(data)
    return None


def config_label(pool: Resource) -> str:
    return nodes.pool_labels(pool).get(names.PLUGIN_CONFIG_LABEL, "")


def mig_profile(pool: Resource) -> str | None:
    """The profile of a pool whose GPUs are all split alike, such as `1g.10gb`."""
    layout = nodes.pool_labels(pool).get(names.MIG_CONFIG_LABEL, "all-disabled")
    if layout == "all-disabled":
        return None
    if not (layout.startswith("all-") and layout[4:5].isdigit()):
        raise Undecided(f'the MIG layout "{layout}" has no single profile')
    return layout.removeprefix("all-")


@once
def config_of(stack: Stack, key: str) -> Any:
    """The configuration that a node with this label gets."""
    if (found := plugin(stack)) is None:
        if key:
            raise Undecided("the device plugin's configuration is not in this stack")
        return {}
    return found.config(key or found.default or next(iter(found.configs), ""))


def advertised(stack: Stack, pool: Resource, node: Node) -> dict[str, float]:
    """The GPU resources of a running node."""
    resource, count = names.GPU, node.gpus
    if profile := mig_profile(pool):
        strategy = found.mig_strategy if (found := plugin(stack)) else None
        resource = names.GPU if strategy == "single" else names.MIG_PREFIX + profile
        count *= node.mig_profiles.get(profile, 0)
    for mode in MODES:
        sharing = at(config_of(stack, config_label(pool)), f"sharing.{mode}", {})
        for shared in at(sharing, "resources", []):
            if shared["name"] in (resource, resource.rpartition("/")[2]):
                suffix = ".shared" if sharing.get("renameByDefault") else ""
                return {resource + suffix: count * int(shared["replicas"])}
    return {resource: count}


def expected(stack: Stack, pool: Resource, node: Node) -> dict[str, float]:
    """The capacity that Karpenter plans with: the type's own, under the overlays that match."""
    capacity = dict(node.capacity)
    labels = {**node.labels, **nodes.pool_labels(pool)}
    for overlay in sorted(stack.of(kinds.NODE_OVERLAY), key=lambda it: it.get("spec.weight", 0)):
        if all(_meets(pool, labels, it) for it in overlay.get("spec.requirements", [])):
            capacity |= {key: amount(n) for key, n in overlay.get("spec.capacity", {}).items()}
    return capacity


def _meets(pool: Resource, labels: Mapping[str, str | None], wanted: Mapping[str, Any]) -> bool:
    if (key := wanted["key"]) not in labels and wanted["operator"] == "In":
        return any(nodes.may_have(pool, key, value) for value in wanted["values"])
    return allows(wanted, labels.get(key))


@once
def capacities(stack: Stack, pool: Resource) -> dict[Node, dict[str, float]]:
    return {node: expected(stack, pool, node) for node in nodes.launches(pool)}


def most(stack: Stack, pool: Resource, worth: Callable[[Node], float]) -> float:
    """An upper bound on the total worth of a pool's nodes, such as their price or their GPUs."""
    sizes = {node: size for node, size in capacities(stack, pool).items() if worth(node)}
    bounds = nodes.limits(pool)
    if (replicas := pool.get("spec.replicas")) is not None:
        bounds["nodes"] = float(replicas)
    if not sizes:
        return 0
    # A limit binds only if every type has some of that resource.
    return min(
        (
            limit * max(worth(node) / size[key] for node, size in sizes.items())
            for key, limit in bounds.items()
            if all(size.get(key) for size in sizes.values())
        ),
        default=inf,
    )
