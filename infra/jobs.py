"""From a piece of work to the pool that suits it, and to the specs that run it there."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

from gpuyard.infra import names, quantity
from gpuyard.infra.capacity import Allocation, Share
from gpuyard.infra.catalogue import InstanceType
from gpuyard.infra.model import SpecError, seconds, suggest
from gpuyard.infra.spec.pool import Pool
from gpuyard.infra.spec.work import Work

Manifest = dict[str, Any]

CONTAINER = "main"
# How late a scheduled run may still start. Without one, a CronJob that missed 100 never runs again.
LATE_SECONDS = 3600
# A pod lost to a spot interruption or a drain is no failure of its job.
IGNORE_LOST_PODS = {
    "rules": [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    ]
}


@dataclass(frozen=True)
class Placement:
    """What each pod asks for, and the cheapest node that holds it."""

    pool_name: str
    pool: Pool
    node: InstanceType
    units: int
    """GPUs or slices."""
    millicpus: int
    mib: int
    pinned: bool
    """Whether it must stay in this pool, rather than take another of the team's that has room."""


def fair_part(pool: Pool, nodes: Collection[InstanceType]) -> tuple[int, int]:
    """The thousandths of a CPU and the MiB for each of a pool's units, that fill any of these."""
    return (
        min(node.free_millicpus // pool.units(node) for node in nodes),
        min(node.free_mib // pool.units(node) for node in nodes),
    )


def place(
    work: Work, allocations: Mapping[str, Allocation], shares: Mapping[str, Share], nodes: int = 1
) -> Placement:
    """The cheapest way for a team to run `nodes` such pods at once. Raises SpecError."""
    offered = _offered(work, {name: allocations[name].pool for name in shares})
    # MPS mounts its own /dev/shm, so one template cannot serve it and another way of sharing.
    pinned = bool(work.pool) or any(pool.mps for pool in offered.values())
    sized = [
        found
        for name, pool in offered.items()
        if (found := _size(work, name, pool, launchable(allocations[name], shares[name]), pinned))
    ]
    if not sized:
        sizes = [
            f"{name} {node.name} holds {_gpus(pool, node)}"
            f"{node.free_millicpus // 100 / 10} vCPUs and {node.free_mib // 1024} GiB"
            for name, pool in offered.items()
            for node in launchable(allocations[name], shares[name])
        ]
        mend = "; ".join(sizes) or "the team has no quota there and there is no spare"
        raise SpecError([f"fits no node that the team can launch; ask for less ({mend})"])
    most = {name: allocations[name].ceiling(shares[name]) for name in offered}
    able = [p for p in sized if nodes * (p.units or p.millicpus / 1000) <= most[p.pool_name]]
    if not able:
        held = ", ".join(f"{most[p.pool_name]} {p.pool.unit} in {p.pool_name}" for p in sized)
        raise SpecError([f"needs more than the team can ever hold ({held}); ask for less"])
    # An image built for x86 crashes on Arm.
    return min(able, key=lambda p: (p.pool.arch != "amd64", p.node.price / p.pool.units_per_gpu))


def _gpus(pool: Pool, node: InstanceType) -> str:
    units = pool.units(node)
    return f"{units} {pool.unit[: -1 if units == 1 else None]}, " if pool.has_gpus else ""


def launchable(allocation: Allocation, share: Share) -> list[InstanceType]:
    """The types, cheapest first, of which one node is within a team's limits."""
    pool, limit = allocation.pool, max(share.reserved, allocation.unreserved)
    return [node for node in pool.instance_types if pool.units(node) <= limit]


def _offered(work: Work, pools: Mapping[str, Pool]) -> dict[str, Pool]:
    if work.pool and work.pool not in pools:
        raise SpecError([f'no pool "{work.pool}" is open to the team; {suggest(work.pool, pools)}'])
    unit = "GPUs" if work.gpus else "slices" if work.slice else "vCPUs"
    if work.pool and unit == "vCPUs":
        unit = pools[work.pool].unit
    offered = {n: p for n, p in pools.items() if p.unit == unit and work.pool in (None, n)}
    if not offered:
        subject = f"the pool {work.pool} offers no" if work.pool else "no pool of the team offers"
        have = ", ".join(f"{name} ({pool.unit})" for name, pool in pools.items()) or "none"
        raise SpecError([f"{subject} {unit}; the team's pools are {have}"])
    return offered


def _size(
    work: Work, name: str, pool: Pool, nodes: list[InstanceType], pinned: bool
) -> Placement | None:
    units = (work.gpus or 1) if pool.has_gpus else 0
    millicpus = round((work.cpus or (0 if units else 1)) * 1000)
    mib = ceil((work.memory_gib or 0) * 1024)
    nodes = [
        node
        for node in nodes
        if units <= pool.units(node) and millicpus <= node.free_millicpus and mib <= node.free_mib
    ]
    if not nodes:
        return None
    cpu_each, mib_each = fair_part(pool, nodes)
    mib = mib or (units * mib_each or millicpus * mib_each // 1000)
    return Placement(name, pool, nodes[0], units, millicpus or units * cpu_each, mib, pinned)


def verbatim(text: str) -> str:
    """Kubernetes would expand `$(NAME)` in a command or a variable, and read `$$` as `$`."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def labels(work: Work) -> dict[str, str]:
    """For the Job itself."""
    return {names.PRIORITY_LABEL: work.priority}


def pod_template(
    work: Work, placement: Placement, *, claims: Collection[str] = (), apart: str | None = None
) -> Manifest:
    """A pod that needs no mutating policy. Each claim is mounted at `/<its name>`.

    `apart` is the team's name, where only anti-affinity keeps other teams off its GPU.
    """
    pool = placement.pool
    requests = {
        "cpu": quantity.millis(placement.millicpus),
        "memory": quantity.mebibytes(placement.mib),
    }
    volumes = {f"/{claim}": {"persistentVolumeClaim": {"claimName": claim}} for claim in claims}
    if not pool.mps:
        volumes["/dev/shm"] = {"emptyDir": {"medium": "Memory", "sizeLimit": requests["memory"]}}
    limits = {"limits": {pool.resource: str(placement.units)}} if placement.units else {}
    container: Manifest = {
        "name": CONTAINER,
        "image": work.image,
        "resources": {"requests": requests, **limits},
        "command": [verbatim(word) for word in work.command],
        "env": [{"name": key, "value": verbatim(value)} for key, value in work.env.items()],
        "envFrom": [{"secretRef": {"name": name}} for name in work.secrets],
        "volumeMounts": [{"name": path.split("/")[-1], "mountPath": path} for path in volumes],
    }
    spec: Manifest = {
        "restartPolicy": "Never",
        "containers": [_filled(container)],
        "volumes": [{"name": path.split("/")[-1], **source} for path, source in volumes.items()],
        "nodeSelector": pool.selector(placement.pool_name) if placement.pinned else None,
        "affinity": apart and pool.resource == names.SLICE and _apart(apart),
        "tolerations": [
            *([{**names.GPU_TAINT, "operator": "Exists"}] if pool.has_gpus else []),
            {**names.pool_taint(placement.pool_name), "operator": "Equal"},
        ],
    }
    return {"spec": _filled(spec)}


def _filled(fields: Manifest) -> Manifest:
    return {key: value for key, value in fields.items() if value}


def apart_from_others(team: str) -> Manifest:
    """An anti-affinity term: no node that runs a pod of another team."""
    others = [
        {"key": names.TEAM_LABEL, "operator": "Exists"},
        {"key": names.TEAM_LABEL, "operator": "NotIn", "values": [team]},
    ]
    return {
        "topologyKey": names.HOSTNAME_LABEL,
        "labelSelector": {},
        "namespaceSelector": {"matchExpressions": others},
    }


def _apart(team: str) -> Manifest:
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [apart_from_others(team)]}
    return {"podAntiAffinity": required}


def job_spec(work: Work, template: Manifest) -> Manifest:
    deadline = {"activeDeadlineSeconds": seconds(work.time)} if work.time else {}
    return {
        "backoffLimit": work.retries,
        "podFailurePolicy": IGNORE_LOST_PODS,
        **deadline,
        "template": template,
    }


def cron_job_spec(
    job: Manifest, job_labels: Mapping[str, str], *, cron: str, time_zone: str
) -> Manifest:
    """A run that is still queued or running holds back the next."""
    return {
        "schedule": cron,
        "timeZone": time_zone,
        "concurrencyPolicy": "Forbid",
        "startingDeadlineSeconds": LATE_SECONDS,
        "jobTemplate": {"metadata": {"labels": dict(job_labels)}, "spec": job},
    }
