"""A resource as a program declared it. Captures hold these, and rules judge them."""

from __future__ import annotations

from dataclasses import dataclass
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
    provider: str | None = None
    """A URN; None for the default provider."""
    custom: bool = True
    protect: bool = False
    retain: bool = False
    aliases: tuple[dict[str, Any], ...] = ()
    ignore_changes: tuple[str, ...] = ()
    delete_before_replace: bool = False
    secrets: frozenset[str] = frozenset()
    """The inputs that are secret, or hold a secret."""

    @property
    def kind(self) -> str:
        """The last part of the type: `NodePool`, `Bucket`."""
        return self.type.rpartition(":")[2]
