"""Schedules, KEDA, Argo CD and Grafana bring no way around the other rules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from gpuyard.policy import kinds
from gpuyard.policy.readers.iam import ANY_RESOURCE, documents, grants
from gpuyard.policy.readers.nodes import is_gpu_resource
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.rule import Faults, resource_rule, stack_rule
from gpuyard.policy.stack import (
    Stack,
    chart_of,
    grouped,
    made_from,
    named,
    pointed_at,
    pointing_at,
    values_of,
)
from gpuyard.policy.unknown import given

SCALED_JOB = "keda.sh/ScaledJob"
SCALERS = (SCALED_JOB, "keda.sh/ScaledObject")
PROJECT = "argoproj.io/AppProject"
WEAK_PASSWORDS = ("admin", "changeme", "grafana", "password", "prom-operator", "strongpassword")
# From this version, kube-prometheus-stack makes up a password, and no longer uses prom-operator.
RANDOM_PASSWORD_SINCE = 79


def _wants_gpus(job: Any) -> bool:
    return any(
        is_gpu_resource(resource)
        for kind in ("containers", "initContainers")
        for container in at(job, f"template.spec.{kind}", [])
        for side in ("limits", "requests")
        for resource in at(container, f"resources.{side}", {})
    )


@resource_rule("batch/CronJob")
def gpu_cronjob_no_overlap(cron_job: Resource) -> Faults:
    """A CronJob that asks for GPUs does not start a run while another is unfinished."""
    policy = cron_job.get("spec.concurrencyPolicy", "Allow")
    if _wants_gpus(cron_job.get("spec.jobTemplate.spec")) and policy == "Allow":
        yield "slow runs pile up, each holding GPUs; set spec.concurrencyPolicy to Forbid"


@resource_rule("batch/CronJob", SCALED_JOB)
def gpu_job_has_deadline(resource: Resource) -> Faults:
    """GPU jobs that start unattended, from a CronJob or a ScaledJob, have a deadline."""
    path = "spec.jobTemplate.spec" if resource.kind == "CronJob" else "spec.jobTargetRef"
    job = resource.get(path)
    if _wants_gpus(job) and not given(job.get("activeDeadlineSeconds")):
        yield f"a hung run holds its GPUs forever; set {path}.activeDeadlineSeconds"


@stack_rule(*SCALERS)
def worker_queue_has_dead_letters(scaler: Resource, stack: Stack) -> Faults:
    """An SQS queue that starts work has a dead-letter queue."""
    queues = made_from(stack, scaler, "spec", kinds.QUEUE) or [
        queue
        for trigger in scaler.get("spec.triggers", [])
        if trigger["type"] == "aws-sqs-queue"
        for name in [at(trigger, "metadata.queueURL", "").rpartition("/")[2]]
        for queue in grouped(stack, kinds.QUEUE, "name").get(name, [])
    ]
    for queue in queues:
        apart = pointing_at(stack, queue, "url", "aws:sqs/redrivePolicy:RedrivePolicy", "queueUrl")
        if not given(queue.get("redrivePolicy")) and not apart:
            yield f"one bad message in {queue.name} starts jobs for days; give it a redrivePolicy"


@resource_rule(*SCALERS, "keda.sh/TriggerAuthentication", "keda.sh/ClusterTriggerAuthentication")
def keda_triggers_confined(resource: Resource) -> Faults:
    """No trigger sends KEDA's signed requests to another endpoint, or has it assume a role."""
    for trigger in resource.get("spec.triggers", []):
        if given(at(trigger, "metadata.awsEndpoint")):
            yield "awsEndpoint receives requests signed with KEDA's identity; remove it"
    targets = [target["parameter"] for target in resource.get("spec.secretTargetRef", [])]
    if given(resource.get("spec.podIdentity.roleArn")) or "awsRoleArn" in targets:
        yield "has KEDA assume a role; remove the role's ARN, and let KEDA only count messages"


def _policies_of(stack: Stack, role: Resource) -> Iterator[Resource]:
    yield role
    yield from pointing_at(stack, role, "name", "aws:iam/rolePolicy:RolePolicy", "role")
    attachment = "aws:iam/rolePolicyAttachment:RolePolicyAttachment"
    for attached in pointing_at(stack, role, "name", attachment, "role"):
        yield from made_from(stack, attached, "policyArn", "aws:iam/policy:Policy")


@stack_rule(*kinds.CHARTS)
def keda_role_confined(release: Resource, stack: Stack) -> Faults:
    """KEDA's IAM role assumes no other, and only counts the messages of named queues."""
    if chart_of(release) != "keda":
        return
    account = at(values_of(release), "serviceAccount.operator.name", "keda-operator")
    association = "aws:eks/podIdentityAssociation:PodIdentityAssociation"
    roles = made_from(stack, release, "values", kinds.ROLE)  # With IRSA, the values name it.
    for identity in grouped(stack, association, "serviceAccount").get(account, []):
        roles += pointed_at(stack, identity, "roleArn", kinds.ROLE, "arn")
    for policy in (policy for role in roles for policy in _policies_of(stack, role)):
        for grant in (grant for document in documents(policy) for grant in grants(document)):
            for action in ("sts:AssumeRole", "sqs:ReceiveMessage", "sqs:SendMessage"):
                if grant.allows(action):
                    yield f"{policy.name} lets KEDA {action}; allow only sqs:GetQueueAttributes"
            everywhere = grant["NotResource"] or any(map(ANY_RESOURCE.fullmatch, grant["Resource"]))
            if grant.allows("sqs:GetQueueAttributes") and everywhere:
                yield f"{policy.name} lets KEDA watch every queue; name the workers' queues"


@resource_rule(PROJECT)
def argocd_project_confined(project: Resource) -> Faults:
    """An Argo CD project delivers from named repositories to one namespace, and nothing
    cluster-wide."""
    if any("*" in repository for repository in project.get("spec.sourceRepos", [])):
        yield "delivers from any repository that matches; list them in spec.sourceRepos"
    spaces = {at(it, "namespace", "*") for it in project.get("spec.destinations", [])}
    if len(spaces) > 1 or any(re.search(r"[*?!]", space) for space in spaces):
        yield "delivers to several namespaces; name one in spec.destinations"
    elif project.get("metadata.namespace") in spaces:
        yield "delivers to Argo CD's own namespace, which amounts to admin; choose another"
    if project.get("spec.clusterResourceWhitelist"):
        yield "delivers cluster-wide objects; empty spec.clusterResourceWhitelist"
    allowed = project.get("spec.namespaceResourceWhitelist", [])
    any_kind = not allowed or any(it["kind"] == "*" for it in allowed)
    if spaces and any_kind and not project.get("spec.destinationServiceAccounts"):
        yield (
            "can rewrite the namespace's roles and policies; list kinds in "
            "spec.namespaceResourceWhitelist, or set spec.destinationServiceAccounts"
        )


@stack_rule("argoproj.io/Application")
def argocd_application_has_project(application: Resource, stack: Stack) -> Faults:
    """No Argo CD application is in the `default` project as installed, which allows everything."""
    project = application.get("spec.project") or "default"
    if project == "default" and project not in named(stack, PROJECT):
        yield "can deliver anything anywhere; set spec.project to a confined AppProject"


@resource_rule(*kinds.CHARTS)
def grafana_no_default_password(release: Resource) -> Faults:
    """Grafana's administrator has no well-known password."""
    if (chart := chart_of(release)) not in ("grafana", "kube-prometheus-stack"):
        return
    values = values_of(release) if chart == "grafana" else at(values_of(release), "grafana", {})
    if not at(values, "enabled", True) or given(at(values, "admin.existingSecret")):
        return
    password = values.get("adminPassword")
    if not password and chart != "grafana":
        major = re.search(r"\d+", str(release.get("version", "")))
        password = "prom-operator" if major and int(major[0]) < RANDOM_PASSWORD_SINCE else None
    if str(password).lower() in WEAK_PASSWORDS:
        yield "Grafana's admin password is a well-known one; set admin.existingSecret"
