"""One team's part of a platform on EKS."""

from __future__ import annotations

from typing import Any

import pulumi

from gpuyard.components.aws.cluster import Cluster
from gpuyard.components.aws.karpenter import Karpenter
from gpuyard.components.aws.network import Network
from gpuyard.components.aws.ordering import after
from gpuyard.components.aws.site import Site
from gpuyard.components.aws.storage_drivers import CLASSES
from gpuyard.components.aws.team_access import TeamAccess
from gpuyard.components.aws.team_file_system import TeamFileSystem
from gpuyard.components.aws.team_storage import TeamStorage
from gpuyard.components.aws.team_volumes import TeamVolumes
from gpuyard.components.aws.vault import Vault
from gpuyard.components.tenant import Surroundings
from gpuyard.infra import names
from gpuyard.infra.spec.platform import Platform


class EksTeam:
    """Its storage, roles and volumes, and what its tenant and its members must know of them."""

    surroundings: Surroundings
    outputs: dict[str, Any]

    def __init__(
        self,
        name: str,
        platform: Platform,
        team: str,
        *,
        site: Site,
        vault: Vault,
        network: Network,
        cluster: Cluster,
        karpenter: Karpenter,
        opts: pulumi.ResourceOptions,
    ) -> None:
        spec, settings = platform.teams[team], platform.cluster
        kept_as = settings.former_names.get(team, team)
        storage = TeamStorage(
            f"{name}-{kept_as}",
            site=site,
            vault=vault,
            team=team,
            kept_as=kept_as,
            log_days=settings.log_retention_days,
            opts=opts,
        )
        self.access = TeamAccess(
            f"{name}-{team}",
            site=site,
            cluster_name=cluster.name,
            team=team,
            storage=storage,
            # So that whoever tries out a stack can act as its teams.
            members=spec.members or [cluster.creator],
            grants=spec.grants,
            opts=opts,
        )
        file_system = None
        if spec.file_system:
            file_system = TeamFileSystem(
                f"{name}-{kept_as}",
                site=site,
                vault=vault,
                storage=storage,
                node_role=karpenter.node_role,
                subnets={zone: ids[0] for zone, ids in network.subnets.items()},
                security_group_id=cluster.security_group_id,
                opts=opts,
            ).volume_handle
        self.volumes = TeamVolumes(
            f"{name}-{team}",
            site=site,
            team=team,
            bucket=storage.bucket,
            file_system=file_system,
            restored=settings.restored_volumes.get(team),
            opts=pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=[storage])),
        )

        role, space = self.access.member_role.plain_arn, names.namespace(team)
        repositories = {storage.repository, *(g.repository for g in spec.grants if g.repository)}
        # Pods write their last checkpoint while the namespace is being deleted.
        outlive_pods = self.access.association, *self.volumes.volumes.values()
        self.surroundings = Surroundings(
            annotations={
                **guards(site),
                names.REPOSITORIES_ANNOTATION: ",".join(sorted(repositories)),
                names.LOG_GROUP_ANNOTATION: storage.log_group,
                names.ROLE_ANNOTATION: after(role, *outlive_pods),
                names.REGION_ANNOTATION: site.region,
            },
            private_ranges=network.ranges,
        )
        self.outputs = {
            "namespace": space,
            "group": names.group(team),
            "kubeconfig": cluster.kubeconfig_as(role, space),
            "role": role,
            "bucket": storage.bucket,
            "repository": storage.repository_url,
            "log_group": storage.log_group,
        }


def guards(site: Site) -> dict[str, str]:
    """The annotations that every team needs, even one that another stack adds."""
    return {
        names.REGISTRY_ANNOTATION: f"{site.account}.dkr",
        names.STORAGE_CLASSES_ANNOTATION: ",".join(CLASSES),
    }
