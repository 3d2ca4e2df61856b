"""Jobs that messages start: SQS queues, and KEDA to watch them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from gpuyard.components import objects
from gpuyard.components.addons.tenancy import Tenancy
from gpuyard.components.aws import iam
from gpuyard.components.aws.site import Site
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

    tenancy: Tenancy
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
        site: Site,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Workers", name, None, opts)
        self._site = site
        keda = self._install(f"{name}.keda", cluster_name, versions)
        self.queue_urls = {
            team.tenancy.team: self._team(f"{name}.{team.tenancy.team}.workers", team, keda)
            for team in teams
        }
        self.register_outputs({"queue_urls": self.queue_urls})

    def _install(
        self, name: str, cluster_name: pulumi.Input[str], versions: Versions
    ) -> pulumi.Resource:
        _, identity = iam.pod_role(
            self,
            name,
            self._site,
            "keda",
            cluster_name=cluster_name,
            namespace=NAMESPACE,
            service_account=OPERATOR,
            statements=[self._statement("GetQueueAttributes")],
        )
        namespace = create(self, name, objects.namespace(NAMESPACE))
        return objects.release(
            self,
            name,
            chart="keda",
            repository="https://kedacore.github.io/charts",
            version=versions.keda,
            namespace=NAMESPACE,
            values={
                "serviceAccount": {"operator": {"name": OPERATOR}},
                # By default it reads every team's Secrets, under each of these two settings.
                "rbac": {"enabledCustomScaledRefKinds": False},
                "permissions": {
                    part: {"restrict": {"secret": True}} for part in ("operator", "metricServer")
                },
            },
            depends_on=[namespace, identity],
        )

    def _statement(self, actions: str, *team: str) -> iam.Statement:
        """Over a team's queues, or else over every team's."""
        queues = self._site.arn("sqs", queue_name(self._site.cluster, *team, "*"))
        return iam.allow(" ".join(f"sqs:{action}" for action in actions.split()), queues)

    def _allow(
        self, name: str, role: pulumi.Input[str], actions: str, team: str
    ) -> pulumi.Resource:
        return aws.iam.RolePolicy(
            name,
            name="worker-queues",
            role=role,
            policy=iam.document([self._statement(actions, team)]),
            opts=pulumi.ResourceOptions(parent=self),
        )

    def _team(
        self, name: str, team: WorkingTeam, keda: pulumi.Resource
    ) -> dict[str, pulumi.Output[str]]:
        tenancy, own = team.tenancy, team.tenancy.team
        self._allow(f"{name}-members", team.member_role, f"{USE} {MEND}", own)
        spec = {"podIdentity": {"provider": "aws"}}
        body = manifest(API, "TriggerAuthentication", AUTHENTICATION, tenancy.namespace, spec=spec)
        # KEDA must outlive its objects, to remove their finalizers.
        needs = [
            create(self, name, body, depends_on=[keda, *tenancy.after]),
            self._allow(f"{name}-pods", team.pod_role, USE, own),
        ]
        urls = {}
        for key, worker in team.workers.items():
            dead = self._queue(f"{name}.{key}.dead", (own, key, "dead"))
            redrive = {"deadLetterTargetArn": dead.arn, "maxReceiveCount": worker.attempts}
            urls[key] = self._queue(
                f"{name}.{key}",
                (own, key),
                # Even a program that never extends its lease has a message to itself.
                lease=seconds(worker.time),
                redrive=pulumi.Output.json_dumps(redrive),
            ).url
            body = scaled_job(key, tenancy, worker, urls[key], self._site.region)
            create(self, f"{name}.{key}", body, depends_on=needs)
        return urls

    def _queue(
        self,
        name: str,
        parts: Sequence[str],
        lease: int | None = None,
        redrive: pulumi.Input[str] | None = None,
    ) -> aws.sqs.Queue:
        """Kept when its worker is removed: it costs nothing, and may still hold messages."""
        return aws.sqs.Queue(
            name,
            name=queue_name(self._site.cluster, *parts),
            message_retention_seconds=RETENTION_SECONDS,
            visibility_timeout_seconds=lease,
            redrive_policy=redrive,
            sqs_managed_sse_enabled=True,
            tags=self._site.tags,
            opts=pulumi.ResourceOptions(parent=self, retain_on_delete=True),
        )


def queue_name(*parts: str) -> str:
    """No name holds "_", so a pattern for one team's queues matches no other's."""
    return "_".join(parts)


def scaled_job(
    name: str, tenancy: Tenancy, worker: Worker, url: pulumi.Input[str], region: str
) -> Manifest:
    env = {"AWS_REGION": region, "AWS_DEFAULT_REGION": region} | worker.env
    job = tenancy.job_spec(worker.model_copy(update={"env": env}))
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
    return manifest(
        API, "ScaledJob", name, tenancy.namespace, labels=jobs.labels(worker), spec=spec
    )
