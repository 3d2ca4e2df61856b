"""What no update or destroy deletes, and how a later update takes it back."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws.ordering import after
from gpuyard.components.aws.site import CLUSTER_TAG, Site
from gpuyard.infra import names
from gpuyard.infra.model import SpecError

RETAINED_TAG = f"{names.DOMAIN}/retained"
# On a team's data and on its roles: the name of its bucket.
OWNER_TAG = f"{names.DOMAIN}/owner"

R = TypeVar("R", bound=pulumi.CustomResource)


class Vault:
    """Retained resources carry a label in a tag. One that is found by it is imported, not made.

    Importing what the stack already has changes nothing, so every update does the same.
    """

    def __init__(self, site: Site, parent: pulumi.Resource | None = None) -> None:
        self.site = site
        self._found = _find(site, pulumi.InvokeOptions(parent=parent))
        self._kept: dict[str, pulumi.Output[str]] = {}
        # Guessing between two keys would leave a bucket unreadable.
        if twins := {label: arns for label, arns in self._found.items() if len(arns) > 1}:
            raise SpecError(
                f'cluster.name: {" and ".join(sorted(arns))} are each kept as "{label}"; '
                f"remove the tag {RETAINED_TAG} from the one that is not in use"
                for label, arns in twins.items()
            )

    def keep(
        self,
        label: str,
        kind: Callable[..., R],
        resource_name: str,
        *,
        parent: pulumi.Resource,
        tags: Mapping[str, str] | None = None,
        **arguments: Any,
    ) -> R:
        """Register a bucket, key, repository, file system or log group."""
        found = self._found.get(label)
        resource = kind(
            resource_name,
            tags={**self.site.tags, **(tags or {}), RETAINED_TAG: label},
            opts=pulumi.ResourceOptions(
                parent=parent, retain_on_delete=True, import_=_id(found[0]) if found else None
            ),
            **arguments,
        )
        self._kept[label] = resource.id
        return resource

    def log_group(
        self,
        label: str,
        name: str,
        group: str,
        *,
        days: int,
        parent: pulumi.Resource,
        tags: Mapping[str, str] | None = None,
    ) -> pulumi.Output[str]:
        """Returns the group's name."""
        kind = aws.cloudwatch.LogGroup
        created = self.keep(
            label, kind, name, parent=parent, tags=tags, name=group, retention_in_days=days
        )
        return after(group, created)

    def lines(self) -> list[pulumi.Output[str]]:
        """What a destroy would leave, including what earlier teams have left."""
        ids = {label: _id(arns[0]) for label, arns in self._found.items()} | self._kept
        return [pulumi.Output.concat(label, ": ", ids[label]) for label in sorted(ids)]


def _find(site: Site, opts: pulumi.InvokeOptions) -> dict[str, list[str]]:
    """The ARNs that carry each label."""
    answer = aws.resourcegroupstaggingapi.get_resources(
        tag_filters=[{"key": CLUSTER_TAG, "values": [site.cluster]}, {"key": RETAINED_TAG}],
        opts=opts,
    )
    tags = {it.resource_arn: it.tags for it in answer.resource_tag_mapping_lists or []}
    copies = Counter(own[RETAINED_TAG] for own in tags.values())
    found: dict[str, list[str]] = {}
    for arn, own in tags.items():
        # A deleted key is listed for weeks more. Asking costs a call, so a bucket vouches for
        # its only key; and were that one deleted, a new key would not help.
        doubtful = arn.split(":")[2] == "kms" and (
            copies[own[RETAINED_TAG]] > 1 or site.arn("s3", own.get(OWNER_TAG, "")) not in tags
        )
        if not (doubtful and aws.kms.get_key(key_id=arn, opts=opts).key_state == "PendingDeletion"):
            found.setdefault(own[RETAINED_TAG], []).append(arn)
    return found


def _id(arn: str) -> str:
    """The provider's ID for each kind is its ARN's last part, without the kind."""
    return re.sub(r"^(key/|repository/|file-system/|log-group:)|:\*$", "", arn.split(":", 5)[5])
