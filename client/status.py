"""What a team holds, and what each of its jobs is doing."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from lightkube.utils.quantity import parse_quantity

from gpuyard.client import explain
from gpuyard.client.cluster import Object, holds
from gpuyard.client.team import JOB_SET_LABEL, Team
from gpuyard.infra import names


@dataclass(frozen=True)
class Usage:
    pool: str
    unit: str
    used: float
    guarantee: int
    borrowed: float
    ceiling: int


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    stage: explain.Stage
    place: int | None
    """In the team's line for the same kind of resource, from 1."""
    asks: float
    unit: str
    pool: str | None
    priority: str
    submitted: str
    reason: str
    why: str


@dataclass(frozen=True)
class Status:
    team: str
    pools: list[Usage]
    jobs: list[Job]
    """Running, then starting, then the line."""


@cache
def amount(quantity: str) -> float:
    number = float(parse_quantity(quantity) or 0)
    return int(number) if number.is_integer() else number


def usage(team: Team) -> list[Usage]:
    queue = team.find("localqueues", names.QUEUE) or {}
    totals = {
        (flavor["name"], resource["name"]): amount(str(resource.get("total", 0)))
        for flavor in queue.get("status", {}).get("flavorsReservation") or ()
        for resource in flavor.get("resources", ())
    }
    rows = []
    for name, share in sorted(team.shares.items()):
        allocation = team.allocations[name]
        used = totals.get((name, allocation.pool.resource), 0)
        borrowed, ceiling = max(used - share.guarantee, 0), allocation.ceiling(share)
        rows.append(Usage(name, allocation.pool.unit, used, share.guarantee, borrowed, ceiling))
    return rows


def status(team: Team) -> Status:
    pools = usage(team)
    workloads = [w for w in team.items("workloads") if not holds(w, "Finished")]
    pending = _pending_pods(team)
    events = explain.latest_events(team) if pending else {}
    order = {w["metadata"]["uid"]: i for i, w in enumerate(explain.in_line(workloads))}
    workloads.sort(key=lambda w: order.get(w["metadata"]["uid"], -1))

    short = {_asks(w)[0] for w in workloads if explain.lacks_quota(w)}
    jobs, lines = [], defaultdict[str, int](int)
    for workload in workloads:
        meta, spec = workload["metadata"], workload["spec"]
        owner = next(iter(meta.get("ownerReferences", ())), {"kind": "Workload", **meta})
        resource, asks = _asks(workload)
        lines[resource] += (waits := meta["uid"] in order)
        pods = pending.get((owner["kind"], owner["name"]), [])
        shortage = _shortage(workload, pools, asks) if waits and resource in short else ""
        state = explain.of_workload(workload, pods, events, shortage)
        given = workload.get("status", {}).get("admission", {}).get("podSetAssignments", [])
        jobs.append(
            Job(
                name=owner["name"],
                kind=owner["kind"],
                stage=state.stage,
                place=lines[resource] if waits else None,
                asks=asks,
                unit=names.unit(resource),
                pool=next(filter(None, (a.get("flavors", {}).get(resource) for a in given)), None),
                priority="low" if spec.get("priority", 0) < 0 else "normal",
                submitted=meta["creationTimestamp"],
                reason=state.reason,
                why=state.why,
            )
        )
    stages = ("running", "starting", "queued")
    return Status(team.name, pools, sorted(jobs, key=lambda job: stages.index(job.stage)))


def _pending_pods(team: Team) -> dict[tuple[str, str], list[Object]]:
    """By the kind and name of each thing that may own their Workload."""
    by_owner = defaultdict(list)
    for pod in team.items("pods", fields="status.phase=Pending"):
        meta = pod["metadata"]
        owners = [(owner["kind"], owner["name"]) for owner in meta.get("ownerReferences", ())]
        job_set = ("JobSet", meta.get("labels", {}).get(JOB_SET_LABEL))
        for owner in (("Pod", meta["name"]), job_set, *owners):
            by_owner[owner].append(pod)
    return by_owner


def _asks(workload: Object) -> tuple[str, float]:
    """The resource that rations it, and how much of that its pods want together."""
    totals = defaultdict[str, float](int)
    for pods in workload["spec"]["podSets"]:
        for container in pods["template"]["spec"]["containers"]:
            resources = container.get("resources", {})
            for name, value in (
                resources.get("limits", {}) | resources.get("requests", {})
            ).items():
                totals[name] += pods["count"] * amount(str(value))
    resource = next((name for name in totals if name.startswith("nvidia.com/")), names.CPU)
    return resource, totals[resource]


def _shortage(workload: Object, pools: list[Usage], asks: float) -> str:
    """What stands in the way in each pool that it may use."""
    allowed = {
        toleration.get("value")
        for pods in workload["spec"]["podSets"]
        for toleration in pods["template"]["spec"].get("tolerations", ())
        if toleration.get("key") == names.POOL_LABEL
    }
    parts = []
    for it in pools:
        if it.pool not in allowed:
            continue
        if it.used + asks > it.ceiling:
            parts.append(f"the team holds {it.used:g} of its {it.ceiling} {it.unit} in {it.pool}")
        elif it.used + asks > it.guarantee:
            parts.append(f"other teams hold the spare of {it.pool}")
    return "; ".join(parts)
