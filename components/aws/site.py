"""Where a platform is deployed, and the names and ARNs that follow from that."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import pulumi
import pulumi_aws as aws

from gpuyard.infra import names

CLUSTER_TAG = f"{names.DOMAIN}/cluster"


@dataclass(frozen=True)
class Site:
    """Plain strings, so that a first preview can show every name and IAM document."""

    cluster: str
    account: str
    region: str
    partition: str
    dns_suffix: str
    tags: Mapping[str, str]

    @classmethod
    def look_up(
        cls,
        cluster: str,
        *,
        tags: Mapping[str, str] | None = None,
        parent: pulumi.Resource | None = None,
    ) -> Self:
        """The site of the AWS provider that `parent` has, or of the default one."""
        opts = pulumi.InvokeOptions(parent=parent)
        partition = aws.get_partition(opts=opts)
        return cls(
            cluster=cluster,
            account=aws.get_caller_identity(opts=opts).account_id,
            region=aws.get_region(opts=opts).region,
            partition=partition.partition,
            dns_suffix=partition.dns_suffix,
            tags={**(tags or {}), CLUSTER_TAG: cluster},
        )

    def name(self, *parts: str) -> str:
        """At most 63 characters, and unique across accounts and regions, as a bucket's must be.

        The digest also tells cluster "a-b" with team "c" from cluster "a" with team "b-c".
        """
        everything = " ".join((self.account, self.region, self.cluster, *parts))
        return f"{'-'.join((self.cluster, *parts))[:50]}-{digest(everything, 12)}"

    def named_tags(self, *parts: str) -> dict[str, str]:
        """With the tag that the EC2 console shows as a name."""
        return {**self.tags, "Name": "-".join((self.cluster, *parts))}

    def arn(self, service: str, resource: str, *, account: str | None = None) -> str:
        region = "" if service in ("iam", "s3") else self.region
        if account is None:
            account = "" if service == "s3" else self.account
        return f"arn:{self.partition}:{service}:{region}:{account}:{resource}"

    @property
    def cluster_arn(self) -> str:
        return self.arn("eks", f"cluster/{self.cluster}")


def digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
