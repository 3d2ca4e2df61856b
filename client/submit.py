"""What `gpuyard run` creates."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from gpuyard.client.cluster import ClientError, Object, Refused
from gpuyard.client.team import JOB_LABEL, Team
from gpuyard.infra import jobs, names
from gpuyard.infra.model import Positive, Word
from gpuyard.infra.spec.work import Cron, TimeZone, Work

RUN_LABEL = f"{names.DOMAIN}/run"
INDEX = "batch.kubernetes.io/job-completion-index"
KEPT_SECONDS = 7 * 24 * 3600
RENDEZVOUS_PORT = 29500
# A host's name has 63 characters for this, a scheduled run's 9 digits and the pod's index.
MAX_NAME = 44


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", name) or len(name) > MAX_NAME:
        raise ValueError(
            f'"{name:.70}" will not do; start with a letter, and use up to {MAX_NAME} letters, '
            "digits and hyphens"
        )
    return name


class Run(Work):
    """Its keys are the command's options."""

    name: Annotated[Word, AfterValidator(_check_name)] | None = None
    nodes: Annotated[Positive, Field(le=9999)] = 1
    schedule: Cron | None = None
    time_zone: TimeZone = "UTC"
    annotation: dict[str, str] = {}


def name_for(work: Work) -> str:
    """After the script, or else the image: `train-3f9a1`."""
    scripts = [word for word in work.command if re.fullmatch(r"\S+\.(py|sh)", word)]
    stem = re.split("[.:@]", [*scripts, work.image][0].rpartition("/")[2])[0]
    stem = re.sub("[^a-z0-9]+", "-", stem.lower()).lstrip("-0123456789")[:24].rstrip("-")
    return f"{stem or 'job'}-{secrets.token_hex(3)[:5]}"


def metadata(name: str, labels: Mapping[str, str] | None = None) -> Object:
    return {"name": name, "labels": {RUN_LABEL: name, **(labels or {})}}


def job(team: Team, name: str, run: Run, placement: jobs.Placement, apart: bool) -> Object:
    """The Job, or the CronJob that makes one at set times."""
    own = metadata(name, jobs.labels(run))
    template = jobs.pod_template(
        run, placement, claims=team.claims, apart=team.name if apart else None
    )
    template["metadata"] = {"labels": {RUN_LABEL: name}}
    if run.annotation:
        template["metadata"]["annotations"] = run.annotation
    spec = jobs.job_spec(run, template) | {"ttlSecondsAfterFinished": KEPT_SECONDS}
    if run.nodes > 1:
        spec |= {"completionMode": "Indexed", "completions": run.nodes, "parallelism": run.nodes}
        _join(template["spec"], name, run, placement)
    if run.schedule:
        spec = jobs.cron_job_spec(spec, own["labels"], cron=run.schedule, time_zone=run.time_zone)
    kind = "CronJob" if run.schedule else "Job"
    return {"apiVersion": "batch/v1", "kind": kind, "metadata": own, "spec": spec}


def _join(pod: Object, name: str, run: Run, placement: jobs.Placement) -> None:
    """Give pods names that resolve, and torchrun its options, which it reads from `PET_*`."""

    def from_pod(key: str, where: str) -> Object:
        return {"name": key, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.{where}"}}}

    fixed = {
        "PET_NNODES": run.nodes,
        "PET_NPROC_PER_NODE": placement.units or 1,
        "PET_MASTER_ADDR": f"$(JOB_NAME)-0.{name}",
        "PET_MASTER_PORT": RENDEZVOUS_PORT,
    }
    ours = [
        from_pod("JOB_NAME", f"labels['{JOB_LABEL}']"),
        from_pod("PET_NODE_RANK", f"annotations['{INDEX}']"),
        *({"name": key, "value": str(value)} for key, value in fixed.items()),
    ]
    pod["subdomain"] = name
    container = pod["containers"][0]
    container["env"] = [v for v in ours if v["name"] not in run.env] + container.get("env", [])
    if placement.pool.efa and placement.units == placement.pool.units(placement.node):
        container["resources"]["limits"][names.EFA] = str(placement.node.efa)


def service(name: str) -> Object:
    """Workers look up the first pod before it is ready."""
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {RUN_LABEL: name}}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata(name), "spec": spec}


def owned(body: Object, owner: Object) -> Object:
    """The same object, deleted with its owner."""
    ref = {key: owner[key] for key in ("apiVersion", "kind")}
    ref |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return body | {"metadata": body["metadata"] | {"ownerReferences": [ref]}}


def accepted(team: Team, build: Callable[[bool], Object]) -> Object:
    """`build(apart)`, once the cluster has accepted it in a dry run.

    Only the guard can tell a member that this cluster wants anti-affinity and will not add it.
    """
    try:
        team.create(body := build(False), dry_run=True)
    except Refused as error:
        if error.code == 409:
            name = body["metadata"]["name"]
            raise ClientError(
                f"{name} already exists; pick another name, or remove it with "
                f"`kubectl delete {body['kind'].lower()} {name}`"
            ) from None
        if "teams do not share a GPU" not in str(error):
            raise
        team.create(body := build(True), dry_run=True)
    return body


def prepare(team: Team, run: Run) -> tuple[jobs.Placement, list[Object]]:
    """Where a run should go, and its objects. The cluster has checked them and created nothing."""
    name = run.name or name_for(run)
    placement = jobs.place(run, team.allocations, team.shares, run.nodes)
    for secret in run.secrets:
        # Its pod would hold a GPU while it waited for the Secret.
        if not team.find("secrets", secret):
            raise ClientError(
                f"{team.name} has no Secret {secret}; `kubectl create secret` makes one"
            )
    first = accepted(team, lambda apart: job(team, name, run, placement, apart))
    objects = [first, *([service(name)] if run.nodes > 1 else [])]
    for body in objects:
        body["metadata"]["namespace"] = team.namespace
    return placement, objects


def submit(team: Team, objects: list[Object]) -> None:
    """Create the first, and the rest as its dependants; or none of them."""
    owner = team.create(objects[0])
    try:
        for body in objects[1:]:
            team.create(owned(body, owner))
    except BaseException:
        team.cluster.delete(team.path(owner["kind"].lower() + "s", owner["metadata"]["name"]))
        raise
