"""IAM policy documents, in all the ways that they can be written."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from gpuyard.policy.resources import Resource, at

ANY_RESOURCE = re.compile(
    r"\*|arn:[^:]*:[^:]*(:[^:]*:[^:]*)?:((bucket|key|role|secret)[/:])?\*(/\*)?"
)


def listed(value: Any) -> list[Any]:
    """IAM takes a lone value for a list."""
    if isinstance(value, list):
        return value
    return [value] if value else []


@dataclass(frozen=True)
class Grant:
    """A statement that allows something."""

    statement: dict[str, Any]

    def __getitem__(self, element: str) -> list[str]:
        return [str(value) for value in listed(self.statement.get(element))]

    def allows(self, action: str) -> bool:
        def among(element: str) -> bool:
            return any(fnmatchcase(action.lower(), it.lower()) for it in self[element])

        return not among("NotAction") if self["NotAction"] else among("Action")

    def principals(self, kind: str) -> list[str]:
        principal = at(self.statement, "Principal", {})
        if principal == "*" or "NotPrincipal" in self.statement:
            return ["*"] if kind == "AWS" else []
        lone = ["*"] if kind == "AWS" and "*" in principal else []
        return [*map(str, listed(principal.get(kind))), *lone]

    def conditions(self) -> Iterator[tuple[str, list[str]]]:
        """Each key, in lower case, that a request must have, with the values it may take."""
        for operator, tests in at(self.statement, "Condition", {}).items():
            # These hold for a request without the key, or for all values but a few.
            if not any(word in operator for word in ("Not", "IfExists", "ForAllValues", "Null")):
                for key, values in tests.items():
                    yield key.lower(), [str(value) for value in listed(values)]

    def pins(self, *keys: str) -> bool:
        """Whether a condition holds one of the keys, given as patterns, to exact values."""
        return any(
            not any("*" in value or "?" in value for value in values)
            for key, values in self.conditions()
            if any(fnmatchcase(key, pattern.lower()) for pattern in keys)
        )

    def narrows(self, *keys: str) -> bool:
        """The same, where a value may be a pattern other than `*`."""
        return any(
            {"*", "0.0.0.0/0"}.isdisjoint(values)
            for key, values in self.conditions()
            if any(fnmatchcase(key, pattern.lower()) for pattern in keys)
        )

    @property
    def is_public(self) -> bool:
        return "*" in self.principals("AWS") and not self.narrows(
            "aws:Principal*",
            "aws:Source*",
            "aws:userid",
            "kms:CallerAccount",
            "s3:DataAccessPoint*",
            "elasticfilesystem:AccessedViaMountTarget",
        )


def documents(resource: Resource) -> list[Any]:
    return [
        resource.get("policy"),
        *(it.get("policy") for it in resource.get("inlinePolicies", [])),
    ]


def grants(document: Any) -> list[Grant]:
    """From JSON text or a map."""
    if isinstance(document, str) and document:
        document = json.loads(document)
    statements = listed(at(document or {}, "Statement"))
    return [Grant(statement) for statement in statements if statement["Effect"] == "Allow"]
