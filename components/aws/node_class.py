"""A pool, as EC2 sees it."""

from __future__ import annotations

from collections.abc import Sequence

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws.ordering import after
from gpuyard.components.aws.site import Site
from gpuyard.components.aws.user_data import user_data
from gpuyard.components.objects import Manifest, create, manifest, present
from gpuyard.infra.spec.pool import Pool
from gpuyard.infra.versions import PINNED, Versions

GROUP, KIND = "karpenter.k8s.aws", "EC2NodeClass"


class NodeClass(pulumi.ComponentResource):
    """An EC2NodeClass; for an EFA pool, also its security group and placement group."""

    ref: dict[str, str]
    """A NodePool's `nodeClassRef`."""
    resource: pulumi.Resource
    """Its deletion waits until the pool's instances have ended."""

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        pool_name: str,
        pool: Pool,
        instance_profile: pulumi.Input[str],
        vpc_id: pulumi.Input[str],
        subnet_ids: Sequence[pulumi.Input[str]],
        security_group_id: pulumi.Input[str],
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:NodeClass", name, None, opts)
        groups, placement, rules = [security_group_id], None, list[pulumi.Resource]()
        if pool.efa:
            group, rules = self._efa_group(name, site, pool_name, vpc_id)
            groups.append(group.id)
        # A reservation brings its own placement, and EC2 cannot move it into our group.
        if pool.efa and not pool.capacity_reservations:
            placement = {"name": self._placement_group(name, site, pool_name, str(pool.zone))}

        reservations = [{"id": id_} for id_ in sorted(set(pool.capacity_reservations))]
        spec = {
            "amiSelectorTerms": [{"alias": versions.ami}],
            "instanceProfile": instance_profile,
            "subnetSelectorTerms": [{"id": id_} for id_ in subnet_ids],
            "securityGroupSelectorTerms": [{"id": id_} for id_ in groups],
            "capacityReservationSelectorTerms": reservations or None,
            "placementGroupSelector": placement,
            "associatePublicIPAddress": False,
            "metadataOptions": {
                "httpEndpoint": "enabled",
                "httpTokens": "required",
                "httpPutResponseHopLimit": 1,
            },
            "userData": user_data(pool),
            "tags": site.tags,
            **disks(pool),
        }
        self.ref = {"group": GROUP, "kind": KIND, "name": pool_name}
        self.resource = create(
            self,
            name,
            manifest(f"{GROUP}/v1", KIND, pool_name, spec=present(spec)),
            depends_on=rules,
            # Pods get 15 minutes to stop, and the largest instances take as long to end.
            custom_timeouts=pulumi.CustomTimeouts(delete="45m"),
        )
        self.register_outputs({})

    def _efa_group(
        self, name: str, site: Site, pool_name: str, vpc_id: pulumi.Input[str]
    ) -> tuple[aws.ec2.SecurityGroup, list[pulumi.Resource]]:
        """EFA traffic has no address, so only rules that name the group itself let it pass."""
        child = pulumi.ResourceOptions(parent=self)
        group = aws.ec2.SecurityGroup(
            name,
            name=site.name(pool_name, "efa"),
            description="EFA traffic within one pool",
            vpc_id=vpc_id,
            tags=site.tags,
            opts=child,
        )
        return group, [
            rule(
                name,
                security_group_id=group.id,
                referenced_security_group_id=group.id,
                ip_protocol="-1",
                tags=site.tags,
                opts=child,
            )
            for rule in (aws.vpc.SecurityGroupIngressRule, aws.vpc.SecurityGroupEgressRule)
        ]

    def _placement_group(
        self, name: str, site: Site, pool_name: str, zone: str
    ) -> pulumi.Output[str]:
        called = site.name(pool_name, zone)
        group = aws.ec2.PlacementGroup(
            name,
            name=called,
            strategy="cluster",
            tags=site.tags,
            opts=pulumi.ResourceOptions(parent=self),
        )
        return after(called, group)


def disks(pool: Pool) -> Manifest:
    """Images go on local NVMe on the types that have it, and otherwise on the root volume."""
    local = [node.nvme_gb > 0 for node in pool.instance_types]
    ebs = {
        "volumeSize": f"{pool.disk_gib}Gi",
        "volumeType": "gp3",
        "encrypted": True,
        "deleteOnTermination": True,
        # What parallel image pulls need, in MiB/s. gp3's own 125 takes minutes for 20 GB.
        "throughput": None if all(local) else 600,
    }
    return {
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": present(ebs)}],
        "instanceStorePolicy": "RAID0" if any(local) else None,
    }
