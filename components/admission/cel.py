"""Writing CEL from Python."""

import json
from collections.abc import Mapping

from gpuyard.components.objects import Manifest


class Expression(str):
    """Stands in a literal for the value that it evaluates to."""


def literal(value: object) -> str:
    """A value as CEL. Text stays text, whatever it holds.

    Kubernetes refuses a map or list of mixed types, so their entries are wrapped in `dyn`.
    """
    if isinstance(value, Expression):
        return value
    if isinstance(value, Mapping):
        entries = zip(value, _entries(list(value.values())), strict=True)
        return "{" + ", ".join(f"{literal(key)}: {entry}" for key, entry in entries) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_entries(list(value))) + "]"
    return json.dumps(value, ensure_ascii=False)


def _entries(values: list[object]) -> list[str]:
    types = {type(value) for value in values}
    alike = len(types) == 1 and types <= {str, int, float}
    return [literal(value) if alike else f"dyn({literal(value)})" for value in values]


def record(**fields: str) -> str:
    """A map from these names to the values of these expressions."""
    return "{" + ", ".join(f"'{key}': dyn({value})" for key, value in fields.items()) + "}"


def squeeze(expression: str) -> str:
    """On one line. Only indentation is removed, so that no text within it changes."""
    return " ".join(line.strip() for line in expression.strip().splitlines())


def named(expressions: Mapping[str, str]) -> list[Manifest]:
    """A policy's `variables` or `matchConditions`."""
    return [{"name": name, "expression": squeeze(text)} for name, text in expressions.items()]


def refuse(when: str, message: str, *values: str) -> Manifest:
    """A validation. Each `%s` in the message takes the value of the next expression."""
    validation = {"expression": f"!({squeeze(when)})", "reason": "Forbidden"}
    if not values:
        return validation | {"message": message}
    arguments = ", ".join(f"dyn({squeeze(value)})" for value in values)
    # The API server drops a message of more than 5 KiB, and shows the expression instead.
    text = f"{literal(message)}.format([{arguments}])"
    cut = "size(m) > 2000 ? m.substring(0, 2000) + '...' : m"
    return validation | {"messageExpression": f"[{text}].map(m, {cut})[0]"}
