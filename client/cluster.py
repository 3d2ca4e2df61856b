"""The API server, in plain dicts, with each way of failing told in one line."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import httpx2 as httpx
import yaml
from lightkube import ConfigError, KubeConfig, SingleConfig
from lightkube.config import client_adapter

from gpuyard.infra import names
from gpuyard.infra.model import suggest

Object = dict[str, Any]

KUEUE = "apis/kueue.x-k8s.io/v1beta2"
APIS = {
    "cronjobs": "apis/batch/v1",
    "jobs": "apis/batch/v1",
    "localqueues": KUEUE,
    "workloads": KUEUE,
}
LOG_IN = "log in again, with `aws sso login` on EKS"


class ClientError(Exception):
    """One line, with the cause and the mend."""


class Unreachable(ClientError):
    """No answer came. One may come later."""


class Refused(ClientError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def path(plural: str, namespace: str | None = None, name: str = "") -> str:
    within = f"namespaces/{namespace}/" if namespace else ""
    return f"/{APIS.get(plural, 'api/v1')}/{within}{plural}/{name}".rstrip("/")


def collection(body: Object, namespace: str) -> str:
    """Where to post a namespaced object."""
    api = body["apiVersion"]
    plural = body["kind"].lower() + "s"
    return f"/{'apis' if '/' in api else 'api'}/{api}/namespaces/{namespace}/{plural}"


def condition(it: Object, kind: str) -> Object:
    """An object's condition of this type, or nothing."""
    return next((c for c in it.get("status", {}).get("conditions") or () if c["type"] == kind), {})


def holds(it: Object, kind: str) -> bool:
    return condition(it, kind).get("status") == "True"


@dataclass(frozen=True)
class Cluster:
    config: SingleConfig
    http: httpx.Client
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def connect(cls, kubeconfig: Path | str | None = None, context: str | None = None) -> Self:
        """Find the cluster as kubectl does. Nothing is sent yet."""
        files = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
        try:
            config = _select(files, context)
            return cls(config, client_adapter.Client(config, _connection(config)))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as e:
            raise ClientError(f"{files} is not a usable kubeconfig: {_one_line(e)}") from None

    def as_member(self, team: str) -> Self:
        """With only a team's rights. It takes an administrator's to do this."""
        who = {"Impersonate-User": "gpuyard-verify", "Impersonate-Group": names.group(team)}
        return replace(self, headers=who)

    def get(self, where: str, **params: str) -> Object:
        return self._call("GET", where, params=params)

    def find(self, where: str) -> Object | None:
        try:
            return self.get(where)
        except Refused as error:
            if error.code != 404:
                raise
            return None

    def items(self, where: str, labels: str = "", fields: str = "") -> list[Object]:
        return list(self.get(where, labelSelector=labels, fieldSelector=fields)["items"])

    def create(self, body: Object, namespace: str, *, dry_run: bool = False) -> Object:
        params = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        return self._call("POST", collection(body, namespace), json=body, params=params)

    def delete(self, where: str) -> bool:
        """Delete an object and what it owns. Returns whether it was there."""
        try:
            self._call("DELETE", where, json={"propagationPolicy": "Background"})
        except Refused as error:
            if error.code != 404:
                raise
            return False
        return True

    def lines(self, where: str, **params: str) -> Iterator[str]:
        """Split at newlines alone: progress bars write carriage returns."""
        with self._open("GET", where, params=params, timeout=httpx.Timeout(10, read=None)) as reply:
            rest = ""
            for text in reply.iter_text():
                *whole, rest = (rest + text).split("\n")
                yield from whole
            if rest:
                yield rest

    def _call(self, method: str, where: str, **options: Any) -> Object:
        with self._open(method, where, **options) as reply:
            reply.read()
            return dict(reply.json())

    @contextmanager
    def _open(self, method: str, where: str, **options: Any) -> Iterator[httpx.Response]:
        server = self.config.cluster.server
        try:
            with self.http.stream(method, where, headers=self.headers, **options) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except httpx.TransportError as error:
            raise Unreachable(
                f"cannot reach {server} ({_one_line(error)}); check that the cluster is up, and "
                "that your network or VPN may reach it"
            ) from None
        except ConfigError as error:
            raise ClientError(f"cannot log in ({_one_line(error)}); {LOG_IN}") from None
        except FileNotFoundError as error:
            raise ClientError(f"the kubeconfig runs {error.filename}; install it") from None

    def _refusal(self, reply: httpx.Response) -> ClientError:
        reply.read()
        if reply.status_code == 401:
            return ClientError(f"the login has expired, or this cluster does not know it; {LOG_IN}")
        is_status = reply.headers.get("content-type") == "application/json"
        message = reply.json().get("message", "") if is_status else reply.text[:200]
        message = _one_line(message.rpartition("denied request: ")[2])
        if reply.status_code >= 500 or reply.status_code == 429:
            return Unreachable(f"the cluster cannot answer now ({message}); try again")
        return Refused(reply.status_code, message)


def _one_line(cause: object) -> str:
    return " ".join(str(cause).split())


def _select(files: str, context: str | None) -> SingleConfig:
    """KUBECONFIG may list several files. The first that has the context is used."""
    paths = [Path(file).expanduser() for file in files.split(os.pathsep) if file]
    configs = [KubeConfig.from_file(file) for file in paths if file.is_file()]
    if not configs:
        raise ClientError(
            f"no kubeconfig at {files}; set KUBECONFIG to your team's, or to .sandbox/kubeconfig "
            "after `make up`"
        )
    context = context or next(filter(None, (c.current_context for c in configs)), "")
    for config in configs:
        if context in config.contexts and (found := config.get(context)):
            return found
    known = [name for config in configs for name in config.contexts]
    raise ClientError(f'{files} has no context "{context}"; {suggest(context, known)}')


def _connection(config: SingleConfig) -> client_adapter.ConnectionParams:
    if not config.user:
        raise ValueError(f'the context "{config.context_name}" has no user')
    if config.user.exec:
        # lightkube refuses v1, whose answer it would read the same way.
        config.user.exec.apiVersion = "client.authentication.k8s.io/v1beta1"
    return client_adapter.ConnectionParams(timeout=httpx.Timeout(30, connect=5))
