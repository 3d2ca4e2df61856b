"""Certificates and kubeconfigs, from an authority that lasts as long as the sandbox."""

from __future__ import annotations

import json
import secrets
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import trustme

from gpuyard.components import janitor
from gpuyard.infra import names
from gpuyard.sandbox.processes import LOOPBACK

ADMINS = "system:masters"


class Credentials:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ca, self.ca_key = folder / "ca.crt", folder / "ca.key"
        # Webhook servers and the janitor look for these names.
        self.cert, self.key = folder / "tls.crt", folder / "tls.key"
        self.token = folder / "token"
        self.tokens = folder / "tokens.csv"

    def create(self) -> None:
        self.folder.mkdir(parents=True)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        authority.private_key_pem.write_to_path(self.ca_key)
        server = authority.issue_cert(LOOPBACK)
        server.cert_chain_pems[0].write_to_path(self.cert)
        server.private_key_pem.write_to_path(self.key)
        self.token.write_text(token := secrets.token_hex())
        user = f"system:serviceaccount:{names.SYSTEM_NAMESPACE}:{janitor.ACCOUNT}"
        self.tokens.write_text(f"{token},{user},janitor\n")

    def for_controller(self, name: str, server: str) -> Path:
        """Admission tells controllers from people by the prefix of their names."""
        path = self.folder / f"{name}.kubeconfig"
        self._write(path, server, {name: (f"system:{name}", ADMINS, "default")})
        return path

    def for_people(self, path: Path, server: str, teams: Iterable[str]) -> None:
        """The context `admin`, and one for each team that holds only its rights."""
        users = {"admin": ("admin", ADMINS, "default")}
        for team in teams:
            users[names.sandbox_context(team)] = (
                f"{team}-member",
                names.group(team),
                names.namespace(team),
            )
        self._write(path, server, users)

    def _write(self, path: Path, server: str, users: dict[str, tuple[str, str, str]]) -> None:
        authority = trustme.CA.from_pem(self.ca.read_bytes(), self.ca_key.read_bytes())
        cluster = {"server": server, "certificate-authority-data": encoded(self.ca.read_bytes())}
        config: dict[str, Any] = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": next(iter(users)),
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [],
            "contexts": [],
        }
        for name, (user, group, namespace) in users.items():
            cert = authority.issue_cert("client", common_name=user, organization_name=group)
            keys = {
                "client-certificate-data": encoded(cert.cert_chain_pems[0].bytes()),
                "client-key-data": encoded(cert.private_key_pem.bytes()),
            }
            config["users"].append({"name": name, "user": keys})
            where = {"cluster": "sandbox", "user": name, "namespace": namespace}
            config["contexts"].append({"name": name, "context": where})
        fresh = path.with_suffix(".new")
        fresh.touch(0o600)
        fresh.write_text(json.dumps(config))
        fresh.replace(path)


def encoded(data: bytes) -> str:
    return b64encode(data).decode()
