"""A Jupyter server: a Job with a deadline, a token that goes with it, and a home that stays."""

from __future__ import annotations

import secrets
import time
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from gpuyard.client import follow, submit
from gpuyard.client.cluster import ClientError, Object, holds
from gpuyard.client.explain import State
from gpuyard.client.team import Team
from gpuyard.infra import jobs, names, quantity
from gpuyard.infra.model import Name, Positive
from gpuyard.infra.spec.work import Work

IMAGE = "quay.io/jupyter/pytorch-notebook:cuda12-2026-07-20"
PORT = 8888
HOME = "/home/jovyan"
# The Jupyter images' user is in this group, which must be able to write to a new volume.
USERS_GROUP = 100
IDLE_SECONDS = 3600
COMMAND = [
    "jupyter",
    "lab",
    # Port-forward enters the pod at loopback, so nothing else needs to reach the server.
    "--ip=127.0.0.1",
    f"--port={PORT}",
    "--no-browser",
    "--allow-root",
    f"--MappingKernelManager.cull_idle_timeout={IDLE_SECONDS}",
    "--MappingKernelManager.cull_connected=True",
    f"--TerminalManager.cull_inactive_timeout={IDLE_SECONDS}",
    f"--ServerApp.shutdown_no_activity_timeout={IDLE_SECONDS // 2}",
]


class Notebook(Work):
    """Its keys are the command's options."""

    name: Name
    disk_gib: Annotated[Positive, Field(le=16384)] = 20


@dataclass(frozen=True)
class Server:
    pod: str
    token: str


def object_name(name: str) -> str:
    """Of its Job, its Secret and its home."""
    return f"notebook-{name}"


def start(team: Team, notebook: Notebook) -> bool:
    """Submit it, unless it is there already. Returns whether it is new."""
    name = object_name(notebook.name)
    if old := team.find("jobs", name):
        if not follow.outcome(old, []):
            return False
        stop(team, notebook.name)
    # With no size given, the smallest that has a GPU.
    if not (notebook.gpus or notebook.pool):
        sliced = any(team.allocations[pool].pool.unit == "slices" for pool in team.shares)
        notebook = notebook.model_copy(update={"slice": True} if sliced else {"gpus": 1})
    placement = jobs.place(notebook, team.allocations, team.shares)
    job = submit.accepted(team, lambda apart: _job(team, name, notebook, placement, apart))
    if not team.find("persistentvolumeclaims", name):
        size = {"requests": {"storage": quantity.mebibytes(notebook.disk_gib * 1024)}}
        spec = {"accessModes": ["ReadWriteOnce"], "resources": size}
        team.create(_object("PersistentVolumeClaim", name, spec=spec))
    # The token of a server that has just been deleted may not have gone yet.
    team.cluster.delete(team.path("secrets", name))
    submit.submit(team, [job, _object("Secret", name, stringData={"token": secrets.token_hex()})])
    return True


def _object(kind: str, name: str, **fields: Object) -> Object:
    return {"apiVersion": "v1", "kind": kind, "metadata": submit.metadata(name), **fields}


def _job(team: Team, name: str, work: Work, placement: jobs.Placement, apart: bool) -> Object:
    work = work.model_copy(update={"command": COMMAND, "env": {"HOME": HOME, **work.env}})
    template = jobs.pod_template(
        work, placement, claims=team.claims, apart=team.name if apart else None
    )
    pod = template["spec"]
    pod["securityContext"] = {"fsGroup": USERS_GROUP, "fsGroupChangePolicy": "OnRootMismatch"}
    home = {"name": "home", "persistentVolumeClaim": {"claimName": name}}
    pod.setdefault("volumes", []).append(home)
    container = pod["containers"][0]
    container.setdefault("volumeMounts", []).append({"name": "home", "mountPath": HOME})
    token = {"secretKeyRef": {"name": name, "key": "token"}}
    container["env"].append({"name": "JUPYTER_TOKEN", "valueFrom": token})
    listens = f"import socket; socket.create_connection(('127.0.0.1', {PORT}))"
    probe = {"exec": {"command": ["python3", "-c", listens]}, "timeoutSeconds": 5}
    container["startupProbe"] = probe | {"periodSeconds": 2, "failureThreshold": 150}
    container["workingDir"] = HOME
    template["metadata"] = {"annotations": {names.SIMULATED_RUN_TIME: "24h"}}
    spec = jobs.job_spec(work, template) | {"ttlSecondsAfterFinished": submit.KEPT_SECONDS}
    metadata = submit.metadata(name, jobs.labels(work))
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def await_server(team: Team, notebook: str) -> Iterator[State | Server]:
    """Each change of state, and last the server."""
    name, last = object_name(notebook), None
    while True:
        job, pods = team.find("jobs", name), team.pods(name)
        if job is None:
            raise ClientError(
                f'there is no notebook "{notebook}"; `gpuyard notebook start` makes one'
            )
        if end := follow.outcome(job, pods):
            why = "stopped when it fell idle" if end.code == 0 else end.why
            raise ClientError(
                f"{name} {why}; `gpuyard notebook start` brings it back with its files"
            )
        for pod in pods:
            # Those of the notebook before it may still be stopping.
            own = pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
            if own and holds(pod, "Ready") and (secret := team.find("secrets", name)):
                yield Server(pod["metadata"]["name"], b64decode(secret["data"]["token"]).decode())
                return
        if last != (last := follow.state(team, name)):
            yield last
        time.sleep(1)


def stop(team: Team, notebook: str) -> bool:
    """Its home stays. Returns whether it was there."""
    return team.cluster.delete(team.path("jobs", object_name(notebook)))


def port_forward(team: Team, server: Server, port: int) -> list[str]:
    """The kubectl command that connects to it."""
    config = team.cluster.config
    where = [f"--kubeconfig={config.fname}", f"--context={config.context_name}"]
    where += [f"--namespace={team.namespace}", "--address=127.0.0.1"]
    return ["kubectl", "port-forward", *where, f"pod/{server.pod}", f"{port}:{PORT}"]
