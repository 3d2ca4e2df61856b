"""Which IAM principals the cluster admits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws.site import Site
from gpuyard.infra.spec.principal import identity, is_session


class Access(pulumi.ComponentResource):
    """One access entry for each principal, however often it is listed.

    `members` is by Kubernetes group. The creator gets none here: EKS made it one, as an
    administrator. Nor does a session, which EKS cannot tell from its role.
    """

    admins: list[pulumi.Resource]
    """What an administrator needs until the last Kubernetes object is deleted."""

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        cluster_name: pulumi.Input[str],
        creator: str,
        admins: Sequence[str] = (),
        members: Mapping[str, Sequence[str]] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Access", name, None, opts)
        arns = {identity(arn): arn for arn in admins}
        administers = set(arns)
        groups = defaultdict[str, set[str]](set)
        for group, listed in sorted((members or {}).items()):
            for arn in (arn for arn in listed if not is_session(arn)):
                arns.setdefault(identity(arn), arn)
                groups[identity(arn)].add(group)
        arns.pop(identity(creator), None)

        self.admins = []
        for key, arn in arns.items():
            # A URN cannot hold "::".
            child = f"{name}-{key.rpartition('::')[2]}"
            entry = aws.eks.AccessEntry(
                child,
                cluster_name=cluster_name,
                principal_arn=arn,
                kubernetes_groups=sorted(groups[key]),
                tags=site.tags,
                opts=pulumi.ResourceOptions(parent=self, delete_before_replace=True),
            )
            if key in administers:
                policy = "cluster-access-policy/AmazonEKSClusterAdminPolicy"
                association = aws.eks.AccessPolicyAssociation(
                    child,
                    cluster_name=cluster_name,
                    principal_arn=entry.principal_arn,
                    policy_arn=f"arn:{site.partition}:eks::aws:{policy}",
                    access_scope={"type": "cluster"},
                    opts=pulumi.ResourceOptions(parent=self),
                )
                self.admins.append(association)
        self.register_outputs({})
