"""Submits jobs on a clock that runs fast, and records what the cluster does with them."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from math import inf
from typing import Any

from lightkube import ApiError, Client, KubeConfig
from lightkube.generic_resource import create_global_resource, create_namespaced_resource
from lightkube.types import PatchType

from benchmarks.sides import Side, run_for
from benchmarks.workloads import HOUR, Work
from gpuyard.client.cluster import holds
from gpuyard.infra import names
from gpuyard.infra.catalogue import InstanceType, catalogue

Claims = create_global_resource("karpenter.sh", "v1", "NodeClaim", "nodeclaims")
Nodes = create_global_resource("", "v1", "Node", "nodes")
Pods = create_namespaced_resource("", "v1", "Pod", "pods")
Jobs = create_namespaced_resource("batch", "v1", "Job", "jobs")

PATIENCE_SECONDS = 1800


@dataclass
class Run:
    """One pod. Times are on the fast clock."""

    work: Work
    node: str = ""
    scheduled: float | None = None
    started: float | None = None
    ended: float | None = None
    succeeded: bool = False


@dataclass
class Lease:
    """One node."""

    launched: float
    kind: InstanceType | None = None
    node: str = ""
    ready: float | None = None
    released: float | None = None


@dataclass
class Record:
    runs: dict[str, Run] = field(default_factory=dict)
    leases: dict[str, Lease] = field(default_factory=dict)

    def billed(self) -> list[tuple[float, float, InstanceType]]:
        """Each node, from its launch until it was released and its last pod had ended."""
        last = {run.node: run.ended or 0 for run in sorted(self.runs.values(), key=_end)}
        return [
            (lease.launched, max(lease.released or 0, last.get(lease.node, 0)), lease.kind)
            for lease in self.leases.values()
            if lease.kind
        ]

    @property
    def dollars(self) -> float:
        return sum((end - start) / HOUR * kind.price for start, end, kind in self.billed())

    @property
    def stopped(self) -> list[Run]:
        """Pods that started and did not finish."""
        return [run for run in self.runs.values() if run.started is not None and not run.succeeded]

    @property
    def late(self) -> list[Run]:
        """Those that reached a node which was already going."""
        gone = {lease.node: lease.released or inf for lease in self.leases.values()}
        return [run for run in self.stopped if (run.scheduled or 0) >= gone[run.node]]

    @property
    def waits(self) -> list[float]:
        """From each job's arrival until it first ran."""
        first: dict[Work, float] = {}
        for run in self.runs.values():
            if run.started is not None:
                first.setdefault(run.work, run.started - run.work.arrives)
        return sorted(first.values())


def _end(run: Run) -> float:
    return run.ended or 0


class Replay:
    """With `idle`, it releases each node that has been empty for so long on the fast clock.

    Karpenter would, but it polls and then waits on the real clock, for about 20 seconds in all.
    """

    def __init__(self, side: Side, jobs: list[Work], speed: float = 1, idle: float | None = None):
        self.side, self.speed, self.idle = side, speed, idle
        self.jobs = {(names.namespace(work.team), work.name): work for work in jobs}
        self.record = Record()
        self.client = cache(self._client)
        self.lock = threading.Lock()
        self.start = time.monotonic()

    def _client(self, context: str) -> Client:
        config = KubeConfig.from_file(self.side.box.kubeconfig).get(context_name=context)
        return Client(config, trust_env=False, timeout=120)  # type: ignore[arg-type]

    def now(self) -> float:
        return (time.monotonic() - self.start) * self.speed

    def run(self, *, drain: bool = True) -> Record:
        """Until every job has succeeded and, with `drain`, every node has been released."""
        queue = sorted(self.jobs.values(), key=lambda work: work.arrives, reverse=True)
        for context in {self.side.context or work.team for work in queue}:
            self.client(context)
        self._watch(Claims, self._on_claim)
        self._watch(Pods, self._on_pod, namespace="*")
        self.start = time.monotonic()
        deadline = max(work.arrives + work.runs for work in queue) + PATIENCE_SECONDS * self.speed
        with ThreadPoolExecutor(8) as senders:
            sent = []
            while not self._done(drain):
                while queue and queue[-1].arrives <= self.now():
                    sent.append(senders.submit(self._submit, queue.pop()))
                while sent and sent[0].done():
                    sent.pop(0).result()
                for name in self._fallen_idle():
                    senders.submit(self._release, name)
                if self.now() > deadline:
                    raise TimeoutError("jobs or nodes are stuck")
                time.sleep(0.05)
        return self.record

    def _done(self, drain: bool) -> bool:
        with self.lock:
            done = {
                run.work.name + run.work.team for run in self.record.runs.values() if run.succeeded
            }
            held = any(lease.released is None for lease in self.record.leases.values())
        return len(done) == len(self.jobs) and not (drain and held)

    def _submit(self, work: Work) -> None:
        job = Jobs.from_dict(self.side.job(work, work.runs / self.speed))
        self.client(self.side.context or work.team).create(job)

    def _release(self, name: str) -> None:
        """As Karpenter does: close the node to pods, look again, and only then delete it."""
        admin, lease = self.client("admin"), self.record.leases[name]

        def cordon(closed: bool) -> None:
            patch = {"spec": {"unschedulable": closed}}
            admin.patch(Nodes, lease.node, patch, patch_type=PatchType.MERGE)

        cordon(True)
        time.sleep(0.3)
        bound = admin.list(Pods, namespace="*", fields={"spec.nodeName": lease.node})
        if any(pod["status"]["phase"] in ("Pending", "Running") for pod in bound):
            lease.released = None
            cordon(False)
        else:
            admin.delete(Claims, name)

    def _fallen_idle(self) -> list[str]:
        if self.idle is None:
            return []
        with self.lock:
            runs, now = list(self.record.runs.values()), self.now()
            busy = {run.node for run in runs if run.ended is None}
            emptied = {run.node: run.ended for run in sorted(runs, key=_end) if run.node}
            # A node that no pod has reached gets two real seconds, so that one can.
            unused = 2 * self.speed
            idle = {
                name: lease
                for name, lease in self.record.leases.items()
                if lease.released is None
                and lease.ready is not None
                and lease.node not in busy
                and now > (emptied.get(lease.node) or lease.ready + unused) + self.idle
            }
            for lease in idle.values():
                lease.released = now
        return list(idle)

    def _watch(self, kind: Any, handle: Callable[[Any, bool], None], **where: Any) -> None:
        def watch() -> None:
            # It ends with the sandbox.
            with suppress(Exception):
                for event, item in self._client("admin").watch(kind, **where):
                    with self.lock:
                        handle(item, event == "DELETED" or "deletionTimestamp" in item["metadata"])

        threading.Thread(target=watch, daemon=True).start()

    def _on_claim(self, claim: Any, leaving: bool) -> None:
        lease = self.record.leases.setdefault(claim["metadata"]["name"], Lease(self.now()))
        lease.kind = catalogue().get(claim["metadata"]["labels"].get(names.INSTANCE_TYPE_LABEL))
        lease.node = claim.get("status", {}).get("nodeName", "")
        if lease.ready is None and holds(claim, "Initialized"):
            lease.ready = self.now()
        if leaving and lease.released is None:
            lease.released = self.now()

    def _on_pod(self, pod: Any, leaving: bool) -> None:
        meta, phase, runs = pod["metadata"], pod["status"]["phase"], self.record.runs
        if meta["uid"] not in runs:
            work = self.jobs[meta["namespace"], meta["labels"]["job-name"]]
            self._resume(meta, work)
            runs[meta["uid"]] = Run(work)
        run = runs[meta["uid"]]
        if not run.node and "nodeName" in pod["spec"]:
            run.node, run.scheduled = pod["spec"]["nodeName"], self.now()
        if run.started is None and phase != "Pending" and "startTime" in pod["status"]:
            run.started = self.now()
        if run.ended is None and (leaving or phase == "Succeeded"):
            run.ended = self.now()
        run.succeeded |= phase == "Succeeded"

    def _resume(self, meta: Any, work: Work) -> None:
        """An evicted job loses none of its progress."""
        earlier = [run for run in self.record.runs.values() if run.work is work and run.started]
        if earlier:
            done = sum((run.ended or self.now()) - (run.started or 0) for run in earlier)
            patch = {"metadata": {"annotations": run_for((work.runs - done) / self.speed)}}
            with suppress(ApiError):
                self.client("admin").patch(
                    Pods,
                    meta["name"],
                    patch,
                    namespace=meta["namespace"],
                    patch_type=PatchType.MERGE,
                )
