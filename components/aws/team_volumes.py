"""Storage that exists already, as claims in a team's namespace."""

from __future__ import annotations

from collections.abc import Mapping

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws.site import Site
from gpuyard.components.aws.storage_drivers import DEFAULT_CLASS, EBS_DRIVER
from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.infra import names

# Kubernetes needs a size, which neither S3 nor EFS has.
SHARED = {"accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Pi"}, "storageClassName": ""}


class TeamVolumes(pulumi.ComponentResource):
    """Volumes that only this team's claims can bind. `restored` is EBS volume IDs, by claim.

    A volume cannot be deleted while it is claimed, so make the namespace depend on `volumes`,
    and then call `claim`.
    """

    volumes: dict[str, pulumi.Resource]

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        team: str,
        bucket: str,
        file_system: pulumi.Input[str] | None = None,
        restored: Mapping[str, str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:TeamVolumes", name, None, opts)
        self._prefix, self._space = name, names.namespace(team)
        self._specs = {claim: self._disk(id_) for claim, id_ in (restored or {}).items()}
        self._specs[names.BUCKET_CLAIM] = mountpoint(site, bucket, self._space)
        if file_system is not None:
            self._specs[names.FILE_SYSTEM_CLAIM] = efs(file_system)
        self.volumes = {
            claim: create(self, f"{name}.{claim}", self._volume(claim)) for claim in self._specs
        }
        self.register_outputs({})

    def claim(self, namespace: pulumi.Resource) -> list[pulumi.Resource]:
        """Make the claims. They go with the namespace, since running pods would hold them."""
        return [
            create(
                self,
                f"{self._prefix}.{claim}",
                self._claim(claim),
                depends_on=[namespace, volume],
                deleted_with=namespace,
            )
            for claim, volume in self.volumes.items()
        ]

    def _volume(self, claim: str) -> Manifest:
        spec = self._specs[claim] | {
            "claimRef": {"namespace": self._space, "name": claim},
            "persistentVolumeReclaimPolicy": "Retain",
        }
        return manifest("v1", "PersistentVolume", f"{self._space}.{claim}", spec=spec)

    def _claim(self, claim: str) -> Manifest:
        volume = self._specs[claim]
        spec = {
            "accessModes": volume["accessModes"],
            "resources": {"requests": volume["capacity"]},
            "storageClassName": volume["storageClassName"],
            "volumeName": f"{self._space}.{claim}",
        }
        return manifest("v1", "PersistentVolumeClaim", claim, self._space, spec=spec)

    def _disk(self, volume_id: str) -> Manifest:
        disk = aws.ebs.get_volume(
            filters=[{"name": "volume-id", "values": [volume_id]}],
            opts=pulumi.InvokeOptions(parent=self),
        )
        zone = {"key": names.ZONE_LABEL, "operator": "In", "values": [disk.availability_zone]}
        return {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": f"{int(disk.size)}Gi"},
            "storageClassName": DEFAULT_CLASS,
            "csi": {"driver": EBS_DRIVER, "volumeHandle": volume_id, "fsType": "ext4"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
        }


def mountpoint(site: Site, bucket: str, handle: str) -> Manifest:
    # By default every mount on a node would share the driver's identity.
    attributes = {"bucketName": bucket, "authenticationSource": "pod"}
    any_user = ["allow-other", "dir-mode 777", "file-mode 666"]
    return SHARED | {
        "mountOptions": [f"region {site.region}", "allow-delete", "allow-overwrite", *any_user],
        "csi": {"driver": "s3.csi.aws.com", "volumeHandle": handle, "volumeAttributes": attributes},
    }


def efs(handle: pulumi.Input[str]) -> Manifest:
    """The driver uses TLS by itself. With `iam` it signs in as the node."""
    csi = {"driver": "efs.csi.aws.com", "volumeHandle": handle}
    return SHARED | {"mountOptions": ["iam"], "csi": csi}
