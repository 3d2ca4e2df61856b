"""Jobs that messages start: SQS queues, and KEDA to watch them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from gpuyard.components import objects
from gpuyard.components.addons.site import Site
from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.infra import jobs
from gpuyard.infra.model import seconds
from gpuyard.infra.spec.addons import QUEUE_VARIABLE, Worker
from gpuyard.infra.versions import PINNED, Versions

API = "keda.sh/v1alpha1"
NAMESPACE = "keda"
OPERATOR = "keda-operator"
AUTHENTICATION = "workers"
# The longest that SQS keeps a message.
RETENTION_SECONDS = 14 * 86400

USE = """GetQueueUrl GetQueueAttributes SendMessage ReceiveMessage ChangeMessageVisibility
    DeleteMessage"""
MEND = "PurgeQueue StartMessageMoveTask ListMessageMoveTasks CancelMessageMoveTask"


@dataclass(frozen=True)
class WorkingTeam:
    """A team's workers, and the names of the IAM roles that use their queues."""

    site: Site
    workers: Mapping[str, Worker]
    pod_role: pulumi.Input[str]
    member_role: pulumi.Input[str]


class Workers(pulumi.ComponentResource):
    """KEDA, and for each worker a queue, a dead-letter queue and a ScaledJob.

    Whoever writes a ScaledJob chooses what KEDA calls with its own credentials. So members have
    no rights over KEDA's objects, and KEDA's role can only count messages.
    """

    queue_urls: dict[str, dict[str, pulumi.Output[str]]]
    """By team and worker."""

    def __init__(
        self,
        name: str,
        *,
        teams: Sequence[WorkingTeam],
        cluster_name: pulumi.Input[str],
        partition: str,
        region: str,
        account: str,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Workers", name, None, opts)
        self._cluster, self._region = cluster_name, region
        # No name holds "_", so one team's prefix is never the start of another's.
        self._arns = pulumi.Output.concat(
            f"arn:{partition}:sqs:{region}:{account}:", cluster_name, "_"
        )
        cluster = pulumi.Output.concat(
            f"arn:{partition}:eks:{region}:{account}:cluster/", cluster_name
        )
        keda = self._install(f"{name}.keda", cluster, versions)
        self.queue_urls = {
            team.site.team: self._team(f"{name}.{team.site.team}.workers", team, keda)
            for team in teams
        }
        self.register_outputs({"queue_urls": self.queue_urls})

    def _install(
        self, name: str, cluster_arn: pulumi.Input[str], versions: Versions
    ) -> pulumi.Resource:
        child = pulumi.ResourceOptions(parent=self)
        role = aws.iam.Role(
            name, name_prefix="gpuyard-keda-", assume_role_policy=trust(cluster_arn), opts=child
        )
        identity = aws.eks.PodIdentityAssociation(
            name,
            cluster_name=self._cluster,
            namespace=NAMESPACE,
            service_account=OPERATOR,
            role_arn=role.arn,
            opts=child,
        )
        labels = objects.pod_security("restricted")
        namespace = create(self, name, manifest("v1", "Namespace", NAMESPACE, labels=labels))
        return objects.release(
            self,
            name,
            chart="keda",
            repository="https://kedacore.github.io/charts",
            version=versions.keda,
            namespace=NAMESPACE,
            values={
                "serviceAccount": {"operator": {"name": OPERATOR}},
                # By default it reads every team's Secrets.
                "permissions": {
                    part: {"restrict": {"secret": True}} for part in ("operator", "metricServer")
                },
            },
            # A pod gets its identity only when it is created.
            depends_on=[
                namespace,
                identity,
                self._allow(name, role.name, "GetQueueAttributes", ""),
            ],
        )

    def _allow(
        self, name: str, role: pulumi.Input[str], actions: str, prefix: str
    ) -> pulumi.Resource:
        statement = {
            "Effect": "Allow",
            "Action": [f"sqs:{action}" for action in actions.split()],
            "Resource": pulumi.Output.concat(self._arns, prefix, "*"),
        }
        return aws.iam.RolePolicy(
            name,
            name="worker-queues",
            role=role,
            policy=document(statement),
            opts=pulumi.ResourceOptions(parent=self, delete_before_replace=True),
        )

    def _team(
        self, name: str, team: WorkingTeam, keda: pulumi.Resource
    ) -> dict[str, pulumi.Output[str]]:
        site, own = team.site, f"{team.site.team}_"
        self._allow(f"{name}-members", team.member_role, f"{USE} {MEND}", own)
        spec = {"podIdentity": {"provider": "aws"}}
        body = manifest(API, "TriggerAuthentication", AUTHENTICATION, site.namespace, spec=spec)
        # KEDA must outlive its objects, to remove their finalizers.
        needs = [
            create(self, name, body, depends_on=[keda, *site.after]),
            self._allow(f"{name}-pods", team.pod_role, USE, own),
        ]
        urls = {}
        for key, worker in team.workers.items():
            dead = self._queue(f"{name}.{key}.dead", f"{own}{key}_dead")
            redrive = {"deadLetterTargetArn": dead.arn, "maxReceiveCount": worker.attempts}
            urls[key] = self._queue(
                f"{name}.{key}",
                own + key,
                # Even a program that never extends its lease has a message to itself.
                lease=seconds(worker.time),
                redrive=pulumi.Output.json_dumps(redrive),
            ).url
            body = scaled_job(key, site, worker, urls[key], self._region)
            create(self, f"{name}.{key}", body, depends_on=needs)
        return urls

    def _queue(
        self,
        name: str,
        suffix: str,
        lease: int | None = None,
        redrive: pulumi.Input[str] | None = None,
    ) -> aws.sqs.Queue:
        """Kept when its worker is removed: it costs nothing, and may still hold messages."""
        return aws.sqs.Queue(
            name,
            name=pulumi.Output.concat(self._cluster, "_", suffix),
            message_retention_seconds=RETENTION_SECONDS,
            visibility_timeout_seconds=lease,
            redrive_policy=redrive,
            sqs_managed_sse_enabled=True,
            opts=pulumi.ResourceOptions(parent=self, retain_on_delete=True),
        )


def document(statement: Manifest) -> pulumi.Output[str]:
    return pulumi.Output.json_dumps({"Version": "2012-10-17", "Statement": [statement]})


def trust(cluster_arn: pulumi.Input[str]) -> pulumi.Output[str]:
    subject = {
        "aws:RequestTag/eks-cluster-arn": cluster_arn,
        "aws:RequestTag/kubernetes-namespace": NAMESPACE,
        "aws:RequestTag/kubernetes-service-account": OPERATOR,
    }
    return document(
        {
            "Effect": "Allow",
            "Principal": {"Service": "pods.eks.amazonaws.com"},
            "Action": ["sts:AssumeRole", "sts:TagSession"],
            "Condition": {"StringEquals": subject},
        }
    )


def scaled_job(
    name: str, site: Site, worker: Worker, url: pulumi.Input[str], region: str
) -> Manifest:
    env = {"AWS_REGION": region, "AWS_DEFAULT_REGION": region} | worker.env
    job = site.job_spec(worker.model_copy(update={"env": env}))
    job["template"]["spec"]["containers"][0]["env"].append({"name": QUEUE_VARIABLE, "value": url})
    # KEDA wants as many unfinished Jobs as messages, and counts queued Jobs as unfinished. Unless
    # messages in work count too, a new message waits for a running Job to end.
    trigger = {"queueURL": url, "awsRegion": region, "queueLength": "1", "scaleOnInFlight": "true"}
    spec = {
        "jobTargetRef": job,
        "maxReplicaCount": worker.max_jobs,
        "pollingInterval": 15,
        "successfulJobsHistoryLimit": 5,
        "failedJobsHistoryLimit": 10,
        # By default, any edit deletes the Jobs that are running.
        "rollout": {"strategy": "gradual"},
        "triggers": [
            {
                "type": "aws-sqs-queue",
                "metadata": trigger,
                "authenticationRef": {"name": AUTHENTICATION},
            }
        ],
    }
    # KEDA copies these labels to each Job.
    return manifest(API, "ScaledJob", name, site.namespace, labels=jobs.labels(worker), spec=spec)
