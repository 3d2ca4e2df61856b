"""The CSI drivers, and the storage classes that teams may use."""

from __future__ import annotations

import pulumi

from gpuyard.components.aws import iam
from gpuyard.components.aws.cluster import Cluster
from gpuyard.components.aws.site import Site
from gpuyard.components.objects import Manifest, create, manifest, release
from gpuyard.infra.versions import PINNED, Versions

EBS_DRIVER = "ebs.csi.aws.com"
EBS_ACCOUNT = "ebs-csi-controller-sa"
DEFAULT_CLASS = "gp3"
# Each class, and what becomes of a volume when its claim or its namespace is deleted.
CLASSES = {DEFAULT_CLASS: "Retain", "scratch": "Delete"}


class StorageDrivers(pulumi.ComponentResource):
    """EBS, Mountpoint for S3 and, if asked for, EFS. Only the EBS driver has rights of its own."""

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        cluster: Cluster,
        efs: bool = False,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:StorageDrivers", name, None, opts)
        role = iam.role(
            self,
            name,
            site,
            "ebs",
            trust=iam.trust_pods(site, "kube-system", EBS_ACCOUNT),
            policies=[iam.aws_policy(site, "service-role/AmazonEBSCSIDriverPolicy")],
        )
        identity = {"service_account": EBS_ACCOUNT, "role_arn": role.arn}
        ebs = cluster.addon(
            self, f"{name}-ebs", "aws-ebs-csi-driver", pod_identity_associations=[identity]
        )
        for called, policy in CLASSES.items():
            create(self, f"{name}-{called}", storage_class(site, called, policy), depends_on=[ebs])
        release(
            self,
            name,
            chart="aws-mountpoint-s3-csi-driver",
            repository="https://awslabs.github.io/mountpoint-s3-csi-driver",
            version=versions.mountpoint,
            namespace="kube-system",
            values={"node": {"tolerateAllTaints": True}},
        )
        if efs:
            cluster.addon(self, f"{name}-efs", "aws-efs-csi-driver")
        self.register_outputs({})


def storage_class(site: Site, name: str, reclaim_policy: str) -> Manifest:
    tags = {
        f"tagSpecification_{n}": f"{key}={value}"
        for n, (key, value) in enumerate(sorted(site.tags.items()), start=1)
    }
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    return manifest(
        "storage.k8s.io/v1",
        "StorageClass",
        name,
        annotations=default if name == DEFAULT_CLASS else None,
        provisioner=EBS_DRIVER,
        # With the account's own EBS key, a volume stays readable after the stack is gone.
        parameters={"type": "gp3", "encrypted": "true", **tags},
        reclaimPolicy=reclaim_policy,
        volumeBindingMode="WaitForFirstConsumer",
        allowVolumeExpansion=True,
    )
