"""A user's Helm values, over ours."""

from collections.abc import Mapping
from typing import Any


def merged(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """As Helm merges: maps key by key, and anything else whole. But `env` lists merge by name,
    so that adding one variable does not drop another that closes a hole.
    """
    return dict(values) | {key: _over(key, values.get(key), new) for key, new in overrides.items()}


def _over(key: str, old: Any, new: Any) -> Any:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return merged(old, new)
    if key == "env" and isinstance(old, list) and isinstance(new, list):
        theirs = [variable.get("name") for variable in new if isinstance(variable, Mapping)]
        return [variable for variable in old if variable["name"] not in theirs] + new
    return new
