"""Kueue: its controller, a flavor for each pool, and the cohort that owns the spare."""

from __future__ import annotations

import json
from collections.abc import Mapping
from math import ceil

import pulumi

from gpuyard.components import objects
from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.infra import names, quantity
from gpuyard.infra.capacity import Allocation, cheapest_first
from gpuyard.infra.spec.pool import Pool
from gpuyard.infra.versions import PINNED, Versions

API = "kueue.x-k8s.io/v1beta2"
NAMESPACE = names.KUEUE_NAMESPACE
TENANT_NAMESPACES = {"matchExpressions": [{"key": names.TEAM_LABEL, "operator": "Exists"}]}


class Kueue(pulumi.ComponentResource):
    """With `chart=False`, a controller with `configuration()` must already be running."""

    cohort: pulumi.Resource
    """Created last, so a queue that depends on it finds its flavors and a working webhook."""

    def __init__(
        self,
        name: str,
        *,
        allocations: Mapping[str, Allocation],
        replicas: int = 1,
        chart: bool = True,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Kueue", name, None, opts)
        controller = [self._install(name, replicas, versions)] if chart else []
        pools = {key: allocation.pool for key, allocation in allocations.items()}
        bodies = [
            *(flavor(key, pool) for key, pool in pools.items()),
            gpu_host_flavor(),
            *(
                manifest(API, "WorkloadPriorityClass", key, value=value)
                for key, value in names.PRIORITIES.items()
            ),
        ]
        shared = [
            create(self, f"{name}-{body['metadata']['name']}", body, depends_on=controller)
            for body in bodies
        ]
        spare = {
            key: {r: {"nominalQuota": q} for r, q in amounts(a.pool, a.spare).items()}
            for key, a in allocations.items()
        }
        cohort = manifest(
            API, "Cohort", names.COHORT, spec={"resourceGroups": resource_groups(pools, spare)}
        )
        self.cohort = create(self, name, cohort, depends_on=shared)
        self.register_outputs({})

    def _install(self, name: str, replicas: int, versions: Versions) -> pulumi.Resource:
        """The chart, and then a Job that ends only once the webhook answers.

        The webhook refuses connections for a moment after its Deployment is available, and
        Pulumi does not retry.
        """
        namespace = create(self, name, objects.namespace(NAMESPACE))
        chart = objects.release(
            self,
            name,
            chart="oci://registry.k8s.io/kueue/charts/kueue",
            version=versions.kueue,
            namespace=NAMESPACE,
            values=chart_values(replicas),
            depends_on=[namespace],
        )
        probe, child = "gpuyard-webhook-probe", f"{name}-probe"
        files = {"flavor.json": json.dumps(manifest(API, "ResourceFlavor", "webhook.probe"))}
        needs = [
            create(self, child, body, depends_on=[namespace])
            for body in (
                manifest("v1", "ServiceAccount", probe, NAMESPACE),
                manifest("v1", "ConfigMap", probe, NAMESPACE, data=files),
            )
        ]
        binding = objects.grant(
            self,
            child,
            role=probe,
            namespace=None,
            rules=[objects.rule("kueue.x-k8s.io", "resourceflavors", "create")],
            subjects=[objects.service_account(probe, NAMESPACE)],
        )
        command = [
            "kubectl",
            "create",
            "--dry-run=server",
            "--validate=false",
            "-f",
            "/files/flavor.json",
        ]
        template = objects.chore_pod(probe, versions.kubectl_image, probe, command)
        # A new template replaces the Job, so it also runs after the controller restarts.
        template["metadata"] = {"annotations": {f"{names.DOMAIN}/kueue": versions.kueue}}
        spec = {"completions": 3, "backoffLimit": 6, "template": template}
        job = manifest("batch/v1", "Job", probe, NAMESPACE, spec=spec)
        return create(self, child, job, depends_on=[chart, binding, *needs])


def configuration() -> Manifest:
    """The controller's settings. They replace the chart's whole, so all are stated."""
    workers = {"Job.batch": 10, "Pod": 10, "Workload.kueue.x-k8s.io": 10}
    # These only write totals. With one worker, a busy API server gets fewer of them, not a backlog.
    workers |= {f"{kind}.kueue.x-k8s.io": 1 for kind in ("LocalQueue", "ClusterQueue")}
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": ":8081"},
        "metrics": {"bindAddress": ":8443", "enableClusterQueueResources": True},
        "webhook": {"port": 9443},
        "leaderElection": {"leaderElect": True, "resourceName": "c1f6bfd2.kueue.x-k8s.io"},
        "controller": {"groupKindConcurrency": workers},
        "clientConnection": {"qps": 300, "burst": 500},
        "manageJobsWithoutQueueName": True,
        "managedJobsNamespaceSelector": TENANT_NAMESPACES,
        "integrations": {
            "frameworks": [
                "batch/job",
                "jobset.x-k8s.io/jobset",
                "pod",
                "deployment",
                "statefulset",
            ]
        },
        "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]},
        # Time for a node to boot and pull a large image. There is no limit on retries, which
        # would leave jobs dead after EC2 runs short.
        "waitForPodsReady": {"timeout": "30m", "blockAdmission": False},
        "resources": {
            "excludeResourcePrefixes": ["ephemeral-storage", "hugepages-", "vpc.amazonaws.com/"]
        },
        "objectRetentionPolicies": {"workloads": {"afterFinished": "1h"}},
    }


def chart_values(replicas: int) -> Manifest:
    memory = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"memory": "2Gi"}}
    return {
        "managerConfig": {"controllerManagerConfigYaml": json.dumps(configuration(), indent=1)},
        "controllerManager": {
            "replicas": replicas,
            "podDisruptionBudget": {"enabled": replicas > 1},
            "manager": {"resources": memory},
        },
    }


def flavor(name: str, pool: Pool) -> Manifest:
    spec = {"nodeLabels": pool.selector(name), "nodeTaints": [names.pool_taint(name)]}
    return manifest(API, "ResourceFlavor", name, spec=spec)


def gpu_host_flavor() -> Manifest:
    """Counts the CPU and memory of GPU pods, so that they take nothing from CPU pools."""
    spec = {"nodeTaints": [names.GPU_TAINT]}
    return manifest(API, "ResourceFlavor", names.GPU_HOST_FLAVOR, spec=spec)


def amounts(pool: Pool, units: int) -> dict[str, str]:
    """So many of a pool's units, by the resources that its flavor counts."""
    if pool.has_gpus:
        return {pool.resource: quantity.count(units)}
    gib = max(ceil(units * node.memory_gib / node.cpus) for node in pool.instance_types)
    return {names.CPU: quantity.count(units), "memory": quantity.mebibytes(gib * 1024)}


def resource_groups(
    pools: Mapping[str, Pool], quotas: Mapping[str, Mapping[str, Manifest]]
) -> list[Manifest]:
    """Arrange quotas, given by flavor and resource, with the cheapest pool first in each group."""
    order = [*cheapest_first(pools), names.GPU_HOST_FLAVOR]
    groups: dict[tuple[str, ...], list[Manifest]] = {}
    for name in filter(quotas.__contains__, order):
        resources = [{"name": resource, **quota} for resource, quota in quotas[name].items()]
        groups.setdefault(tuple(quotas[name]), []).append({"name": name, "resources": resources})
    return [{"coveredResources": list(key), "flavors": groups[key]} for key in sorted(groups)]
