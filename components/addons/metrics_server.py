"""The metrics server, for HorizontalPodAutoscalers and `kubectl top`."""

from __future__ import annotations

import pulumi

from gpuyard.components import objects
from gpuyard.infra.versions import PINNED, Versions


class MetricsServer(pulumi.ComponentResource):
    """A cluster has room for one, and some come with their own."""

    def __init__(
        self, name: str, *, versions: Versions = PINNED, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("gpuyard:index:MetricsServer", name, None, opts)
        objects.release(
            self,
            f"{name}.metrics-server",
            chart="metrics-server",
            repository="https://kubernetes-sigs.github.io/metrics-server/",
            version=versions.metrics_server,
            namespace="kube-system",
            # While its API is down, no namespace can finish being deleted.
            values={"replicas": 2, "podDisruptionBudget": {"enabled": True, "maxUnavailable": 1}},
        )
        self.register_outputs({})
