"""The NVIDIA GPU operator, and the device plugin's configuration for each way of sharing."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pulumi

from gpuyard.components import objects
from gpuyard.components.helm_values import merged
from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.infra import names
from gpuyard.infra.spec.pool import Pool
from gpuyard.infra.versions import PINNED, Versions

NAMESPACE = names.GPU_OPERATOR_NAMESPACE


class GpuOperator(pulumi.ComponentResource):
    """The defaults suit the AL2023 NVIDIA image, which has its own driver and toolkit.

    `values` are merged over the Helm values. With `chart=False`, only the
    configuration is deployed.
    """

    def __init__(
        self,
        name: str,
        *,
        pools: Iterable[Pool],
        driver: bool = False,
        toolkit: bool = False,
        mig_manager: bool = False,
        values: Mapping[str, Any] | None = None,
        chart: bool = True,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:GpuOperator", name, None, opts)
        namespace = create(self, name, objects.namespace(NAMESPACE, "privileged"))
        data = {names.WHOLE_GPUS: json.dumps({"version": "v1"})}
        data |= {pool.plugin_config: json.dumps(plugin_config(pool)) for pool in pools}
        config = manifest("v1", "ConfigMap", names.PLUGIN_CONFIG_MAP, NAMESPACE, data=data)
        needs = [
            create(self, name, body, depends_on=[namespace]) for body in (config, critical_pods())
        ]
        if chart:
            objects.release(
                self,
                name,
                chart="gpu-operator",
                repository="https://helm.ngc.nvidia.com/nvidia",
                version=versions.gpu_operator,
                namespace=NAMESPACE,
                values=merged(chart_values(driver, toolkit, mig_manager), values or {}),
                # Its hook upgrades the CRDs only after Helm has validated against the old ones.
                validate=False,
                depends_on=needs,
            )
        self.register_outputs({})


def plugin_config(pool: Pool) -> Manifest:
    replicas = pool.time_slices or pool.mps
    if not replicas:
        return {"version": "v1"}
    sharing = {
        "renameByDefault": True,
        "failRequestsGreaterThanOne": True,
        "resources": [{"name": names.GPU, "replicas": replicas}],
    }
    return {"version": "v1", "sharing": {"mps" if pool.mps else "timeSlicing": sharing}}


def critical_pods() -> Manifest:
    """GKE admits pods of critical priority only into a namespace that has a quota for them."""
    classes = ["system-node-critical", "system-cluster-critical"]
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": classes}
    spec = {"hard": {"pods": "1M"}, "scopeSelector": {"matchExpressions": [scope]}}
    return manifest("v1", "ResourceQuota", "critical-pods", NAMESPACE, spec=spec)


def chart_values(driver: bool, toolkit: bool, mig_manager: bool) -> dict[str, Any]:
    # Otherwise NVIDIA_VISIBLE_DEVICES, which CUDA images set, shows a container every GPU.
    closed = {"name": "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED", "value": "false"}
    return {
        "driver": {"enabled": driver},
        "toolkit": {"enabled": toolkit, "env": [closed]},
        "cdi": {"enabled": True},
        "devicePlugin": {"config": {"name": names.PLUGIN_CONFIG_MAP, "default": names.WHOLE_GPUS}},
        # Under "mixed", partitions have names of their own and whole GPUs keep theirs.
        "mig": {"strategy": "mixed"},
        "migManager": {"enabled": mig_manager},
        # The exporter names the pod on a GPU only for resources that it knows.
        "dcgmExporter": {"env": [{"name": "NVIDIA_RESOURCE_NAMES", "value": names.SLICE}]},
    }
