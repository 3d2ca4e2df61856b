"""One edit that makes a sound stack unsafe."""

import copy
from dataclasses import dataclass, replace
from typing import Any

GONE = object()


@dataclass(frozen=True)
class Weakening:
    rule: str
    target: str
    """A kind or the end of a type, and the resource's name if the first will not do."""
    path: str
    """Keys and indexes, separated by spaces. With none, the resource itself is removed."""
    value: Any = GONE
    """Or a function of the present value."""
    says: str = ""

    def __str__(self):
        return f"{self.rule}: {self.target} {self.path}"

    def apply(self, stack):
        target = stack.of(*self.target.split())[0]
        if not self.path:
            return [resource for resource in stack if resource is not target]
        return edited(stack, target, self.path.split(), self.value)


def edited(stack, target, path, value):
    inputs = holder = copy.deepcopy(target.inputs)
    *parents, last = [int(key) if str(key).isdigit() else key for key in path]
    for key in parents:
        holder = holder[key] if isinstance(holder, list) else holder.setdefault(key, {})
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value(holder[last]) if callable(value) else value
    return [replace(it, inputs=inputs) if it is target else it for it in stack]


def swap(old, new):
    """An edit within text, such as a policy document."""

    def edit(text):
        assert old in text
        return text.replace(old, new)

    return edit
