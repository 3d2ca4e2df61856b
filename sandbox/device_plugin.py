"""A simulated NVIDIA device plugin: gives each new Node what it would really advertise.

It reads the node's hardware and labels and the ConfigMap that the stack deployed, never the spec
or an overlay: its job is to disagree with them when they are wrong.
"""

from __future__ import annotations

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from traceback import print_exc
from typing import Any

import yaml
from lightkube import ApiError, Client, KubeConfig
from lightkube.operators import not_exists
from lightkube.resources.core_v1 import ConfigMap, Node
from lightkube.types import PatchType

from gpuyard.infra import names
from gpuyard.infra.catalogue import InstanceType
from gpuyard.sandbox.ec2 import OVERHEAD_MIB, OVERHEAD_MILLICPUS

# The simulated kubelet starts on nodes with this label, and takes the annotation's time to boot.
POWERED = "sandbox.gpuyard.dev/powered"
BOOT = "sandbox.gpuyard.dev/boot"


def advertised(
    hardware: InstanceType, labels: dict[str, str], configs: dict[str, str]
) -> dict[str, int]:
    config = configs.get(labels.get(names.PLUGIN_CONFIG_LABEL, names.WHOLE_GPUS))
    if not hardware.gpus or config is None:
        return {}
    if profile := labels.get(names.MIG_CONFIG_LABEL, "").removeprefix("all-"):
        return {names.MIG_PREFIX + profile: hardware.gpus * hardware.mig_profiles.get(profile, 0)}
    for sharing in yaml.safe_load(config).get("sharing", {}).values():
        name = names.SLICE if sharing.get("renameByDefault") else names.GPU
        return {name: hardware.gpus * sharing["resources"][0]["replicas"]}
    return {names.GPU: hardware.gpus}


@lru_cache(1)
def _types(text: str) -> dict[str, Any]:
    return {entry["name"]: entry for entry in json.loads(text)}


def power_on(client: Client, node: Any, instance_types: Path, boot: str) -> None:
    name, labels = node.metadata.name, node.metadata.labels
    described = _types(instance_types.read_text())[labels[names.INSTANCE_TYPE_LABEL]]
    hardware = InstanceType.model_validate(described["hardware"])
    where: dict[str, Any] = {"metadata.name": names.PLUGIN_CONFIG_MAP}
    found = client.list(ConfigMap, namespace=names.GPU_OPERATOR_NAMESPACE, fields=where)
    configs = {key: text for config in found for key, text in (config.data or {}).items()}

    has = {key: value for key, value in described["resources"].items() if key != names.GPU}
    has |= {key: str(n) for key, n in advertised(hardware, labels, configs).items()}
    free = {
        "cpu": f"{int(has['cpu'].removesuffix('m')) - OVERHEAD_MILLICPUS}m",
        "memory": f"{int(has['memory'].removesuffix('Mi')) - OVERHEAD_MIB}Mi",
    }
    # The simulated cloud has filled these with whatever the pods asked for.
    stale = dict.fromkeys([*(node.status.allocatable or {}), *(node.status.capacity or {})])
    patch = {
        "metadata": {"labels": {POWERED: "true"}, "annotations": {BOOT: boot}},
        "status": {
            "capacity": stale | has | {"cpu": str(hardware.cpus)},
            "allocatable": stale | has | free,
        },
    }
    client.patch(Node.Status, name, patch, patch_type=PatchType.MERGE)


def main(kubeconfig: str, instance_types: str, boot: str) -> None:
    client = Client(KubeConfig.from_file(kubeconfig), trust_env=False)

    def handle(node: Node) -> None:
        try:
            power_on(client, node, Path(instance_types), boot)
        except (ApiError, KeyError):
            print_exc()

    with ThreadPoolExecutor(4) as workers:
        for event, node in client.watch(Node, labels={POWERED: not_exists()}):
            if event == "ADDED":
                workers.submit(handle, node)


if __name__ == "__main__":
    main(*sys.argv[1:])
