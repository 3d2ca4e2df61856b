"""The IPv4 ranges that are not the internet."""

from ipaddress import IPv4Network

PRIVATE = [
    IPv4Network(block)
    for block in ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
]
# Instance metadata is in it.
LINK_LOCAL = IPv4Network("169.254.0.0/16")


def is_private(block: str) -> bool:
    return any(IPv4Network(block).subnet_of(private) for private in PRIVATE)
