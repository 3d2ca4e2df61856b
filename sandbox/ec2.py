"""Instance types, as Karpenter's simulated cloud reads them."""

from typing import Any

from gpuyard.infra import names
from gpuyard.infra.catalogue import InstanceType

ZONES = ("us-west-2a", "us-west-2b", "us-west-2c")
# Any discount makes Karpenter choose spot. Nothing is billed at this price.
PRICE_FACTORS = {"on-demand": 1.0, "spot": 0.5}
# What the simulated cloud subtracts from every type.
OVERHEAD_MILLICPUS, OVERHEAD_MIB = 100, 10


def describe(node: InstanceType, zones: set[str]) -> dict[str, Any]:
    """No DaemonSet runs here, so what they would take is left out of the node.

    A CPU type keeps its full count, which its pool's limit adds up.
    """
    millicpus = node.free_millicpus + OVERHEAD_MILLICPUS if node.gpus else node.cpus * 1000
    resources = {
        "cpu": f"{millicpus}m",
        "memory": f"{node.free_mib + OVERHEAD_MIB}Mi",
        "ephemeral-storage": "16Ti",
        "pods": str(node.max_pods),
    }
    resources |= {name: str(n) for name, n in ((names.GPU, node.gpus), (names.EFA, node.efa)) if n}
    offerings = [
        {
            "Price": node.price * factor,
            "Requirements": [
                {"key": names.CAPACITY_TYPE_LABEL, "operator": "In", "values": [capacity]},
                {"key": names.ZONE_LABEL, "operator": "In", "values": [zone]},
            ],
        }
        for capacity, factor in PRICE_FACTORS.items()
        for zone in sorted(zones)
    ]
    return {
        "name": node.name,
        "architecture": node.arch,
        "operatingSystems": ["linux"],
        "resources": resources,
        "offerings": offerings,
        # For the simulated device plugin.
        "hardware": node.model_dump(),
    }
