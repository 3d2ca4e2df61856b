"""Why a job is not running, from what members can read of Kueue, Karpenter and the kubelet."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gpuyard.client.cluster import Object, condition, holds
from gpuyard.client.team import Team
from gpuyard.infra import names

PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
AT_LIMIT = re.compile(r"(?:limits|exhausted) for nodepool \(NodePool=([\w.-]+)\)")
NOT_ON_OFFER = re.compile("(has the|had a) required offering|could not be reserved")
USUAL = re.compile(
    "all available instance types exceed|node limits|incompatible requirements|key |label |"
    "did not tolerate|no instance type has enough|nodepool requirements filtered out"
)

Stage = Literal["queued", "starting", "running"]


@dataclass(frozen=True)
class State:
    stage: Stage
    reason: str = ""
    """One word, for scripts."""
    why: str = ""


RUNNING = State("running")
SUBMITTED = State("queued", "submitted", "waiting for the queue to look at it")
NO_CAPACITY = State("starting", "no-capacity", "EC2 has no capacity for its node; still trying")
PODS_COMING = State("starting", "pods", "its pods are being created")


def in_line(workloads: Iterable[Object]) -> list[Object]:
    """Those that wait for quota, in the order in which Kueue tries them."""

    def rank(workload: Object) -> tuple[int, str, str]:
        meta, evicted = workload["metadata"], condition(workload, "Evicted")
        timed_out = evicted.get("reason") == "PodsReadyTimeout" and evicted["status"] == "True"
        since = evicted["lastTransitionTime"] if timed_out else meta["creationTimestamp"]
        return -workload["spec"].get("priority", 0), since, meta["uid"]

    waiting = [w for w in workloads if not (holds(w, "QuotaReserved") or holds(w, "Finished"))]
    return sorted((w for w in waiting if w["spec"].get("active", True)), key=rank)


def of_workload(
    workload: Object, pending: Sequence[Object], events: Mapping[str, Object], shortage: str
) -> State:
    """`pending` are its pods that have not started. `shortage` says which quota is used up."""
    if not workload["spec"].get("active", True):
        return State("queued", "deactivated", "Kueue has given up on it; submit it again")
    if not holds(workload, "QuotaReserved") or holds(workload, "Evicted"):
        return _queued(workload, shortage)
    states = [of_pod(pod, events.get(pod["metadata"]["uid"])) for pod in pending]
    if states:
        # In a gang, the pod that is stuck matters more than those that are on their way.
        return min(states, key=lambda state: state.reason in ("node", "pulling", "pods"))
    return RUNNING if holds(workload, "PodsReady") else PODS_COMING


def lacks_quota(workload: Object) -> bool:
    return "insufficient unused quota" in condition(workload, "QuotaReserved").get("message", "")


def _queued(workload: Object, shortage: str) -> State:
    message = condition(workload, "QuotaReserved").get("message", "")
    evicted = condition(workload, "Evicted").get("reason") if holds(workload, "Evicted") else None
    if evicted == "Preempted":
        own = condition(workload, "Preempted").get("reason") == "InClusterQueue"
        taker = "a job of normal priority" if own else "the team that had lent its GPUs"
        return State("queued", "preempted", f"preempted by {taker}; it will start again")
    if evicted == "PodsReadyTimeout":
        return State("queued", "timed-out", "its pods did not all start in time; it will try again")
    if "Pending the preemption" in message:
        return State("queued", "preempting", "waiting for preempted jobs to stop")
    if "> maximum capacity" in message and not lacks_quota(workload):
        why = "needs more than the team can now hold; ask for less, or for more quota"
        return State("queued", "too-large", why)
    # Kueue sets no condition on a job that is just like one it has already turned away.
    if lacks_quota(workload) or (shortage and not message):
        return State("queued", "quota", f"waiting for quota{shortage and f': {shortage}'}")
    return State("queued", "other", message) if message else SUBMITTED


def of_pod(pod: Object, event: Object | None) -> State:
    """Why a pending pod has not started, given the last word on it from `latest_events`."""
    status, said = pod["status"], (event or {}).get("message", "")
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = container["state"].get("waiting", {})
        cause = waiting.get("message") or waiting.get("reason")
        if waiting.get("reason") in PULL_FAILURES:
            return State("starting", "image", f"cannot pull {container['image']}: {cause}")
        if waiting.get("reason") not in (None, "ContainerCreating", "PodInitializing"):
            return State("starting", "container", f"its container cannot start: {cause}")
    if pod["spec"].get("nodeName"):
        if event and event["reason"] in ("FailedMount", "FailedAttachVolume"):
            return State("starting", "volume", f"cannot mount a volume: {said}")
        return State("starting", "pulling", "pulling its image and mounting its volumes")
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("reason") == "SchedulingGated":
        return State("starting", "gated", "held by a scheduling gate")
    if "persistentvolumeclaim" in (cause := scheduled.get("message", "")).lower():
        return State(
            "starting", "volume", f"waiting for a volume: {cause.partition(': ')[2] or cause}"
        )
    if not event or event["reason"] != "FailedScheduling":
        return State("starting", "node", "a node is starting" if event else "waiting for a node")
    return _no_node(pod, said)


def _no_node(pod: Object, said: str) -> State:
    """Karpenter lists why each NodePool of the cluster would not do, whatever its pool."""
    pool = pod["spec"].get("nodeSelector", {}).get(names.POOL_LABEL, "")
    team = pod["metadata"]["namespace"].removeprefix(names.NAMESPACE_PREFIX)
    limited = {names.node_pool(pool), names.node_pool(pool, team)} & set(AT_LIMIT.findall(said))
    if NOT_ON_OFFER.search(said):
        return NO_CAPACITY
    clauses = said.removeprefix("Failed to schedule pod, ").split("; ")
    if strange := [clause for clause in clauses if not USUAL.match(clause)]:
        return State("starting", "other", strange[0])
    # Admission lets in only what fits, so if no type does, the limits have ruled it out.
    if limited or "no instance type has enough resources" in said:
        return State("starting", "pool-full", f"{pool} is at its maximum; a node must come free")
    # A NodePool with nothing on offer is left out of the list.
    return NO_CAPACITY


def latest_events(team: Team) -> dict[str, Object]:
    """By UID, the last thing that Karpenter or the kubelet said of each pod that it delays."""
    events = [
        *team.items("events", fields="involvedObject.kind=Pod,source=karpenter"),
        *team.items("events", fields="reason=FailedMount"),
        *team.items("events", fields="reason=FailedAttachVolume"),
    ]
    events.sort(key=lambda e: (e.get("lastTimestamp") or "", int(e["metadata"]["resourceVersion"])))
    return {event["involvedObject"].get("uid", ""): event for event in events}
