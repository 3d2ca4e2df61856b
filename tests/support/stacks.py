"""The repository's stacks under mocks, and ways to find things in them.

captured("dev").one("NodePool", "a10g").inputs["spec"]
captured("local", {"teams.speech.quota.a10g": 2, "sharing": {"nodes": True}})
evaluated(lambda: Kueue("kueue", ...)).of("Release")

Captures are cached and shared between tests, so copy what you change.
"""

import json
from functools import cache, cached_property
from pathlib import Path

import pulumi

from gpuyard.infra import stack_file
from gpuyard.policy.capture import capture
from gpuyard.stacks.program import deploy, read_platform

ROOT = Path(__file__).parents[2]


class Stack(list):
    """A list of gpuyard.policy.resources.Resource, with `outputs` and `secret_outputs`."""

    def __init__(self, resources):
        super().__init__(resources)
        self.outputs = resources.outputs
        self.secret_outputs = resources.secret_outputs

    @cached_property
    def by_urn(self):
        return {resource.urn: resource for resource in self}

    def of(self, kind, name=None, namespace=None):
        """By kind (`Role`), type or its ending (`iam/role:Role`); by own or Pulumi name."""
        return [
            resource
            for resource in self
            if resource.type.endswith(kind if ":" in kind else f":{kind}")
            and name in (None, resource.name, _named(resource).get("name"))
            and namespace in (None, _named(resource).get("namespace"))
        ]

    def one(self, kind, name=None, namespace=None):
        found = self.of(kind, name, namespace)
        among = [resource.name for resource in found or self.of(kind)]
        assert len(found) == 1, f"{len(found)} of {kind} {name or ''} among {among}"
        return found[0]

    def manifests(self):
        """Every Kubernetes object, in an order in which they can be applied."""
        return [r.inputs for r in self if r.type.startswith("kubernetes:") and "kind" in r.inputs]

    def outliving(self, resource):
        """The URNs that are created before a resource and deleted after it."""
        found, pending = set(), [resource]
        while pending:
            current = pending.pop()
            new = {current.parent, current.provider, *current.dependencies} - found - {None}
            found |= new
            pending += [self.by_urn[urn] for urn in new if urn in self.by_urn]
        return found


def _named(resource):
    return resource.inputs.get("metadata") or resource.inputs


def config_of(stack, overrides=None):
    """A stack file's config. An override's key is a dotted path, under `gpuyard:` unless it has
    a namespace of its own. Its value replaces what is there, and None removes it."""
    config = stack_file.read(ROOT / f"Pulumi.{stack}.yaml")
    for path, value in (overrides or {}).items():
        *parents, last = (path if ":" in path else stack_file.PREFIX + path).split(".")
        holder = config
        for key in parents:
            holder = holder.setdefault(key, {})
        if value is None:
            holder.pop(last, None)
        else:
            holder[last] = value
    return config


def captured(stack, overrides=None, *, preview=True, unknowns=False, invokes=None):
    """`local`, `dev` or `prod`. A bad stack file raises SpecError."""
    config = json.dumps(config_of(stack, overrides), default=str)
    if any(map(callable, (invokes or {}).values())):
        return evaluated(_program, json.loads(config), stack, preview, unknowns, invokes)
    return _cached(config, stack, preview, unknowns, json.dumps(invokes))


def evaluated(program, config=None, stack="test", preview=True, unknowns=False, invokes=None):
    """Any function that registers resources, or a project folder. Not cached."""
    return Stack(
        capture(program, stack, config, preview=preview, unknowns=unknowns, invokes=invokes)
    )


@cache
def _cached(config, stack, preview, unknowns, invokes):
    return evaluated(_program, json.loads(config), stack, preview, unknowns, json.loads(invokes))


def _program():
    for key, value in deploy(read_platform()).items():
        pulumi.export(key, value)
