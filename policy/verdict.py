"""Runs the rules. The engine's pack and `gpuyard plan` both come here."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gpuyard.policy.kinds import STACK, kind_of
from gpuyard.policy.resources import Resource
from gpuyard.policy.rule import Level, Rule
from gpuyard.policy.rules import UNDECIDED
from gpuyard.policy.settings import problems, settings
from gpuyard.policy.stack import Stack
from gpuyard.policy.unknown import Undecided, marked

WHOLE_STACK = Resource(STACK, "the stack", "", {})


@dataclass(frozen=True)
class Violation:
    rule: str
    level: Level
    message: str
    urn: str
    """Empty where it concerns the whole stack."""


def judge(resources: Iterable[Resource], config: Path | None = None) -> list[Violation]:
    """A stack passes when no violation is mandatory. A bad config file raises SpecError."""
    review = Review(_read(config) if config else {})
    return [*(found for resource in resources for found in review.add(resource)), *review.finish()]


def _read(path: Path) -> dict[str, Any]:
    from gpuyard.infra.model import SpecError  # Pydantic would delay the start of every preview.

    try:
        config = json.loads(path.read_text().strip() or "{}")
    except OSError as error:
        raise SpecError([f"{path}: {error.strerror}"]) from None
    except ValueError as error:
        raise SpecError([f"{path}: not valid JSON: {error}"]) from None
    if not isinstance(config, dict):
        raise SpecError([f'{path}: not a map of rules; write {{"all": "mandatory"}}'])
    if found := [f"{path}: {problem}" for problem in problems(config)]:
        raise SpecError(found)
    return config


class Review:
    """One pass over a stack: `add` each resource as it is registered, then `finish`."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.settings = settings(config)
        self.resources: dict[str, Resource] = {}
        self._undecided: dict[tuple[Rule, str], list[str]] = {}
        self._rules: dict[tuple[str, bool], list[Rule]] = {}
        for rule, setting in self.settings.items():
            for kind in rule.kinds if setting.level != "disabled" else ():
                self._rules.setdefault((kind, rule.across), []).append(rule)

    def add(self, resource: Resource) -> list[Violation]:
        # The engine shows no inputs for a component from a plugin, but shows its children.
        if not resource.inputs and not resource.type.startswith("aws:"):
            return []
        resource = replace(resource, inputs=marked(resource.inputs))
        self.resources[resource.urn] = resource
        return list(self._judge(resource))

    def finish(self) -> list[Violation]:
        stack = Stack(self.resources.values())
        found = [
            violation
            for subject in (*self.resources.values(), WHOLE_STACK)
            for violation in self._judge(subject, stack.around(subject))
        ]
        return found + list(self._admit_undecided())

    def _judge(self, resource: Resource, *stack: Stack) -> Iterator[Violation]:
        for rule in self._rules.get((kind_of(resource.type), bool(stack)), ()):
            setting = self.settings[rule]
            if _exempt(resource, setting.exempt):
                continue
            try:
                for message in rule.check(resource, *stack, **setting.options):
                    yield Violation(rule.name, setting.level, message, resource.urn)
            except Undecided as reason:
                if not _exempt(resource, self.settings[UNDECIDED].exempt):
                    self._undecided.setdefault((rule, str(reason)), []).append(resource.name)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                message = f"is not in a shape that the rule can read ({error!r}); check its fields"
                yield Violation(rule.name, setting.level, message, resource.urn)

    def _admit_undecided(self) -> Iterator[Violation]:
        """One line for each rule and reason: a first preview has many unknown ARNs."""
        if (level := self.settings[UNDECIDED].level) == "disabled":
            return
        for (rule, reason), names in self._undecided.items():
            advisory = self.settings[rule].level == "advisory"
            for message in UNDECIDED.check(rule, reason, sorted(names)):
                yield Violation(UNDECIDED.name, "advisory" if advisory else level, message, "")


def _exempt(resource: Resource, patterns: list[str]) -> bool:
    return any(fnmatchcase(it, p) for p in patterns for it in (resource.name, resource.urn))
