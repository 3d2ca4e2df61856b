"""A team, as far as its own members can see it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from gpuyard.client.cluster import ClientError, Cluster, Object, Refused, path
from gpuyard.infra import names
from gpuyard.infra.capacity import Allocation, Share
from gpuyard.infra.model import fold

JOB_LABEL = "batch.kubernetes.io/job-name"
JOB_SET_LABEL = "jobset.sigs.k8s.io/jobset-name"


@dataclass(frozen=True)
class Team:
    cluster: Cluster
    name: str
    notes: dict[str, str]
    """Its namespace's annotations."""
    allocations: dict[str, Allocation]

    @classmethod
    def open(cls, cluster: Cluster, name: str | None = None) -> Self:
        """The named team, or the one whose namespace the context has."""
        space = names.namespace(fold(name)) if name else cluster.config.namespace
        name = space.removeprefix(names.NAMESPACE_PREFIX)
        if name == space:
            raise ClientError(
                f'the context "{cluster.config.context_name}" is no team\'s; '
                "add --team NAME, or pick a team's context with --context"
            )
        try:
            found = cluster.get(path("namespaces", name=space))
        except Refused:
            raise ClientError(
                f'there is no team "{name}", or you are not in it; check the name, or ask to be '
                "added to its members"
            ) from None
        return cls(cluster, name, found["metadata"].get("annotations", {}), allocations(cluster))

    @property
    def namespace(self) -> str:
        return names.namespace(self.name)

    @cached_property
    def shares(self) -> dict[str, Share]:
        """By pool. During an update, the namespace may name one that has just gone."""
        return {k: v for k, v in Share.published(self.notes).items() if k in self.allocations}

    @cached_property
    def claims(self) -> list[str]:
        """The team's storage: its bucket and its file system, where it has them."""
        wanted = (names.BUCKET_CLAIM, names.FILE_SYSTEM_CLAIM)
        return [name for name in wanted if self.find("persistentvolumeclaims", name)]

    def path(self, plural: str, name: str = "") -> str:
        return path(plural, self.namespace, name)

    def find(self, plural: str, name: str) -> Object | None:
        return self.cluster.find(self.path(plural, name))

    def items(self, plural: str, labels: str = "", fields: str = "") -> list[Object]:
        return self.cluster.items(self.path(plural), labels, fields)

    def create(self, body: Object, *, dry_run: bool = False) -> Object:
        return self.cluster.create(body, self.namespace, dry_run=dry_run)

    def pods(self, job: str) -> list[Object]:
        """Those of a Job or a JobSet, oldest first."""
        found = self.items("pods", f"{JOB_LABEL}={job}")
        found = found or self.items("pods", f"{JOB_SET_LABEL}={job}")
        return sorted(found, key=lambda pod: pod["metadata"]["creationTimestamp"])


def allocations(cluster: Cluster) -> dict[str, Allocation]:
    """The cluster's pools, and how each is divided."""
    found = cluster.find(path("configmaps", names.SYSTEM_NAMESPACE, names.POOLS_CONFIG_MAP))
    if not found:
        raise ClientError(f"{cluster.config.cluster.server} runs no gpuyard; check the context")
    return {name: Allocation.model_validate_json(text) for name, text in found["data"].items()}
