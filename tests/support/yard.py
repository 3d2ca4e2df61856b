"""A sandbox as tests use it: deploy a stack file, act as a member, and watch the cluster."""

import copy
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from lightkube import ApiError, Client, KubeConfig
from lightkube.generic_resource import create_global_resource, create_namespaced_resource
from lightkube.types import CascadeType

from gpuyard.infra import names, stack_file
from gpuyard.sandbox.box import Sandbox

ROOT = Path(__file__).resolve().parents[2]
GPU, SLICE = "nvidia.com/gpu", "nvidia.com/gpu.shared"
POOL, TEAM, TYPE = "gpuyard.dev/pool", "gpuyard.dev/team", "node.kubernetes.io/instance-type"

_GROUPS = {
    "v1": "Node* Namespace* Pod Service ConfigMap Secret PersistentVolumeClaim Event",
    "batch/v1": "Job CronJob",
    "apps/v1": "Deployment StatefulSet ReplicaSet",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "jobset.x-k8s.io/v1alpha2": "JobSet",
    "karpenter.sh/v1": "NodeClaim* NodePool*",
    "karpenter.sh/v1alpha1": "NodeOverlay*",
    "kueue.x-k8s.io/v1beta2": "Workload LocalQueue ClusterQueue*",
}
WORK = "CronJob JobSet Job HorizontalPodAutoscaler Deployment StatefulSet Service Pod"
WORK += " PersistentVolumeClaim"


def _resource(api_version, kind):
    group, _, version = api_version.rpartition("/")
    make = create_global_resource if kind.endswith("*") else create_namespaced_resource
    kind = kind.removesuffix("*")
    return kind, make(group, version, kind, f"{kind.lower()}s")


KINDS = dict(_resource(api, kind) for api, kinds in _GROUPS.items() for kind in kinds.split())
CLUSTER_WIDE = {k[:-1] for kinds in _GROUPS.values() for k in kinds.split() if k.endswith("*")}


def local_config(**overrides):
    """Pulumi.local.yaml, with these `gpuyard:` keys replaced."""
    config = stack_file.read(ROOT / "Pulumi.local.yaml")
    return config | {f"gpuyard:{key}": value for key, value in overrides.items()}


def pod(*, gpus=0, slices=0, limits=None, pool=None, run_for="1h", image="trainer", **spec):
    """A pod template. Further keywords are fields of its spec."""
    limits = {k: v for k, v in ({GPU: gpus, SLICE: slices} | (limits or {})).items() if v}
    container = {"name": "main", "image": image, "resources": {"limits": limits}}
    selector = {"nodeSelector": {POOL: pool}} if pool else {}
    return {
        "metadata": {"annotations": {"sandbox.gpuyard.dev/run-for": run_for}},
        "spec": {"restartPolicy": "Never", "containers": [container], **selector, **spec},
    }


def job(name, *, pods=1, labels=None, **template):
    """A plain Job. Further keywords are those of `pod`."""
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"parallelism": pods, "completions": pods, "template": pod(**template)},
    }


def claim(name, **fields):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    return kind | {"metadata": {"name": name, "namespace": "team-vision"}, "spec": spec | fields}


def until(probe, seconds=90):
    """The first true result of `probe`."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.25)
    return result


def stays(probe, seconds=6):
    """That `probe` remains true while the controllers have time to act."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert probe()
        time.sleep(0.25)


def condition(item, kind):
    """An object's condition of this type, if it is true."""
    found = item.get("status", {}).get("conditions") or []
    return next((c for c in found if c["type"] == kind and c["status"] == "True"), None)


class Yard:
    def __init__(self, box: Sandbox):
        self.box, self.kubeconfig, self.config = box, box.kubeconfig, None
        self.client = cache(self._client)

    def _client(self, context="admin"):
        config = KubeConfig.from_file(self.kubeconfig).get(context_name=context)
        return Client(config, trust_env=False, timeout=60)

    def deploy(self, config=None, **overrides):
        """`pulumi up`, unless this is deployed already. By default, `local_config(**overrides)`."""
        config = config or local_config(**overrides)
        if config != self.config:
            self.config = None
            output = self.box.up(config, "--skip-preview", quiet=True)
            self.config = copy.deepcopy(config)
            return output

    def kubectl(self, context, *arguments, objects=(), check=True):
        """`objects` are its standard input."""
        return self.box.cluster.kubectl(
            f"--context={context}", *arguments, objects=objects, check=check
        )

    def submit(self, team, *objects, dry_run=False):
        """Create objects as a member, and return the last as the server has it."""
        for item in objects:
            created = self.client(team).create(KINDS[item["kind"]](item), dry_run=dry_run)
        return created

    def refusal(self, team, item):
        """Why a member may not create an object, or None if it may. Nothing is stored."""
        try:
            self.submit(team, item, dry_run=True)
        except ApiError as error:
            return error.status.message

    def get(self, kind, team=None, **labels):
        """Every object of a kind, as a dict: in a team's namespace, or in all."""
        space = None if kind in CLUSTER_WIDE else names.namespace(team) if team else "*"
        return list(self.client().list(KINDS[kind], namespace=space, labels=labels))

    def delete(self, kind, team, *names_):
        for name in names_:
            with suppress(ApiError):
                space = None if kind in CLUSTER_WIDE else names.namespace(team)
                cascade = CascadeType.BACKGROUND
                self.client().delete(KINDS[kind], name, namespace=space, cascade=cascade)

    def running(self, team=None):
        """The pods that are running."""
        pods = self.get("Pod", team)
        return [p for p in pods if p["status"]["phase"] == "Running" and not leaving(p)]

    def run(self, team, *jobs):
        """Submit Jobs, wait until all their pods run, and return the nodes that they are on."""
        self.submit(team, *jobs)
        ours = {item["metadata"]["name"] for item in jobs}

        def placed():
            pods = [
                p for p in self.running(team) if p["metadata"]["labels"].get("job-name") in ours
            ]
            return len(pods) == sum(item["spec"]["parallelism"] for item in jobs) and pods

        hosts = {p["spec"]["nodeName"] for p in until(placed)}
        return [node for node in self.get("Node") if node["metadata"]["name"] in hosts]

    def clear(self):
        """Remove all teams' work, and the nodes, without waiting for them to fall idle."""

        def empty():
            left = [(kind, item["metadata"]) for kind in WORK.split() for item in self.get(kind)]
            left = [(k, meta) for k, meta in left if meta["namespace"].startswith("team-")]
            for kind, meta in left:
                self.delete(kind, meta["namespace"].removeprefix("team-"), meta["name"])
            if not left:
                left = [(kind, item) for kind in ("NodeClaim", "Node") for item in self.get(kind)]
                for kind, item in left:
                    self.delete(kind, None, item["metadata"]["name"])
            return not left and not [
                w for w in self.get("Workload") if not condition(w, "Finished")
            ]

        until(empty)


def leaving(item):
    return "deletionTimestamp" in item["metadata"]


def label(items, key):
    """That label of each item, sorted."""
    return sorted(item["metadata"]["labels"].get(key, "") for item in items)
