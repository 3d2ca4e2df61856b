"""Wires the add-ons that a spec asks for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pulumi

from gpuyard.components.addons.gitops import ArgoCd
from gpuyard.components.addons.jobset import JobSet
from gpuyard.components.addons.metrics_server import MetricsServer
from gpuyard.components.addons.monitoring import Monitoring
from gpuyard.components.addons.schedules import Schedules
from gpuyard.components.addons.tenancy import Tenancy
from gpuyard.components.addons.workers import Workers, WorkingTeam
from gpuyard.components.aws.site import Site
from gpuyard.infra import names
from gpuyard.infra.spec.platform import Platform
from gpuyard.stacks.scheduling import Scheduling


@dataclass(frozen=True)
class OnAws:
    """What add-ons need of a platform on EKS."""

    cluster_name: pulumi.Input[str]
    site: Site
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
    teams, wanted, versions = platform.teams, platform.addons, platform.versions
    tenancies = {team: _tenancy(platform, team, scheduling, on_aws=bool(aws)) for team in teams}
    working = [team for team, spec in teams.items() if spec.workers]
    sources = [(tenancies[team], spec.gitops) for team, spec in teams.items() if spec.gitops]

    for team, spec in teams.items():
        if spec.schedules:
            Schedules(
                f"{name}-{team}", tenancy=tenancies[team], schedules=spec.schedules, opts=opts
            )
    if not charts:
        if working or sources or wanted.metrics_server or wanted.monitoring:
            pulumi.log.warn("the sandbox runs no workers, gitops, metricsServer or monitoring")
        return

    if wanted.jobset:
        JobSet(name, versions=versions, opts=opts)
    if wanted.metrics_server:
        MetricsServer(name, versions=versions, opts=opts)
    if wanted.monitoring:
        Monitoring(
            name,
            pools=platform.pools,
            settings=wanted.monitoring,
            karpenter=not platform.existing,
            own_nodes=not (platform.existing or platform.sharing.nodes),
            versions=versions,
            opts=opts,
        )
    if sources:
        ArgoCd(name, teams=sources, versions=versions, opts=opts)
    if working and aws:
        Workers(
            name,
            teams=[
                WorkingTeam(
                    tenancies[team],
                    teams[team].workers,
                    aws.pod_roles[team],
                    aws.member_roles[team],
                )
                for team in working
            ],
            cluster_name=aws.cluster_name,
            site=aws.site,
            versions=versions,
            opts=opts,
        )


def _tenancy(platform: Platform, team: str, scheduling: Scheduling, *, on_aws: bool) -> Tenancy:
    spec = platform.teams[team]
    claims = [names.BUCKET_CLAIM, *[names.FILE_SYSTEM_CLAIM] * spec.file_system]
    return Tenancy(
        team,
        platform.allocations,
        platform.shares(spec),
        groups=spec.groups,
        claims=claims if on_aws else (),
        apart=bool(platform.existing) and not platform.sharing.nodes,
        after=[scheduling.tenants[team].ready],
    )
