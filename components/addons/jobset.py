"""JobSet, for multi-node training."""

from __future__ import annotations

import pulumi

from gpuyard.components import objects
from gpuyard.components.objects import create
from gpuyard.infra.versions import PINNED, Versions

NAMESPACE = "jobset-system"


class JobSet(pulumi.ComponentResource):
    """The controller. Kueue starts to queue JobSets once their CRD exists."""

    def __init__(
        self, name: str, *, versions: Versions = PINNED, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("gpuyard:index:JobSet", name, None, opts)
        child = f"{name}.jobset"
        namespace = create(self, child, objects.namespace(NAMESPACE))
        objects.release(
            self,
            child,
            chart="oci://registry.k8s.io/jobset/charts/jobset",
            version=versions.jobset,
            namespace=NAMESPACE,
            values={"controller": {"resources": {"requests": {"cpu": "100m"}}}},
            depends_on=[namespace],
        )
        self.register_outputs({})
