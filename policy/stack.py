"""A stack's resources, indexed so that rules across resources stay linear."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any, TypeVar, cast

from gpuyard.policy.kinds import CHARTS, kind_of
from gpuyard.policy.resources import Resource
from gpuyard.policy.unknown import Undecided, Unknown

Reader = TypeVar("Reader", bound=Callable[..., Any])


class Stack:
    def __init__(self, resources: Iterable[Resource]) -> None:
        self.by_urn = {resource.urn: resource for resource in resources}
        self.memory: dict[Hashable, Any] = {}
        self._by_kind = defaultdict(list)
        for resource in self.by_urn.values():
            self._by_kind[kind_of(resource.type)].append(resource)

    def of(self, *kinds: str) -> list[Resource]:
        return [resource for kind in kinds for resource in self._by_kind.get(kind, ())]

    def around(self, resource: Resource) -> Stack:
        """For a Kubernetes object, the stack without the objects of other clusters."""
        return _of_cluster(self, self.cluster(resource)) if _is_kubernetes(resource) else self

    def cluster(self, resource: Resource) -> str:
        """Two providers may reach one cluster, so only `clusterIdentifier` tells them apart."""
        provider = self.by_urn.get(resource.provider or "")
        identifier = provider.get("clusterIdentifier", "") if provider else ""
        return repr(identifier)


def _is_kubernetes(resource: Resource) -> bool:
    return resource.type.startswith("kubernetes:")


def once(read: Reader) -> Reader:
    """Remember what a function of a stack answers, or that it could not."""

    @wraps(read)
    def remembering(stack: Stack, *arguments: Hashable) -> Any:
        if (key := (read, *arguments)) not in stack.memory:
            try:
                stack.memory[key] = read(stack, *arguments)
            except Undecided as undecided:
                stack.memory[key] = undecided
        if isinstance(answer := stack.memory[key], Undecided):
            raise Undecided(*answer.args)
        return answer

    return cast(Reader, remembering)


@once
def _of_cluster(stack: Stack, cluster: str) -> Stack:
    everything = stack.by_urn.values()
    return Stack(it for it in everything if not _is_kubernetes(it) or stack.cluster(it) == cluster)


@once
def grouped(stack: Stack, kind: str, path: str) -> dict[str, list[Resource]]:
    """The resources of a kind, by the value of one input."""
    groups: dict[str, list[Resource]] = {}
    for resource in stack.of(kind):
        groups.setdefault(resource.get(path, ""), []).append(resource)
    return groups


@once
def named(stack: Stack, kind: str) -> dict[str, Resource]:
    return {name_of(resource): resource for resource in stack.of(kind)}


def name_of(resource: Resource) -> str:
    """A Kubernetes object's name. Mocks do not auto-name, so Pulumi's name stands in."""
    return str(resource.get("metadata.name", resource.name))


@once
def _pointers(stack: Stack, kind: str, path: str) -> dict[str, list[Resource]]:
    index: dict[str, list[Resource]] = {}
    for resource in stack.of(kind):
        sources = resource.sources.get(path.partition(".")[0], ())
        value = resource.get(path, "")
        for key in sources if sources and isinstance(value, Unknown) else (*sources, value):
            index.setdefault(key, []).append(resource)
    return index


def pointing_at(stack: Stack, target: Resource, own: str, kind: str, path: str) -> list[Resource]:
    """The resources of a kind whose `path` is an output of the target, or its input `own`.

    An ID is unknown in a first preview, but where it comes from is not.
    """
    index, name = _pointers(stack, kind, path), target.get(own)
    by_name = [] if isinstance(name, Unknown) or not name else index.get(name, [])
    return list({it.urn: it for it in index.get(target.urn, []) + by_name}.values())


def made_from(stack: Stack, resource: Resource, key: str, kind: str) -> list[Resource]:
    """The resources of a kind whose outputs went into one input."""
    sources = [stack.by_urn[urn] for urn in resource.sources.get(key, ()) if urn in stack.by_urn]
    return [source for source in sources if kind_of(source.type) == kind]


def pointed_at(stack: Stack, source: Resource, path: str, kind: str, own: str) -> list[Resource]:
    """The converse: the resources of a kind that the source's `path` names."""
    if found := made_from(stack, source, path.partition(".")[0], kind):
        return found
    name = source.get(path)
    return grouped(stack, kind, own).get(name, []) if name else []


def chart_of(release: Resource) -> str:
    """A chart's own name, whatever its repository, tag or digest."""
    last = release.get("chart", "").rstrip("/").rpartition("/")[2]
    return str(last.partition("@")[0].partition(":")[0])


def values_of(release: Resource) -> Any:
    """Value files are merged into these only by a provider that has a cluster to talk to."""
    if release.get("valueYamlFiles"):
        raise Undecided("valueYamlFiles are not read; give the values inline")
    return release.get("values", {})


@once
def releases(stack: Stack, chart: str) -> list[Resource]:
    return [release for release in stack.of(*CHARTS) if chart_of(release) == chart]
