"""IAM documents and roles."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws.ordering import after
from gpuyard.components.aws.site import Site, digest

Statement = dict[str, Any]


def allow(actions: str, *resources: str, **conditions: Any) -> Statement:
    """Actions are separated by spaces. Conditions are keyed by their operator."""
    statement: Statement = {"Effect": "Allow", "Action": actions.split()}
    if resources:
        statement["Resource"] = list(resources)
    return statement | ({"Condition": conditions} if conditions else {})


def deny(actions: str, *resources: str, **conditions: Any) -> Statement:
    return allow(actions, *resources, **conditions) | {"Effect": "Deny"}


def deny_anyone(actions: str, *resources: str, **conditions: Any) -> Statement:
    """For a resource's own policy."""
    return deny(actions, *resources, **conditions) | {"Principal": "*"}


def deny_plain_text(actions: str, *resources: str) -> Statement:
    return deny_anyone(actions, *resources, Bool={"aws:SecureTransport": "false"})


def document(statements: Sequence[Statement]) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def trust_service(service: str, **conditions: Any) -> Statement:
    return allow("sts:AssumeRole", **conditions) | {"Principal": {"Service": service}}


def trust_pods(site: Site, namespace: str, service_account: str) -> Statement:
    """Without the conditions, any association in the account could use the role."""
    subject = {
        "aws:RequestTag/eks-cluster-arn": site.cluster_arn,
        "aws:RequestTag/kubernetes-namespace": namespace,
        "aws:RequestTag/kubernetes-service-account": service_account,
    }
    statement = allow("sts:AssumeRole sts:TagSession", StringEquals=subject)
    return statement | {"Principal": {"Service": "pods.eks.amazonaws.com"}}


def aws_policy(site: Site, name: str) -> str:
    return site.arn("iam", f"policy/{name}", account="aws")


@dataclass(frozen=True)
class Role:
    """`name` and `arn` wait for the role's policies, which thus outlive whatever uses it."""

    name: pulumi.Output[str]
    arn: pulumi.Output[str]
    plain_arn: str
    """For documents. It waits for nothing."""


def role(
    parent: pulumi.Resource,
    name: str,
    site: Site,
    *purpose: str,
    trust: Statement,
    statements: Sequence[Statement] = (),
    policies: Sequence[str] = (),
    tags: dict[str, str] | None = None,
) -> Role:
    """A role named for its purpose, with one inline policy and any managed ones."""
    child, called = pulumi.ResourceOptions(parent=parent), site.name(*purpose)
    created = aws.iam.Role(
        name,
        name=called,
        assume_role_policy=document([trust]),
        tags={**site.tags, **(tags or {})},
        opts=child,
    )
    owner = after(called, created)
    parts: list[pulumi.Resource] = [
        aws.iam.RolePolicyAttachment(
            f"{name}.{digest(arn, 8)}", role=owner, policy_arn=arn, opts=child
        )
        for arn in sorted(set(policies))
    ]
    if statements:
        text = document(statements)
        parts.append(aws.iam.RolePolicy(name, name="main", role=owner, policy=text, opts=child))
    arn = site.arn("iam", f"role/{called}")
    return Role(after(called, created, *parts), after(arn, created, *parts), arn)


def node_role(parent: pulumi.Resource, name: str, site: Site, purpose: str) -> Role:
    policies = (
        "AmazonEC2ContainerRegistryPullOnly",
        "AmazonEKSWorkerNodePolicy",
        "AmazonEKS_CNI_Policy",
    )
    return role(
        parent,
        name,
        site,
        purpose,
        trust=trust_service(f"ec2.{site.dns_suffix}"),
        policies=[aws_policy(site, policy) for policy in policies],
    )


def pod_role(
    parent: pulumi.Resource,
    name: str,
    site: Site,
    *purpose: str,
    cluster_name: pulumi.Input[str],
    namespace: str,
    service_account: str,
    **rights: Any,
) -> tuple[Role, pulumi.Resource]:
    """A role, and the association that gives it to pods. Only pods made after that get it."""
    trust = trust_pods(site, namespace, service_account)
    created = role(parent, name, site, *purpose, trust=trust, **rights)
    return created, aws.eks.PodIdentityAssociation(
        name,
        cluster_name=cluster_name,
        namespace=namespace,
        service_account=service_account,
        role_arn=created.arn,
        tags=site.tags,
        opts=pulumi.ResourceOptions(parent=parent),
    )
