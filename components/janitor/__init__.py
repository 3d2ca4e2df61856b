"""Ends the two ways in which GPUs would otherwise bill for nothing, forever."""

from __future__ import annotations

from importlib.resources import files

import pulumi

from gpuyard.components import objects
from gpuyard.components.objects import create, manifest, rule
from gpuyard.infra import names
from gpuyard.infra.versions import PINNED, Versions

ACCOUNT = "janitor"
SCRIPT = files(__package__) / "sweep.py"
# Slow enough for a large node to boot and start its GPU operands, and for a registry to recover.
NODE_SECONDS = 30 * 60
IMAGE_SECONDS = 10 * 60


class Janitor(pulumi.ComponentResource):
    """Runs sweep.py every two minutes, in a namespace that must already exist.

    With `scheduled=False`, only its rights are deployed, and something else runs the script.
    """

    def __init__(
        self,
        name: str,
        *,
        namespace: str = names.SYSTEM_NAMESPACE,
        scheduled: bool = True,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Janitor", name, None, opts)
        account = create(self, name, manifest("v1", "ServiceAccount", ACCOUNT, namespace))
        binding = objects.grant(
            self,
            name,
            role="gpuyard-janitor",
            namespace=None,
            rules=[
                rule("karpenter.sh", "nodeclaims", "list delete"),
                rule("", "pods", "list"),
                rule("batch", "jobs", "patch"),
            ],
            subjects=[objects.service_account(ACCOUNT, namespace)],
        )
        if scheduled:
            data = {"sweep.py": SCRIPT.read_text()}
            script = create(self, name, manifest("v1", "ConfigMap", ACCOUNT, namespace, data=data))
            command = ["python", "/files/sweep.py", *arguments(NODE_SECONDS, IMAGE_SECONDS)]
            pod = objects.chore_pod(ACCOUNT, versions.python_image, ACCOUNT, command)
            job = {"template": pod, "backoffLimit": 0, "activeDeadlineSeconds": 300}
            spec = {
                "schedule": "*/2 * * * *",
                "concurrencyPolicy": "Forbid",
                "successfulJobsHistoryLimit": 1,
                "jobTemplate": {"spec": job},
            }
            cron_job = manifest("batch/v1", "CronJob", ACCOUNT, namespace, spec=spec)
            create(self, name, cron_job, depends_on=[account, binding, script])
        self.register_outputs({})


def arguments(node_seconds: int, image_seconds: int) -> list[str]:
    return [
        f"--node-seconds={node_seconds}",
        f"--image-seconds={image_seconds}",
        f"--pool-label={names.POOL_LABEL}",
        f"--annotation={names.STOPPED_ANNOTATION}",
    ]
