"""Checks across the parts of a stack file that only AWS reads."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpuyard.infra import names
from gpuyard.infra.model import suggest
from gpuyard.infra.spec.platform import Platform
from gpuyard.infra.spec.team import Team

EXAMPLE = re.compile(r"\b111122223333\b|^(192\.0\.2|198\.51\.100|203\.0\.113)\.\d+/\d+$")
# IAM's default quotas on a role: 2,048 characters of trust policy, of which ours takes 110 for
# itself, and 10 managed policies. Ten of the longest grants leave add-ons room in the 10,240
# characters of its inline policies.
MAX_MEMBERS_LENGTH = 1930
MAX_POLICIES = 10
MAX_GRANTS = 10
EKS_ADDONS = {
    "aws-ebs-csi-driver",
    "aws-efs-csi-driver",
    "coredns",
    "eks-node-monitoring-agent",
    "eks-pod-identity-agent",
    "kube-proxy",
    "vpc-cni",
}


def problems(platform: Platform) -> Iterator[str]:
    cluster = platform.cluster
    for name, team in platform.teams.items():
        yield from _fits_iam(name, team)
    for key, by_team in (
        ("formerNames", cluster.former_names),
        ("restoredVolumes", cluster.restored_volumes),
    ):
        for name in sorted(by_team.keys() - platform.teams.keys()):
            yield f"cluster.{key}.{name}: no such team; {suggest(name, platform.teams)}"
    yield from _data_has_one_owner(platform)
    for addon in sorted(platform.versions.eks_addons.keys() - EKS_ADDONS):
        yield f"versions.eksAddons.{addon}: no such add-on here; {suggest(addon, EKS_ADDONS)}"
    if not platform.versions.ami.startswith("al2023@"):
        yield "versions.ami: nodes are prepared for AL2023 alone; give al2023@vYYYYMMDD"


def example_values(platform: Platform) -> Iterator[str]:
    """They let anyone preview a stack file, but must not reach a real account."""
    for path, text in _texts(platform.model_dump(mode="json"), ""):
        if example := EXAMPLE.search(text):
            yield f"{path.removeprefix('.')}: {example[0]} is an example; put your own in its place"


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, f"{path}[{index}]")


def _fits_iam(name: str, team: Team) -> Iterator[str]:
    if len(json.dumps(sorted(set(team.members)), separators=(",", ":"))) > MAX_MEMBERS_LENGTH:
        yield (
            f"teams.{name}.members: {len(team.members)} ARNs do not fit in one IAM trust policy; "
            "list a role that these people share"
        )
    policies = [grant.policy for grant in team.grants if grant.policy]
    if len(set(policies)) > MAX_POLICIES or len(team.grants) - len(policies) > MAX_GRANTS:
        yield (
            f"teams.{name}.grants: a role holds {MAX_POLICIES} managed policies and {MAX_GRANTS} "
            "other grants; gather some in one managed policy"
        )


def _data_has_one_owner(platform: Platform) -> Iterator[str]:
    former = platform.cluster.former_names
    owners = {name: name for name in platform.teams if name not in former}
    for name, kept_as in former.items():
        if (owner := owners.setdefault(kept_as, name)) != name:
            yield (
                f'cluster.formerNames.{name}: the data of "{kept_as}" is also that of the team '
                f"{owner}; give it to one of them"
            )
    for name, claims in platform.cluster.restored_volumes.items():
        for claim, volume in claims.items():
            path = f"cluster.restoredVolumes.{name}.{claim}"
            if claim in (names.BUCKET_CLAIM, names.FILE_SYSTEM_CLAIM):
                yield f"{path}: that claim is the team's bucket or file system; choose another name"
            elif (owner := owners.setdefault(volume, path)) != path:
                yield f"{path}: {volume} is also {owner}; give it to one claim"
