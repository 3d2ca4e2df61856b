"""A team's two roles: one for its pods, and one that its members assume."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws import iam
from gpuyard.components.aws.site import Site
from gpuyard.components.aws.team_storage import TeamStorage, not_owned_by
from gpuyard.components.aws.vault import OWNER_TAG
from gpuyard.infra import names
from gpuyard.infra.spec.aws import Grant

PULL = "ecr:BatchCheckLayerAvailability ecr:BatchGetImage ecr:GetDownloadUrlForLayer"
PUSH = """ecr:BatchDeleteImage ecr:CompleteLayerUpload ecr:DescribeImageScanFindings
    ecr:DescribeImages ecr:DescribeRepositories ecr:InitiateLayerUpload ecr:ListImages
    ecr:PutImage ecr:UploadLayerPart"""
WRITE = "s3:AbortMultipartUpload s3:DeleteObject s3:ListMultipartUploadParts s3:PutObject"
READ_LOGS = "logs:DescribeLogStreams logs:FilterLogEvents logs:GetLogEvents logs:StartLiveTail"


class TeamAccess(pulumi.ComponentResource):
    """`members` are the ARNs that may assume the member role, which the cluster admits too.

    That is how one session of a shared role gets in: IAM can tell sessions apart, EKS cannot.
    """

    pod_role: iam.Role
    member_role: iam.Role
    association: pulumi.Resource
    """It must be there before the team's first pod."""

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        cluster_name: pulumi.Input[str],
        team: str,
        storage: TeamStorage,
        members: Sequence[str],
        grants: Sequence[Grant] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        if not members:
            raise ValueError(f"{name}: IAM refuses a role that trusts nobody; give a member")
        super().__init__("gpuyard:index:TeamAccess", name, None, opts)
        both = [*own_data(site, storage), *(s for g in grants for s in granted(site, g))]
        policies = [grant.policy for grant in grants if grant.policy]

        self.pod_role, self.association = iam.pod_role(
            self,
            f"{name}.pod",
            site,
            team,
            "pod",
            cluster_name=cluster_name,
            namespace=names.namespace(team),
            service_account=names.SERVICE_ACCOUNT,
            statements=both,
            policies=policies,
            tags=storage.owner,
        )
        self.member_role = iam.role(
            self,
            f"{name}.member",
            site,
            team,
            "member",
            # With sts:TagSession, a member could put another team's owner tag on a session.
            trust=iam.allow("sts:AssumeRole") | {"Principal": {"AWS": sorted(set(members))}},
            statements=[*both, *for_people(site, storage)],
            policies=policies,
            tags=storage.owner,
        )
        aws.eks.AccessEntry(
            name,
            cluster_name=cluster_name,
            principal_arn=self.member_role.arn,
            kubernetes_groups=[names.group(team)],
            tags=site.tags,
            opts=pulumi.ResourceOptions(parent=self),
        )
        self.register_outputs({"pod_role": self.pod_role.arn, "member_role": self.member_role.arn})


def own_data(site: Site, storage: TeamStorage) -> list[iam.Statement]:
    owner = storage.owner[OWNER_TAG]
    return [
        *granted(site, Grant(bucket=storage.bucket, write=True)),
        # By its tag: the key's ARN is unknown in a preview, and would hide the whole document.
        iam.allow(
            "kms:Decrypt kms:GenerateDataKey",
            site.arn("kms", "key/*"),
            StringEquals={f"aws:ResourceTag/{OWNER_TAG}": owner},
        ),
        iam.allow("ecr:GetAuthorizationToken", "*"),
        iam.allow(PULL, site.arn("ecr", f"repository/{storage.repository}")),
        # A managed policy may cover a whole service, and so other teams' images, keys and logs.
        iam.deny("*", "*", **not_owned_by(owner, "ResourceTag")),
    ]


def for_people(site: Site, storage: TeamStorage) -> list[iam.Statement]:
    logs = site.arn("logs", f"log-group:{storage.log_group}")
    return [
        iam.allow(PUSH, site.arn("ecr", f"repository/{storage.repository}")),
        iam.allow(READ_LOGS, logs, f"{logs}:*"),
        iam.allow("eks:DescribeCluster", site.cluster_arn),
    ]


def granted(site: Site, grant: Grant) -> Iterator[iam.Statement]:
    if grant.bucket:
        bucket, _, folder = grant.bucket.partition("/")
        within = {"StringLike": {"s3:prefix": f"{folder}/*"}} if folder else {}
        yield iam.allow("s3:ListBucket", site.arn("s3", bucket), **within)
        actions = f"s3:GetObject {WRITE}" if grant.write else "s3:GetObject"
        yield iam.allow(actions, site.arn("s3", f"{grant.bucket}/*"))
    if grant.key:
        yield iam.allow(f"kms:Decrypt {'kms:GenerateDataKey' * grant.write}", grant.key)
    if grant.repository:
        yield iam.allow(PULL, site.arn("ecr", f"repository/{grant.repository}"))
