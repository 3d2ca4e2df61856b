"""The public address of the machine that runs `pulumi up`."""

from __future__ import annotations

from ipaddress import IPv4Address
from typing import Any
from urllib.request import urlopen

import pulumi
from pulumi import dynamic

SERVICE = "https://checkip.amazonaws.com"
# What a preview shows in its place. It opens the endpoint to nobody.
THIS_MACHINE = "127.0.0.1/32"


class DeployerAddress(dynamic.Resource):
    """A resource, and not a call in the program, so that mocks and `plan` need no network."""

    cidr: pulumi.Output[str]

    def __init__(
        self, name: str, *, service: str = SERVICE, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__(_Provider(service), name, {"cidr": THIS_MACHINE}, opts)


class _Provider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def __init__(self, service: str) -> None:
        self.service = service

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult("deployer", {"cidr": self._cidr()})

    def diff(self, _id: str, olds: dict[str, Any], _news: dict[str, Any]) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=olds["cidr"] != self._cidr())

    def update(
        self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]
    ) -> dynamic.UpdateResult:
        return dynamic.UpdateResult({"cidr": self._cidr()})

    def _cidr(self) -> str:
        try:
            with urlopen(self.service, timeout=20) as response:
                return f"{IPv4Address(response.read(64).decode().strip())}/32"
        except (OSError, ValueError) as error:
            raise RuntimeError(
                f"cluster.apiAccess: {self.service} did not tell this machine's address "
                f'({error}); list ranges in place of "deployer"'
            ) from None
