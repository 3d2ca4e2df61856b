"""Each role has named rights, and a named holder."""

from __future__ import annotations

import re

from gpuyard.policy import kinds
from gpuyard.policy.readers.iam import ANY_RESOURCE, Grant, documents, grants
from gpuyard.policy.resources import Resource
from gpuyard.policy.rule import Faults, resource_rule


def _iam(*names: str) -> tuple[str, ...]:
    return tuple(f"aws:iam/{name[0].lower()}{name[1:]}:{name}" for name in names)


DOCUMENTS = (kinds.ROLE, *_iam("Policy", "RolePolicy", "UserPolicy", "GroupPolicy"))
ATTACHMENTS = _iam(
    "PolicyAttachment",
    "RolePolicyAttachment",
    "RolePolicyAttachmentsExclusive",
    "UserPolicyAttachment",
    "GroupPolicyAttachment",
)
# A wildcard for a whole service, or for so much of one that no verb is left.
ANY_ACTION = re.compile(r"(.*:)?\w{0,2}\*.*")
# These only list things, or cannot be limited to a resource.
UNSCOPED = re.compile(
    r"[\w-]+:(describe|list).*|pricing:get.*|ecr(-public)?:getauthorizationtoken"
    r"|sts:get(calleridentity|servicebearertoken)|cloudwatch:putmetricdata"
    r"|eks-auth:assumeroleforpodidentity",
    re.IGNORECASE,
)
BROAD_POLICY = re.compile(r":aws:policy/(AdministratorAccess|PowerUserAccess|.*FullAccess\w*)$")
CROWD = re.compile(r"\*|\d{12}|arn:[^:]+:iam::\d{12}:root")


@resource_rule(*DOCUMENTS, *ATTACHMENTS)
def iam_no_wildcards(resource: Resource) -> Faults:
    """No policy allows a whole service, or acts on every resource without a condition."""
    attached = resource.get("managedPolicyArns", resource.get("policyArns", []))
    for arn in (resource.get("policyArn", ""), *attached):
        if broad := BROAD_POLICY.search(str(arn)):
            yield f"{broad[1]} allows far too much; attach a policy that lists what is needed"
    for grant in (grant for document in documents(resource) for grant in grants(document)):
        if grant["NotAction"] or grant["NotResource"]:
            yield "allows all but a few things; use Action and Resource, not their Not forms"
        elif wild := list(filter(ANY_ACTION.fullmatch, grant["Action"])):
            yield f"allows {wild[0]}; list the actions that are needed"
        elif _reaches_everything(grant):
            for action in [it for it in grant["Action"] if not UNSCOPED.fullmatch(it)][:1]:
                yield f"allows {action} on every resource; name their ARNs, or add a condition"


def _reaches_everything(grant: Grant) -> bool:
    conditions = {key for key, _ in grant.conditions()} - {"aws:securetransport"}
    return not conditions and any(map(ANY_RESOURCE.fullmatch, grant["Resource"]))


@resource_rule(kinds.ROLE)
def trust_policy_bound(role: Resource) -> Faults:
    """A role trusts named principals, one OIDC subject, or one Pod Identity service account."""
    for grant in grants(role.get("assumeRolePolicy")):
        if not grant.narrows("aws:PrincipalArn", "aws:userid", "aws:PrincipalTag/*"):
            for principal in filter(CROWD.fullmatch, grant.principals("AWS")):
                yield f"trusts all of {principal}; name a role, or require aws:PrincipalArn"
        for provider in grant.principals("Federated"):
            if ":saml-provider/" not in provider and not grant.pins("*:sub"):
                issuer = provider.rpartition("oidc-provider/")[2]
                yield f"trusts many subjects; require one {issuer}:sub with StringEquals"
        if "pods.eks.amazonaws.com" in grant.principals("Service"):
            tags = [f"aws:RequestTag/kubernetes-{it}" for it in ("namespace", "service-account")]
            if missing := [tag for tag in tags if not grant.pins(tag)]:
                yield f"can be given to any pod; require {' and '.join(missing)} with StringEquals"


@resource_rule(
    kinds.KEY,
    kinds.QUEUE,
    "aws:ecr/repositoryPolicy:RepositoryPolicy",
    "aws:efs/fileSystemPolicy:FileSystemPolicy",
    "aws:kms/keyPolicy:KeyPolicy",
    "aws:sqs/queuePolicy:QueuePolicy",
)
def no_public_resource_policy(resource: Resource) -> Faults:
    """No key, queue, image repository or file system is open to every AWS account."""
    if any(grant.is_public for grant in grants(resource.get("policy"))):
        yield 'its policy allows the principal "*"; name the roles or services that need it'
