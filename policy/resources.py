"""A resource as a program declared it. Captures hold these, and rules judge them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Resource:
    type: str
    name: str
    urn: str
    inputs: dict[str, Any]
    """Plain data, in camel case. Whole numbers are ints, and secrets are in the clear."""
    parent: str | None = None
    """A URN; None directly under the stack."""
    dependencies: tuple[str, ...] = ()
    sources: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By input, the URNs whose outputs it was made from."""
    provider: str | None = None
    """A URN; None for the default provider."""
    provider_config: Mapping[str, Any] = field(default_factory=dict, repr=False)
    custom: bool = True
    protect: bool = False
    retain: bool = False
    aliases: tuple[dict[str, Any], ...] = ()
    deleted_with: str | None = None
    import_id: str | None = None
    secrets: frozenset[str] = frozenset()
    """The inputs that are secret, or hold a secret."""

    def __hash__(self) -> int:
        return hash(self.urn)

    @property
    def kind(self) -> str:
        """The last part of the type: `NodePool`, `Bucket`."""
        return self.type.rpartition(":")[2]

    def get(self, path: str, default: Any = None) -> Any:
        """The input at a dotted path."""
        return at(self.inputs, path, default)


def at(value: Any, path: str, default: Any = None) -> Any:
    """What is at a dotted path in nested maps. As in Kubernetes, null is the same as absent."""
    for key in path.split("."):
        if value is None:
            break
        value = value.get(key)
    return default if value is None else value
