"""A platform on a cluster that someone else made."""

from __future__ import annotations

from typing import Any

import pulumi

from gpuyard.components import objects
from gpuyard.components.tenant import Surroundings
from gpuyard.infra import names
from gpuyard.infra.spec.platform import Platform
from gpuyard.stacks import addons
from gpuyard.stacks.scheduling import Scheduling


class ExistingPlatform(pulumi.ComponentResource):
    """The GPU operator, Kueue and tenants, with neither AWS nor Karpenter."""

    outputs: dict[str, Any]

    def __init__(
        self,
        name: str,
        platform: Platform,
        *,
        charts: bool = True,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        if not (cluster := platform.existing):
            raise ValueError(f"{name}: the spec has no `existing` cluster")
        super().__init__("gpuyard:index:ExistingPlatform", name, None, opts)
        kubeconfig = pulumi.Output.secret(cluster.kubeconfig)
        child = pulumi.ResourceOptions(parent=self)
        provider = objects.provider(
            name, kubeconfig, cluster=name, context=cluster.context, opts=child
        )
        on_cluster = pulumi.ResourceOptions(parent=self, providers=[provider])

        classes = ",".join(cluster.storage_classes)
        surroundings = Surroundings(
            annotations={names.STORAGE_CLASSES_ANNOTATION: classes} if classes else None,
            private_ranges=[str(block) for block in cluster.private_ranges],
        )
        scheduling = Scheduling(
            name,
            platform,
            kubernetes=cluster.kubernetes,
            node_classes={},
            surroundings=dict.fromkeys(platform.teams, surroundings),
            charts=charts,
            opts=on_cluster,
        )
        addons.deploy(name, platform, scheduling, charts=charts, opts=on_cluster)

        self.outputs = {
            "cluster_name": cluster.context or name,
            "kubeconfig": kubeconfig,
            "guests": {
                "annotations": surroundings.annotations or {},
                "private_ranges": surroundings.private_ranges,
                "context": cluster.context,
            },
            "teams": {
                team: {"namespace": names.namespace(team), "group": names.group(team)}
                for team in platform.teams
            },
        }
        self.register_outputs({"cluster_name": self.outputs["cluster_name"]})
