"""What a platform costs on AWS at list prices, and the EC2 quotas that it needs."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from gpuyard.infra.catalogue import InstanceType
from gpuyard.infra.spec.aws import SYSTEM_DISK_GIB
from gpuyard.infra.spec.platform import Platform
from gpuyard.infra.spec.pool import Pool

HOURS_A_MONTH = 730
# Dollars per hour, in the catalogue's region.
CONTROL_PLANE = 0.10
NAT_GATEWAY = 0.045
PUBLIC_ADDRESS = 0.005
KMS_KEY = 1 / HOURS_A_MONTH
DISK_GIB = 0.08 / HOURS_A_MONTH

# By a family's leading letters and how it is bought: the code and name in Service Quotas.
STANDARD = "Standard (A, C, D, H, I, M, R, T, Z)"
QUOTA_CLASSES = {"g": "G and VT", "gr": "G and VT", "vt": "G and VT", "p": "P", "x": "X"}
QUOTA_CODES = {
    STANDARD: {"on-demand": "L-1216C47A", "spot": "L-34B43A08"},
    "G and VT": {"on-demand": "L-DB2E81BA", "spot": "L-3819A6DF"},
    "P": {"on-demand": "L-417A185B", "spot": "L-7212CCBC"},
    "X": {"on-demand": "L-7295265B", "spot": "L-E3A00192"},
}


@dataclass(frozen=True)
class Quota:
    code: str
    name: str
    vcpus: int


def idle(platform: Platform) -> dict[str, float]:
    """Dollars per hour with no job running, by what they pay for."""
    cluster, monitoring = platform.cluster, platform.addons.monitoring
    system_node = cluster.system_node.price + SYSTEM_DISK_GIB * DISK_GIB
    items = {
        "control plane": CONTROL_PLANE,
        "system nodes": cluster.system_nodes * system_node,
        "NAT": platform.network.nat_gateways * (NAT_GATEWAY + PUBLIC_ADDRESS),
        "keys": (1 + len(platform.teams)) * KMS_KEY,
        "metrics volume": monitoring.disk_gib * DISK_GIB if monitoring else 0,
    }
    return {what: dollars for what, dollars in items.items() if dollars}


def at_maximum(pool: Pool) -> float:
    """The most dollars per hour: every node on demand, with its disk, and of the dearest type."""
    disk = 0 if pool.node_labels else pool.disk_gib * DISK_GIB
    return max((n.price + disk) * pool.maximum / pool.units(n) for n in pool.instance_types)


def _quota_class(node: InstanceType) -> str:
    return QUOTA_CLASSES.get(re.split(r"[^a-z]", node.name)[0], STANDARD)


def vcpu_quotas(platform: Platform) -> list[Quota]:
    """What lets every pool reach its maximum, whichever of its types and markets it gets."""
    cluster = platform.cluster
    needs = Counter(
        {
            (_quota_class(cluster.system_node), "on-demand"): cluster.system_nodes
            * cluster.system_node.cpus
        }
    )
    for pool in platform.pools.values():
        most = Counter[str]()
        for node in pool.instance_types:
            most |= Counter({_quota_class(node): -(-pool.maximum * node.cpus // pool.units(node))})
        # A reservation counts against a quota when it is made, which is before this stack.
        for market in {"on-demand", "spot"}.intersection(pool.capacity):
            needs.update({(kind, market): vcpus for kind, vcpus in most.items()})
    wording = {
        "on-demand": "Running On-Demand {} instances",
        "spot": "All {} Spot Instance Requests",
    }
    return [
        Quota(QUOTA_CODES[kind][market], wording[market].format(kind), vcpus)
        for (kind, market), vcpus in sorted(needs.items())
    ]
