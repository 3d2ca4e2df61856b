"""A team: who is in it, what it may use, and what it may reach."""

from __future__ import annotations

from collections.abc import Mapping
from ipaddress import IPv4Network
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, WrapValidator, model_validator

from gpuyard.infra.addresses import LINK_LOCAL
from gpuyard.infra.model import Count, Flag, Many, Model, Named, Positive, Word
from gpuyard.infra.spec.addons import GitOps, Schedule, Worker
from gpuyard.infra.spec.aws import Grant
from gpuyard.infra.spec.principal import Member


def _number_or_map(value: Any, _union: Any) -> Any:
    """Validate as the one that it looks like: a union would report the errors of both."""
    shape: Any = Named[Count] if isinstance(value, Mapping) else Count
    return TypeAdapter(shape).validate_python(value)


class Destination(Model):
    """Somewhere private that a team's pods may connect to. Give `cidr` or `namespace`."""

    cidr: IPv4Network | None = None
    """An address or range, such as `10.1.2.0/24`."""
    namespace: Annotated[Word, Field(pattern=r"^[A-Za-z0-9-]{1,63}$")] | None = None
    """A namespace of this cluster."""
    ports: Many[Annotated[Positive, Field(le=65535)]] = []
    """TCP ports. With none, every port."""

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, value: Any) -> Any:
        return {"cidr": value.strip()} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.cidr is None) == (self.namespace is None):
            raise ValueError("names no single destination; give either cidr or namespace")
        if self.cidr and self.cidr.overlaps(LINK_LOCAL):
            raise ValueError(f"{self.cidr} includes instance metadata; give a narrower range")
        return self


class Team(Model):
    """People who share a namespace, a queue and storage. One person can be a team."""

    members: Many[Member] = []
    """IAM roles or users, or one person's session of a shared role."""
    groups: Many[str] = []
    """Further Kubernetes groups whose users are members, as an identity provider names them."""
    quota: Named[Count] = {}
    """By pool: GPUs or slices guaranteed, where 0 only borrows. For a CPU pool, a cap in vCPUs."""
    borrow_limit: Annotated[Count | Named[Count], WrapValidator(_number_or_map)] = {}
    """The most that it borrows beyond its guarantee: one number for every GPU pool, or by pool."""
    egress: Many[Destination] = []
    """Private destinations that its pods may reach, such as a tracking server."""
    grants: Many[Grant] = []
    """Further AWS resources that it may use, such as a shared dataset bucket."""
    file_system: Flag = False
    """Give it an EFS file system, for checkpoints that are renamed or appended to."""
    schedules: Named[Schedule] = {}
    """Jobs that run at set times."""
    workers: Named[Worker] = {}
    """Jobs that a message starts."""
    gitops: GitOps | None = None
    """A repository whose manifests are delivered to its namespace."""
