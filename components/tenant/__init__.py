"""A team's place in the cluster."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi

from gpuyard.components import objects
from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.components.tenant import network, queues, rights
from gpuyard.infra import names, quantity
from gpuyard.infra.capacity import DEFAULT_MIB, DEFAULT_MILLICPUS, Share
from gpuyard.infra.spec.pool import Pool
from gpuyard.infra.spec.team import Destination


@dataclass(frozen=True)
class Surroundings:
    """What a tenant must know of the world outside Kubernetes."""

    annotations: Mapping[str, pulumi.Input[str]] | None = None
    """For its namespace: which images and storage classes it may use, and where its logs go."""
    private_ranges: pulumi.Input[Sequence[str]] = ()
    """Ranges to keep it out of, beside the private addresses."""


class Tenant(pulumi.ComponentResource):
    """A namespace, its queues, its members' rights and its network policies.

    `shares` is the team's part of each pool that is open to it. The cluster needs the Kueue
    and Admission components, made for the same pools.
    """

    namespace_name: str
    namespace: pulumi.Resource
    ready: pulumi.Resource
    """Created last: whatever depends on it finds the queue, the limits and the policies."""

    def __init__(
        self,
        name: str,
        *,
        team: str,
        pools: Mapping[str, Pool],
        shares: Mapping[str, Share],
        groups: Sequence[str] = (),
        egress: Sequence[Destination] = (),
        lend: bool = False,
        surroundings: Surroundings | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Tenant", name, None, opts)
        around = surroundings or Surroundings()
        self.namespace_name = space = names.namespace(team)

        # A ClusterQueue cannot be deleted while it has jobs, so the namespace goes first.
        queue = create(self, name, queues.cluster_queue(team, pools, shares, lend))
        self.namespace = create(
            self, name, namespace(team, shares, around.annotations or {}), depends_on=[queue]
        )
        # The guards go with the namespace, and not before the pods that they guard.
        guards = [
            create(self, child, body, depends_on=[self.namespace], deleted_with=self.namespace)
            for child, body in (
                (name, queues.local_queue(team)),
                (name, limit_range(space)),
                (name, network.default_deny(space)),
                (f"{name}.allow", network.allowed(space, egress, around.private_ranges)),
            )
        ]
        self.ready = objects.grant(
            self,
            name,
            role=names.MEMBER_ROLE,
            namespace=space,
            rules=rights.member_rules(space),
            subjects=[objects.group(group) for group in (names.group(team), *groups)],
            depends_on=guards,
        )
        self.register_outputs({"namespace": space})


def namespace(
    team: str, shares: Mapping[str, Share], annotations: Mapping[str, pulumi.Input[str]]
) -> Manifest:
    published = {k: v for pool, s in shares.items() for k, v in s.annotations(pool).items()}
    return manifest(
        "v1",
        "Namespace",
        names.namespace(team),
        # "restricted" would refuse images that run as root, as most ML images do.
        labels={names.TEAM_LABEL: team, names.POD_SECURITY_LABEL: "baseline"},
        annotations={**annotations, **published} or None,
    )


def limit_range(space: str) -> Manifest:
    """Requests only: a default limit would kill training that loads more than was guessed."""
    requests = {
        "cpu": quantity.millis(DEFAULT_MILLICPUS),
        "memory": quantity.mebibytes(DEFAULT_MIB),
    }
    spec = {"limits": [{"type": "Container", "defaultRequest": requests}]}
    return manifest("v1", "LimitRange", "defaults", space, spec=spec)
