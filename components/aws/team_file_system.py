"""A team's EFS file system."""

from __future__ import annotations

from collections.abc import Mapping

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws import iam
from gpuyard.components.aws.site import Site
from gpuyard.components.aws.team_storage import TeamStorage
from gpuyard.components.aws.vault import Vault

CLIENT = " ".join(f"elasticfilesystem:Client{what}" for what in ("Mount", "RootAccess", "Write"))


class TeamFileSystem(pulumi.ComponentResource):
    """Only nodes may mount it, with their own role, so a pod reaches it through its claim alone.

    `subnets` has one subnet for each zone. `security_group_id` must admit the nodes.
    """

    volume_handle: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        vault: Vault,
        storage: TeamStorage,
        node_role: iam.Role,
        subnets: Mapping[str, pulumi.Input[str]],
        security_group_id: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:TeamFileSystem", name, None, opts)
        files = vault.keep(
            f"team {storage.kept_as} file system",
            aws.efs.FileSystem,
            name,
            parent=self,
            tags=storage.owner | {"Name": storage.bucket},
            creation_token=storage.bucket,
            encrypted=True,
            kms_key_id=storage.key_arn,
            throughput_mode="elastic",
        )
        # Without a policy, EFS serves any client that can reach it.
        policy = aws.efs.FileSystemPolicy(
            name,
            file_system_id=files.id,
            policy=pulumi.Output.all(files.arn, node_role.arn).apply(lambda arns: only(*arns)),
            opts=pulumi.ResourceOptions(parent=self, retain_on_delete=True),
        )
        targets = [
            aws.efs.MountTarget(
                f"{name}.{zone}",
                file_system_id=files.id,
                subnet_id=subnet_id,
                security_groups=[security_group_id],
                opts=pulumi.ResourceOptions(
                    parent=self, depends_on=[policy], delete_before_replace=True
                ),
            )
            for zone, subnet_id in subnets.items()
        ]
        # Every user acts as the owner of the files, so images that do not run as root can write.
        point = aws.efs.AccessPoint(
            name,
            file_system_id=files.id,
            posix_user={"uid": 0, "gid": 0},
            tags=site.tags,
            opts=pulumi.ResourceOptions(parent=self, depends_on=targets),
        )
        self.volume_handle = pulumi.Output.concat(files.id, "::", point.id)
        self.register_outputs({"volume_handle": self.volume_handle})


def only(file_system: str, role: str) -> str:
    return iam.document(
        [
            iam.allow(CLIENT, file_system) | {"Principal": {"AWS": role}},
            iam.deny_plain_text(CLIENT, file_system),
        ]
    )
