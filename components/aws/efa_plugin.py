"""The device plugin that advertises EFA interfaces."""

from __future__ import annotations

from collections.abc import Iterable

import pulumi

from gpuyard.components.objects import release
from gpuyard.infra import names
from gpuyard.infra.versions import PINNED, Versions


class EfaPlugin(pulumi.ComponentResource):
    """It runs on the nodes of these pools. Karpenter attaches interfaces when a pod asks."""

    def __init__(
        self,
        name: str,
        *,
        pools: Iterable[str],
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:EfaPlugin", name, None, opts)
        release(
            self,
            name,
            chart="aws-efa-k8s-device-plugin",
            repository="https://aws.github.io/eks-charts",
            version=versions.efa_device_plugin,
            namespace="kube-system",
            values={
                # The chart's own list is of instance types, and lags behind EC2.
                "supportedInstanceLabels": {"keys": [names.POOL_LABEL], "values": sorted(pools)},
                "tolerations": [{"operator": "Exists"}],
            },
        )
        self.register_outputs({})
