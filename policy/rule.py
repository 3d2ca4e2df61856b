"""What a rule is: a function that yields one message, with its mend, for each fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from inspect import getdoc
from typing import Any, Literal

Faults = Iterator[str]
Check = Callable[..., Faults]
Level = Literal["mandatory", "advisory", "disabled"]

FLAG = {"type": "boolean"}
NUMBER = {"type": "number", "minimum": 0}
WORDS = {"type": "array", "items": {"type": "string"}}


@dataclass(frozen=True)
class Option:
    schema: Mapping[str, Any]
    default: Any
    """None leaves it unset."""
    description: str


@dataclass(frozen=True, eq=False)
class Rule:
    """Named for its function and described by its docstring. Names are part of the contract."""

    check: Check
    kinds: tuple[str, ...]
    options: Mapping[str, Option]
    across: bool
    """Whether it reads other resources too, and so runs only when all are registered."""
    level: Level = "mandatory"

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def description(self) -> str:
        return " ".join((getdoc(self.check) or "").split())


def resource_rule(*kinds: str, **options: Option) -> Callable[[Check], Rule]:
    """For `check(resource, **options)`. It stops an update before the resource is touched."""
    return lambda check: Rule(check, kinds, options, across=False)


def stack_rule(*kinds: str, **options: Option) -> Callable[[Check], Rule]:
    """For `check(resource, stack, **options)`. It stops a preview, and so the update after it."""
    return lambda check: Rule(check, kinds, options, across=True)
