"""A team's bucket, key, images and logs."""

from __future__ import annotations

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws import iam
from gpuyard.components.aws.ordering import after
from gpuyard.components.aws.pod_logs import log_group
from gpuyard.components.aws.site import Site
from gpuyard.components.aws.vault import OWNER_TAG, Vault
from gpuyard.infra import names


def not_owned_by(owner: str, tag: str) -> dict[str, dict[str, str]]:
    """The condition that a `PrincipalTag` or `ResourceTag` names another team."""
    key = f"aws:{tag}/{OWNER_TAG}"
    return {"Null": {key: "false"}, "StringNotEquals": {key: owner}}


class TeamStorage(pulumi.ComponentResource):
    """None of it is ever deleted. `kept_as` is the team's first name, if it was renamed."""

    kept_as: str
    bucket: str
    repository: str
    repository_url: str
    log_group: str
    key_arn: pulumi.Output[str]
    owner: dict[str, str]
    """The tag that marks what is this team's."""

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        vault: Vault,
        team: str,
        kept_as: str | None = None,
        log_days: int = 90,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:TeamStorage", name, None, opts)
        self.kept_as = kept_as = kept_as or team
        self.bucket = site.name(kept_as)
        self.repository = f"{site.cluster}/{kept_as}"
        registry = f"{site.account}.dkr.ecr.{site.region}.{site.dns_suffix}"
        self.repository_url = f"{registry}/{self.repository}"
        self.log_group = log_group(site, names.namespace(team))
        self.owner = {OWNER_TAG: self.bucket}

        self.key_arn = vault.keep(
            f"team {kept_as} key",
            aws.kms.Key,
            name,
            parent=self,
            tags=self.owner,
            description=f"Data of the team {kept_as} in the cluster {site.cluster}",
            enable_key_rotation=True,
        ).arn
        bucket = vault.keep(
            f"team {kept_as} bucket",
            aws.s3.Bucket,
            name,
            parent=self,
            tags=self.owner,
            bucket=self.bucket,
        )
        self._guard(name, site, after(self.bucket, bucket))
        vault.keep(
            f"team {kept_as} images",
            aws.ecr.Repository,
            name,
            parent=self,
            tags=self.owner,
            name=self.repository,
            encryption_configurations=[{"encryption_type": "KMS", "kms_key": self.key_arn}],
            image_scanning_configuration={"scan_on_push": True},
        )
        vault.log_group(
            f"team {team} logs",
            f"{name}.{team}",
            self.log_group,
            days=log_days,
            parent=self,
            tags=self.owner,
        )
        self.register_outputs({"bucket": self.bucket, "repository": self.repository_url})

    def _guard(self, name: str, site: Site, bucket: pulumi.Output[str]) -> None:
        # Deleting these would strip a retained bucket of its protection.
        kept = pulumi.ResourceOptions(parent=self, retain_on_delete=True)
        aws.s3.BucketServerSideEncryptionConfiguration(
            name,
            bucket=bucket,
            rules=[
                {
                    "apply_server_side_encryption_by_default": {
                        "sse_algorithm": "aws:kms",
                        "kms_master_key_id": self.key_arn,
                    },
                    "bucket_key_enabled": True,
                }
            ],
            opts=kept,
        )
        aws.s3.BucketPublicAccessBlock(
            name,
            bucket=bucket,
            block_public_acls=True,
            block_public_policy=True,
            ignore_public_acls=True,
            restrict_public_buckets=True,
            opts=kept,
        )
        everything = site.arn("s3", self.bucket), site.arn("s3", f"{self.bucket}/*")
        statements = [
            iam.deny_plain_text("s3:*", *everything),
            # Holds even for a team that was granted a policy for all of S3.
            iam.deny_anyone("s3:*", *everything, **not_owned_by(self.bucket, "PrincipalTag")),
        ]
        aws.s3.BucketPolicy(name, bucket=bucket, policy=iam.document(statements), opts=kept)
        # An interrupted checkpoint leaves parts that no listing shows, and that are billed.
        aws.s3.BucketLifecycleConfiguration(
            name,
            bucket=bucket,
            rules=[
                {
                    "id": "unfinished-uploads",
                    "status": "Enabled",
                    "filter": {"prefix": ""},
                    "abort_incomplete_multipart_upload": {"days_after_initiation": 7},
                }
            ],
            opts=kept,
        )
