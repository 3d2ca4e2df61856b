"""Following a Job from the queue, through its output, to its exit status."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread

from gpuyard.client import logs
from gpuyard.client.cluster import ClientError, Object, Unreachable, condition, holds
from gpuyard.client.explain import SUBMITTED, State
from gpuyard.client.logs import Line
from gpuyard.client.status import status
from gpuyard.client.team import Team
from gpuyard.infra import names

POLL_SECONDS = 0.5
# Asking why lists the team's whole queue, so a long wait asks less and less often.
SLOWEST_SECONDS = 10
TIMED_OUT = 124


@dataclass(frozen=True)
class Outcome:
    code: int
    why: str


def state(team: Team, name: str) -> State:
    for job in status(team).jobs:
        if (job.kind, job.name) == ("Job", name):
            place = f"number {job.place} in line, " if job.place else ""
            return State(job.stage, job.reason, place + job.why)
    return SUBMITTED


def outcome(job: Object | None, pods: list[Object]) -> Outcome | None:
    """How a Job ended, if it has."""
    if job is None:
        return Outcome(1, "was deleted")
    if holds(job, "Complete"):
        return Outcome(0, "succeeded")
    if not holds(job, "Failed"):
        return None
    if stopped := job["metadata"].get("annotations", {}).get(names.STOPPED_ANNOTATION):
        return Outcome(1, f"was stopped: {stopped}")
    failed = condition(job, "Failed")
    if failed.get("reason") == "DeadlineExceeded":
        return Outcome(TIMED_OUT, f"ran out of time after {job['spec']['activeDeadlineSeconds']}s")
    # Once one pod fails the Job, the others are deleted, and their codes say only that.
    ends = [
        end
        for pod in pods
        if "deletionTimestamp" not in pod["metadata"] and not holds(pod, "DisruptionTarget")
        for container in pod["status"].get("containerStatuses", ())
        if (end := container["state"].get("terminated")) and end["exitCode"]
    ]
    if not ends:
        said = [pod["status"]["message"] for pod in pods if pod["status"].get("message")]
        return Outcome(1, f"failed: {[failed.get('message'), *said][-1]}")
    code = ends[-1]["exitCode"]
    if ends[-1].get("reason") == "OOMKilled":
        return Outcome(code, "ran out of memory; ask for more with --memory")
    return Outcome(code, f"failed with exit status {code}")


def follow(team: Team, name: str) -> Iterator[State | Line | Outcome]:
    """Each change of state and each line of output, and last the outcome."""
    lines = SimpleQueue[Line]()
    readers: set[str] = set()
    shown: dict[str, str] = {}
    last, pause = None, POLL_SECONDS
    while True:
        try:
            job, pods = team.find("jobs", name), team.pods(name)
            end = outcome(job, pods)
            going = [pod["status"]["phase"] for pod in pods]
            running = "Running" in going and "Pending" not in going
            now = State("running") if running else last if end else state(team, name)
        except Unreachable as error:
            if last is None:
                raise
            pods, end, now = [], None, State(last.stage, "unreachable", f"{error}; still trying")
        # Between its pods' end and its own, a Job has no Workload to explain it.
        if now and now != last and not (readers and now == SUBMITTED):
            yield (last := now)
            pause = POLL_SECONDS
        for pod in filter(logs.has_started, pods):
            if (uid := pod["metadata"]["uid"]) not in readers:
                readers.add(uid)
                Thread(target=_read, args=(team, pod, lines.put), daemon=True).start()
        for line in _drain(lines, POLL_SECONDS if end else pause):
            shown[line.pod] = line.time
            yield line
        if end:
            # Streams may lag, or stay open, so what is left is asked for outright.
            for pod in filter(logs.has_started, pods):
                with suppress(ClientError):
                    yield from logs.live(team, pod, after=shown.get(pod["metadata"]["name"], ""))
            yield end
            return
        pause = min(pause * 1.2, 2 if readers else SLOWEST_SECONDS)


def _drain(lines: SimpleQueue[Line], seconds: float) -> Iterator[Line]:
    until = time.monotonic() + seconds
    with suppress(Empty):
        while (left := until - time.monotonic()) > 0:
            yield lines.get(timeout=left)


def _read(team: Team, pod: Object, put: Callable[[Line], None]) -> None:
    """A stream breaks when a connection does, so it is resumed until the pod has ended."""
    since = ""
    while True:
        with suppress(ClientError):
            now = team.find("pods", pod["metadata"]["name"])
            if now is None:
                return
            for line in logs.live(team, now, follow=True, after=since):
                since = line.time
                put(line)
            if now["status"]["phase"] in ("Succeeded", "Failed"):
                return
        time.sleep(1)
