"""A platform on the sandbox."""

from __future__ import annotations

from typing import Any

import pulumi

from gpuyard.components import objects
from gpuyard.components.tenant import Surroundings
from gpuyard.infra import names
from gpuyard.infra.spec.platform import Platform
from gpuyard.infra.versions import SANDBOX_KUBERNETES
from gpuyard.stacks import addons
from gpuyard.stacks.scheduling import NodeClassRef, Scheduling

CLUSTER = "sandbox"
NODE_CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "simulated"}
# Guards on images and volumes need something to guard, as they have on AWS.
GUARDED = {names.REGISTRY_ANNOTATION: "111122223333.dkr", names.STORAGE_CLASSES_ANNOTATION: "gp3"}


class LocalPlatform(pulumi.ComponentResource):
    """The same pools, queues and tenants as on EKS. The sandbox runs the controllers."""

    outputs: dict[str, Any]

    def __init__(
        self,
        name: str,
        platform: Platform,
        *,
        kubeconfig: str,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:LocalPlatform", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        provider = objects.provider(name, kubeconfig, cluster=CLUSTER, context="admin", opts=child)
        on_cluster = pulumi.ResourceOptions(parent=self, providers=[provider])

        body = objects.manifest(
            f"{NODE_CLASS['group']}/v1alpha1", NODE_CLASS["kind"], NODE_CLASS["name"]
        )
        node_class = NodeClassRef(NODE_CLASS, objects.create(self, name, body, provider=provider))
        scheduling = Scheduling(
            name,
            platform,
            kubernetes=SANDBOX_KUBERNETES,
            node_classes=dict.fromkeys(platform.pools, node_class),
            surroundings={team: surroundings(team) for team in platform.teams},
            charts=False,
            opts=on_cluster,
        )
        addons.deploy(name, platform, scheduling, charts=False, opts=on_cluster)

        self.outputs = {
            "cluster_name": CLUSTER,
            "kubeconfig": pulumi.Output.secret(kubeconfig),
            "guests": {"annotations": GUARDED, "context": "admin"},
            "teams": {
                team: {"namespace": names.namespace(team), "context": names.sandbox_context(team)}
                for team in platform.teams
            },
        }
        self.register_outputs({"cluster_name": CLUSTER})


def surroundings(team: str) -> Surroundings:
    return Surroundings(annotations=GUARDED | {names.REPOSITORIES_ANNOTATION: f"{CLUSTER}/{team}"})
