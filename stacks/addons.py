"""Wires the add-ons that a spec asks for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pulumi

from gpuyard.infra.spec.platform import Platform
from gpuyard.stacks.scheduling import Scheduling


@dataclass(frozen=True)
class OnAws:
    """What add-ons need of a platform on EKS."""

    cluster_name: pulumi.Input[str]
    partition: str
    region: str
    account: str
    pod_roles: Mapping[str, pulumi.Input[str]]
    """By team, the name of the IAM role that its pods have."""
    member_roles: Mapping[str, pulumi.Input[str]]
    """By team, the name of the IAM role that its members assume."""


def deploy(
    name: str,
    platform: Platform,
    scheduling: Scheduling,
    *,
    aws: OnAws | None = None,
    charts: bool = True,
    opts: pulumi.ResourceOptions,
) -> None:
    """With `charts=False`, as on the sandbox, no controller is installed."""
