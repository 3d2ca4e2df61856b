"""Where a team's pods may connect."""

from __future__ import annotations

from collections.abc import Sequence
from ipaddress import IPv4Network, collapse_addresses

import pulumi

from gpuyard.components.objects import Manifest, manifest
from gpuyard.infra import names
from gpuyard.infra.addresses import LINK_LOCAL, PRIVATE
from gpuyard.infra.spec.team import Destination

API = "networking.k8s.io/v1"
BOTH_WAYS = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
POD_IDENTITY_AGENT = "169.254.170.23/32"


def default_deny(space: str) -> Manifest:
    return manifest(API, "NetworkPolicy", "default-deny", space, spec=BOTH_WAYS)


def allowed(
    space: str, egress: Sequence[Destination], private_ranges: pulumi.Input[Sequence[str]]
) -> Manifest:
    """The team's own pods, DNS, Pod Identity, the internet, and the destinations that it lists."""
    own: Manifest = {"podSelector": {}}
    dns = in_namespace("kube-system") | {"podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}
    private = pulumi.Output.from_input(private_ranges).apply(with_private_addresses)
    rules = [
        {"to": [own]},
        {"to": [dns], "ports": [{"protocol": "UDP", "port": 53}, *tcp([53])]},
        {"to": [{"ipBlock": {"cidr": POD_IDENTITY_AGENT}}], "ports": tcp([80])},
        {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": private}}]},
        *map(listed, egress),
    ]
    spec = BOTH_WAYS | {"ingress": [{"from": [own]}], "egress": rules}
    return manifest(API, "NetworkPolicy", "allowed", space, spec=spec)


def with_private_addresses(ranges: Sequence[str]) -> list[str]:
    blocks = (*PRIVATE, LINK_LOCAL, *map(IPv4Network, ranges))
    return [str(block) for block in collapse_addresses(blocks)]


def listed(to: Destination) -> Manifest:
    peer = in_namespace(to.namespace) if to.namespace else {"ipBlock": {"cidr": str(to.cidr)}}
    return {"to": [peer]} | ({"ports": tcp(to.ports)} if to.ports else {})


def in_namespace(name: str) -> Manifest:
    return {"namespaceSelector": {"matchLabels": {names.NAMESPACE_NAME_LABEL: name}}}


def tcp(ports: Sequence[int]) -> list[Manifest]:
    return [{"protocol": "TCP", "port": port} for port in ports]
