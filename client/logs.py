"""A job's output: from its pods while they last, and then from the team's log group."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from gpuyard.client.cluster import ClientError, Object, Refused, Unreachable
from gpuyard.client.team import Team
from gpuyard.infra import names
from gpuyard.infra.model import fold


@dataclass(frozen=True)
class Line:
    time: str
    pod: str
    text: str


def has_started(pod: Object) -> bool:
    states = [container["state"] for container in pod["status"].get("containerStatuses", ())]
    return any(state.keys() & {"running", "terminated"} for state in states)


def live(team: Team, pod: Object, *, follow: bool = False, after: str = "") -> Iterator[Line]:
    """What a pod's main container has written since an earlier line's time."""
    meta = pod["metadata"]
    default = meta.get("annotations", {}).get("kubectl.kubernetes.io/default-container")
    params = {
        "container": default or pod["spec"]["containers"][0]["name"],
        "follow": str(follow).lower(),
        "timestamps": "true",
    }
    if after:
        params["sinceTime"] = after
    for text in team.cluster.lines(team.path("pods", f"{meta['name']}/log"), **params):
        time, _, text = text.partition(" ")
        # sinceTime counts whole seconds. The kubelet's times have one width, so they sort as text.
        if time > after:
            yield Line(time, meta["name"], text)


def read(team: Team, job: str, *, archived: bool = False) -> Iterator[Line]:
    """Each pod's lines in turn: first those that are still on a node, then those that are not."""
    seen = set()
    for pod in () if archived else filter(has_started, team.pods(job)):
        # A pod outlasts its node by a minute.
        with suppress(Refused, Unreachable):
            yield from live(team, pod)
            seen.add(pod["metadata"]["name"])
    counts = (team.find("jobs", job) or {}).get("status", {})
    if seen and len(seen) >= sum(counts.get(key, 0) for key in ("ready", "succeeded", "failed")):
        return
    found = bool(seen)
    if names.LOG_GROUP_ANNOTATION in team.notes:
        from gpuyard.client import archive  # boto3 is slow to import

        for pod_name, time, text in archive.read(team.notes, job, skip=seen):
            found = True
            yield Line(time, pod_name, text)
    if not found:
        raise ClientError(_why_none(team, job))


def _why_none(team: Team, name: str) -> str:
    job = team.find("jobs", name)
    if job and not any(job["status"].get(key) for key in ("ready", "succeeded", "failed")):
        return f"{name} has not started; `gpuyard status` says why, and --follow waits for it"
    if not job and team.find("cronjobs", name):
        return f"{name} is a schedule; name one of its runs, which `kubectl get jobs` lists"
    if names.LOG_GROUP_ANNOTATION in team.notes:
        return f"no logs of {name} are kept; check the name with `kubectl get jobs`"
    if job:
        return f"the pods of {name} went with their node, and this cluster keeps no logs"
    return f"{team.name} has no job {name}; `kubectl get jobs` lists them"


def job_name(typed: str) -> str:
    """Also from `job/train` and `job.batch/train`, as kubectl prints them."""
    name = fold(typed).rpartition("/")[2]
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", name):
        raise ClientError(f'"{typed:.70}" is no job\'s name; `kubectl get jobs` lists them')
    return name
