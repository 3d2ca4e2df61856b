"""Kubernetes' label selectors, node requirements and quantities."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import Any

from gpuyard.policy.resources import at

COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt, "Gte": operator.ge, "Lte": operator.le}
SUFFIXES: dict[str, float] = {
    "": 1,
    "m": 1e-3,
    **{prefix: 1000**power for power, prefix in enumerate("kMGTPE", 1)},
    **{f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", 1)},
}


def amount(quantity: Any) -> float:
    if not (match := re.fullmatch(r"([\d.]+(?:[eE][+-]?\d+)?)(\D*)", str(quantity))):
        raise ValueError(f"{quantity} is not a quantity")
    return float(match[1]) * SUFFIXES[match[2]]


def allows(requirement: Mapping[str, Any], value: str | None) -> bool:
    """Whether a label's value, or its absence, meets a requirement."""
    values = at(requirement, "values", [])
    match str(requirement["operator"]):
        case "In":
            return value in [*map(str, values)]
        case "NotIn":
            return value not in [*map(str, values)]
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case comparison:
            return value is not None and COMPARISONS[comparison](int(value), int(values[0]))


def requirements(selector: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A label selector as a list of requirements. An empty one selects everything."""
    exact = at(selector, "matchLabels", {}).items()
    pairs = [{"key": key, "operator": "In", "values": [value]} for key, value in exact]
    return [*pairs, *at(selector, "matchExpressions", [])]


def selects(selector: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
    return all(allows(it, labels.get(it["key"])) for it in requirements(selector))
