"""The two things compared, each on a sandbox of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.workloads import Work
from gpuyard.components import kueue
from gpuyard.components.node_pool import requirement
from gpuyard.components.objects import Manifest, manifest
from gpuyard.infra import names
from gpuyard.infra.catalogue import InstanceType
from gpuyard.infra.spec.loading import load
from gpuyard.sandbox.box import Sandbox
from gpuyard.sandbox.settings import Settings
from gpuyard.stacks.local import NODE_CLASS

# What the Kueue chart configures, less the frameworks whose CRDs are absent.
CHART_DEFAULTS = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "controller": {
        "groupKindConcurrency": {
            "Job.batch": 5,
            "Pod": 5,
            "Workload.kueue.x-k8s.io": 10,
            "LocalQueue.kueue.x-k8s.io": 5,
            "ClusterQueue.kueue.x-k8s.io": 5,
        }
    },
    "clientConnection": {"qps": 300, "burst": 500},
    "integrations": {
        "frameworks": ["batch/job", "jobset.x-k8s.io/jobset", "pod", "deployment", "statefulset"]
    },
}


@dataclass(frozen=True)
class Side:
    box: Sandbox
    slices: bool = False
    context: str | None = None
    """Who submits, if not a member of the job's team."""

    def job(self, work: Work, seconds: float) -> Manifest:
        resource = names.SLICE if self.slices and work.shareable else names.GPU
        requests = {"cpu": f"{work.millicpus}m", "memory": f"{work.mib}Mi"}
        resources = {"requests": requests, "limits": {resource: work.gpus}}
        container = {"name": "main", "image": "trainer", "resources": resources}
        template = {
            "metadata": {"annotations": run_for(seconds)},
            "spec": {"restartPolicy": "Never", "containers": [container]},
        }
        spec = {"template": template, "backoffLimit": 1000}
        # Without it, the baseline's Kueue ignores a job that arrives before it has seen the queue.
        labels = {names.QUEUE_LABEL: names.QUEUE}
        space = names.namespace(work.team)
        return manifest("batch/v1", "Job", work.name, space, labels=labels, spec=spec)


def run_for(seconds: float) -> dict[str, str]:
    return {names.SIMULATED_RUN_TIME: f"{max(seconds, 0):.3f}s"}


@contextmanager
def sandbox(settings: Settings | None = None) -> Iterator[Sandbox]:
    with TemporaryDirectory(prefix="gpuyard-bench-") as folder:
        box = Sandbox(Path(folder), settings)
        try:
            yield box
        finally:
            box.stop()


def config(values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"gpuyard:{key}": value for key, value in values.items()}


@contextmanager
def gpuyard(values: Mapping[str, Any], settings: Settings) -> Iterator[Side]:
    with sandbox(settings) as box:
        box.up(config(values), "--skip-preview", quiet=True)
        yield Side(box, slices=any("timeSlices" in pool for pool in values["pools"].values()))


@contextmanager
def baseline(
    nodes: Sequence[InstanceType], teams: Sequence[str], gpus: int, idle: int, settings: Settings
) -> Iterator[Side]:
    """What people commonly deploy: one consolidating NodePool, and a queue per team."""
    with sandbox(replace(settings, kueue=CHART_DEFAULTS)) as box:
        box.start(load({"pools": {"any": {"instanceTypes": "g5.xlarge", "maxGpus": 1}}}))
        objects = [*_nodes(nodes, gpus, idle), *_queues(teams, gpus)]
        box.cluster.kubectl("create", "--filename=-", objects=objects)
        yield Side(box, context="admin")


def _nodes(nodes: Sequence[InstanceType], gpus: int, idle: int) -> Iterator[Manifest]:
    space = names.GPU_OPERATOR_NAMESPACE
    yield manifest("v1", "Namespace", space)
    data = {names.WHOLE_GPUS: "version: v1"}
    yield manifest("v1", "ConfigMap", names.PLUGIN_CONFIG_MAP, space, data=data)
    yield manifest(f"{NODE_CLASS['group']}/v1alpha1", NODE_CLASS["kind"], NODE_CLASS["name"])
    requirements = [
        requirement(names.INSTANCE_TYPE_LABEL, *(node.name for node in nodes)),
        requirement(names.CAPACITY_TYPE_LABEL, "on-demand"),
    ]
    template = {
        "nodeClassRef": NODE_CLASS,
        "requirements": requirements,
        "taints": [names.GPU_TAINT],
    }
    disruption = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": f"{idle}s"}
    spec = {"template": {"spec": template}, "limits": {names.GPU: gpus}, "disruption": disruption}
    yield manifest("karpenter.sh/v1", "NodePool", "gpus", spec=spec)


def _queues(teams: Sequence[str], gpus: int) -> Iterator[Manifest]:
    tolerations = [{**names.GPU_TAINT, "operator": "Exists"}]
    yield manifest(kueue.API, "ResourceFlavor", "gpus", spec={"tolerations": tolerations})
    quotas = {"cpu": "1M", "memory": "1Pi", names.GPU: str(gpus // len(teams))}
    resources = [{"name": name, "nominalQuota": quota} for name, quota in quotas.items()]
    group = {
        "coveredResources": list(quotas),
        "flavors": [{"name": "gpus", "resources": resources}],
    }
    spec = {"cohortName": "all", "namespaceSelector": {}, "resourceGroups": [group]}
    for space in map(names.namespace, teams):
        yield manifest("v1", "Namespace", space)
        yield manifest(kueue.API, "ClusterQueue", space, spec=spec)
        yield manifest(kueue.API, "LocalQueue", names.QUEUE, space, spec={"clusterQueue": space})
