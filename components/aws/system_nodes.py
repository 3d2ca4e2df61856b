"""The nodes that run the controllers."""

from __future__ import annotations

from collections.abc import Sequence

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws import iam
from gpuyard.components.aws.site import Site
from gpuyard.infra.catalogue import InstanceType
from gpuyard.infra.spec.aws import SYSTEM_DISK_GIB

AMI_TYPES = {"amd64": "AL2023_x86_64_STANDARD", "arm64": "AL2023_ARM_64_STANDARD"}


class SystemNodes(pulumi.ComponentResource):
    """A managed node group of fixed size. It has no team label, so no team's pod lands there."""

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        cluster_name: pulumi.Input[str],
        kubernetes: str,
        subnet_ids: Sequence[pulumi.Input[str]],
        node: InstanceType,
        count: int,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:SystemNodes", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        # Only a template of our own can encrypt the disk and keep pods from instance metadata.
        template = aws.ec2.LaunchTemplate(
            name,
            name=site.name("system"),
            block_device_mappings=[
                {
                    "device_name": "/dev/xvda",
                    "ebs": {
                        "volume_size": SYSTEM_DISK_GIB,
                        "volume_type": "gp3",
                        "encrypted": "true",
                        "delete_on_termination": "true",
                    },
                }
            ],
            metadata_options={
                "http_endpoint": "enabled",
                "http_tokens": "required",
                "http_put_response_hop_limit": 1,
            },
            tag_specifications=[
                {"resource_type": kind, "tags": site.named_tags("system")}
                for kind in ("instance", "volume")
            ],
            tags=site.tags,
            opts=child,
        )
        # With a prefix for a name, a replacement is running before the old group drains.
        aws.eks.NodeGroup(
            name,
            node_group_name_prefix="system-",
            cluster_name=cluster_name,
            version=kubernetes,
            node_role_arn=iam.node_role(self, name, site, "system").arn,
            subnet_ids=subnet_ids,
            ami_type=AMI_TYPES[node.arch],
            instance_types=[node.name],
            launch_template={"id": template.id, "version": template.latest_version.apply(str)},
            scaling_config={"min_size": count, "desired_size": count, "max_size": count},
            node_repair_config={"enabled": True},
            tags=site.tags,
            opts=child,
        )
        self.register_outputs({})
