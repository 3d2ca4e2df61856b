"""Prometheus and Grafana, with GPU, queue and node metrics."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from importlib.resources import files

import pulumi
import yaml

from gpuyard.components import objects
from gpuyard.components.helm_values import merged
from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.infra import names, quantity
from gpuyard.infra.model import seconds
from gpuyard.infra.spec import addons
from gpuyard.infra.spec.pool import Pool
from gpuyard.infra.versions import PINNED, Versions

API = "monitoring.coreos.com/v1"
NAMESPACE = "monitoring"
CHART = "kube-prometheus-stack"
# Prometheus reads only the monitors and rules that have its release's label.
SELECTED = {"release": CHART}
QUERIES = files(__package__) / "monitoring.yaml"


class Monitoring(pulumi.ComponentResource):
    """kube-prometheus-stack, with scrapes, rules and a dashboard for these pools.

    With `own_nodes`, each node serves one team, which is charged for all of it. Otherwise a team
    is charged for the GPUs, slices and vCPUs that it holds.
    """

    def __init__(
        self,
        name: str,
        *,
        pools: Mapping[str, Pool],
        settings: addons.Monitoring,
        karpenter: bool = True,
        own_nodes: bool = True,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Monitoring", name, None, opts)
        child = f"{name}.monitoring"
        # The node exporter reads the host.
        namespace = create(self, child, objects.namespace(NAMESPACE, "privileged"))
        chart = objects.release(
            self,
            child,
            chart=f"oci://ghcr.io/prometheus-community/charts/{CHART}",
            version=versions.kube_prometheus_stack,
            namespace=NAMESPACE,
            values=merged(chart_values(settings), settings.values),
            depends_on=[namespace],
        )
        queries = yaml.safe_load(QUERIES.read_text())
        cost = queries["cost"]["by node" if own_nodes else "by share"]
        group = {"name": "gpuyard", "rules": [*constants(pools), *queries["rules"], cost]}
        board = {"gpuyard.json": json.dumps(dashboard(queries["panels"]))}
        for body in (
            *monitors(karpenter),
            manifest(
                API,
                "PrometheusRule",
                "gpuyard",
                NAMESPACE,
                labels=SELECTED,
                spec={"groups": [group]},
            ),
            manifest(
                "v1",
                "ConfigMap",
                "gpuyard",
                NAMESPACE,
                labels={"grafana_dashboard": "1"},
                data=board,
            ),
        ):
            create(self, f"{child}-{body['metadata']['name']}", body, depends_on=[chart])
        self.register_outputs({})


def chart_values(settings: addons.Monitoring) -> Manifest:
    """With no password given, Grafana's chart makes a random one, and keeps it over upgrades."""
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": quantity.mebibytes(settings.disk_gib * 1024)}},
    }
    prometheus = {
        "retention": f"{seconds(settings.retention)}s",
        # A full disk stops Prometheus, and compaction needs room.
        "retentionSize": f"{settings.disk_gib * 1024 * 4 // 5}MiB",
        "storageSpec": {"volumeClaimTemplate": {"spec": claim}},
        "resources": {"requests": {"cpu": "200m", "memory": "2Gi"}},
    }
    node_labels = ",".join((names.POOL_LABEL, names.TEAM_LABEL, names.INSTANCE_TYPE_LABEL))
    unreachable = ("kubeControllerManager", "kubeEtcd", "kubeProxy", "kubeScheduler")
    return {
        "prometheus": {"prometheusSpec": prometheus},
        "kube-state-metrics": {"metricLabelsAllowlist": [f"nodes=[{node_labels}]"]},
        # By default Grafana reads every Secret, and loads dashboards from any team's ConfigMaps.
        "grafana": {
            "rbac": {"namespaced": True},
            "sidecar": {"dashboards": {"searchNamespace": NAMESPACE}},
        },
        # Managed control planes hide these, and each would raise an alert that never clears.
        **{part: {"enabled": False} for part in unreachable},
    }


def monitors(karpenter: bool) -> Iterator[Manifest]:
    def monitor(name: str, space: str, labels: Manifest, **endpoint: object) -> Manifest:
        spec = {
            "namespaceSelector": {"matchNames": [space]},
            "selector": {"matchLabels": labels},
            "endpoints": [endpoint],
        }
        return manifest(API, "ServiceMonitor", name, NAMESPACE, labels=SELECTED, spec=spec)

    yield monitor(
        "dcgm",
        names.GPU_OPERATOR_NAMESPACE,
        {"app": "nvidia-dcgm-exporter"},
        port="gpu-metrics",
        # So that `namespace` is that of the pod on the GPU, and not the exporter's.
        honorLabels=True,
        relabelings=[
            {
                "action": "replace",
                "sourceLabels": ["__meta_kubernetes_pod_node_name"],
                "targetLabel": "node",
            }
        ],
    )
    # Kueue asks for the right to get /metrics, which the chart gives Prometheus. It signs its
    # own certificate.
    yield monitor(
        "kueue",
        names.KUEUE_NAMESPACE,
        {"app.kubernetes.io/name": "kueue", "app.kubernetes.io/component": "metrics-service"},
        port="https",
        scheme="https",
        bearerTokenFile="/var/run/secrets/kubernetes.io/serviceaccount/token",
        tlsConfig={"insecureSkipVerify": True},
    )
    if karpenter:
        labels = {"app.kubernetes.io/name": "karpenter"}
        yield monitor("karpenter", "kube-system", labels, port="http-metrics")


def constants(pools: Mapping[str, Pool]) -> Iterator[Manifest]:
    """What the spec knows and no exporter does, as series that queries can join."""

    def series(record: str, value: float, **labels: str) -> Manifest:
        return {"record": f"gpuyard:{record}", "expr": f"vector({value!r})", "labels": labels}

    for name, pool in pools.items():
        unit = {"pool": name, "resource": pool.resource}
        if pool.has_gpus:
            yield series("units_per_gpu", pool.units_per_gpu, **unit)
        price = min(node.price / pool.units(node) for node in pool.instance_types)
        yield series("unit_dollars_per_hour", price, **unit)
        for node in pool.instance_types:
            yield series(
                "node_dollars_per_hour",
                node.price,
                label_gpuyard_dev_pool=name,
                label_node_kubernetes_io_instance_type=node.name,
            )


def dashboard(panels: list[Manifest]) -> Manifest:
    """Two panels to a row. A total is one query at the end of the chosen time range."""
    source = {"type": "prometheus", "uid": "prometheus"}
    return {
        "uid": "gpuyard",
        "title": "GPUs by team",
        "schemaVersion": 39,
        "time": {"from": "now-7d", "to": "now"},
        "panels": [
            {
                "id": n + 1,
                "title": panel["title"],
                "type": "bargauge" if panel.get("total") else "timeseries",
                "gridPos": {"x": n % 2 * 12, "y": n // 2 * 8, "w": 12, "h": 8},
                "datasource": source,
                "fieldConfig": {"defaults": {"unit": panel.get("unit", "short"), "min": 0}},
                "targets": [
                    {
                        "refId": "A",
                        "expr": panel["expr"],
                        "legendFormat": panel["legend"],
                        "instant": bool(panel.get("total")),
                    }
                ],
            }
            for n, panel in enumerate(panels)
        ],
    }
