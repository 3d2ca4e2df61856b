"""A platform on EKS."""

from __future__ import annotations

import re
from typing import Any

import pulumi

from gpuyard.components.aws.cluster import Cluster
from gpuyard.components.aws.efa_plugin import EfaPlugin
from gpuyard.components.aws.karpenter import Karpenter
from gpuyard.components.aws.network import Network
from gpuyard.components.aws.node_class import NodeClass
from gpuyard.components.aws.pod_logs import PodLogs
from gpuyard.components.aws.site import CLUSTER_TAG, Site, digest
from gpuyard.components.aws.storage_drivers import DEFAULT_CLASS, StorageDrivers
from gpuyard.components.aws.vault import Vault
from gpuyard.infra import names
from gpuyard.infra.model import MAX_NAME_LENGTH, SpecError
from gpuyard.infra.spec import aws_checks
from gpuyard.infra.spec.platform import Platform
from gpuyard.stacks import addons
from gpuyard.stacks.eks_team import EksTeam, guards
from gpuyard.stacks.scheduling import NodeClassRef, Scheduling


class EksPlatform(pulumi.ComponentResource):
    """Everything from the VPC to the teams' queues. Raises SpecError for what AWS cannot take."""

    outputs: dict[str, Any]
    cluster: Cluster
    scheduling: Scheduling

    def __init__(
        self, name: str, platform: Platform, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        if not pulumi.runtime.is_dry_run() and (problems := [*aws_checks.example_values(platform)]):
            raise SpecError(problems)
        super().__init__("gpuyard:index:EksPlatform", name, None, opts)
        settings, versions = platform.cluster, platform.versions
        site = Site.look_up(settings.name or default_name(name), tags=settings.tags, parent=self)
        vault = Vault(site, parent=self)

        network = Network(
            name,
            site=site,
            vault=vault,
            network=platform.network,
            log_days=settings.log_retention_days,
            needed_zones={f"pools.{k}.zone": p.zone for k, p in platform.pools.items() if p.zone},
            opts=pulumi.ResourceOptions(parent=self),
        )
        self.cluster = cluster = Cluster(
            name,
            site=site,
            vault=vault,
            cluster=settings,
            vpc_id=network.vpc_id,
            subnet_ids=network.subnet_ids(),
            members={names.group(team): spec.members for team, spec in platform.teams.items()},
            versions=versions,
            opts=pulumi.ResourceOptions(parent=self, depends_on=[network]),
        )

        def after(*resources: pulumi.Resource) -> pulumi.ResourceOptions:
            """What comes first also goes last: so each controller outlives what it must end."""
            return pulumi.ResourceOptions(
                parent=self, providers=[cluster.provider], depends_on=list(resources)
            )

        karpenter = Karpenter(
            name,
            site=site,
            cluster_name=cluster.name,
            replicas=settings.replicas,
            versions=versions,
            opts=after(cluster),
        )
        efs = any(team.file_system for team in platform.teams.values())
        daemons: list[pulumi.Resource] = [
            StorageDrivers(
                name, site=site, cluster=cluster, efs=efs, versions=versions, opts=after(cluster)
            ),
            PodLogs(
                name, site=site, cluster_name=cluster.name, versions=versions, opts=after(cluster)
            ),
        ]
        if efa := [key for key, pool in platform.pools.items() if pool.efa]:
            daemons.append(EfaPlugin(name, pools=efa, versions=versions, opts=after(cluster)))
        node_classes = {
            key: NodeClass(
                f"{name}-{key}",
                site=site,
                pool_name=key,
                pool=pool,
                instance_profile=karpenter.instance_profile,
                vpc_id=network.vpc_id,
                subnet_ids=network.subnet_ids(pool.zone),
                security_group_id=cluster.security_group_id,
                versions=versions,
                opts=after(karpenter),
            )
            for key, pool in platform.pools.items()
        }
        teams = {
            team: EksTeam(
                name,
                platform,
                team,
                site=site,
                vault=vault,
                network=network,
                cluster=cluster,
                karpenter=karpenter,
                opts=after(),
            )
            for team in platform.teams
        }

        self.scheduling = Scheduling(
            name,
            platform,
            kubernetes=versions.kubernetes,
            node_classes={
                key: NodeClassRef(it.ref, it.resource) for key, it in node_classes.items()
            },
            surroundings={key: team.surroundings for key, team in teams.items()},
            replicas=settings.replicas,
            opts=after(*daemons),
        )
        for key, team in teams.items():
            team.volumes.claim(self.scheduling.tenants[key].namespace)
        on_aws = addons.OnAws(
            cluster_name=cluster.name,
            site=site,
            pod_roles={key: team.access.pod_role.name for key, team in teams.items()},
            member_roles={key: team.access.member_role.name for key, team in teams.items()},
        )
        addons.deploy(name, platform, self.scheduling, aws=on_aws, opts=after(*daemons))

        others = [f"EBS volumes of the class {DEFAULT_CLASS}: tagged {CLUSTER_TAG}={site.cluster}"]
        if any(team.workers for team in platform.teams.values()):
            others.append(f"workers' SQS queues: named {site.cluster}_*")
        self.outputs = {
            "cluster_name": cluster.name,
            "kubeconfig": pulumi.Output.secret(cluster.kubeconfig),
            "teams": {key: team.outputs for key, team in teams.items()},
            "retained": [*vault.lines(), *others],
            "guests": {"annotations": guards(site), "private_ranges": network.ranges},
        }
        self.register_outputs({"cluster_name": cluster.name})


def default_name(name: str) -> str:
    """`gpuyard-dev`; in a project of another name, `<project>-<name>-dev`."""
    project, stack = pulumi.get_project(), pulumi.get_stack()
    wanted = "-".join([*dict.fromkeys([project, name]), stack])
    valid = "-".join(re.findall(r"[a-z0-9]+", wanted.lower()))
    if valid == wanted and len(valid) <= MAX_NAME_LENGTH:
        return valid
    return f"{valid[: MAX_NAME_LENGTH - 7].rstrip('-')}-{digest(wanted, 6)}"
