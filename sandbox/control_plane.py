"""Kubernetes itself: etcd, the API server, the scheduler and the controller manager."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from gpuyard.components.objects import Manifest
from gpuyard.infra.versions import SANDBOX_KUBERNETES
from gpuyard.sandbox import tools
from gpuyard.sandbox.credentials import Credentials
from gpuyard.sandbox.processes import LOOPBACK, Processes, free_ports
from gpuyard.sandbox.tools import SandboxError

PORTS = (
    "etcd etcd-peer api kubelet kueue kueue-health jobset jobset-health karpenter karpenter-health"
)


class ControlPlane:
    def __init__(self, folder: Path, version: str) -> None:
        self.folder, self.version = folder, version
        self.kubeconfig = folder / "kubeconfig"
        self.processes = Processes(folder / "logs")
        self.credentials = Credentials(folder / "pki")

    @cached_property
    def ports(self) -> dict[str, int]:
        ports: dict[str, int] = json.loads((self.folder / "ports.json").read_text())
        return ports

    @property
    def server(self) -> str:
        return f"https://{self.address('api')}"

    def address(self, port: str) -> str:
        return f"{LOOPBACK}:{self.ports[port]}"

    def write(self, name: str, content: Any) -> Path:
        (self.folder / name).write_text(json.dumps(content))
        return self.folder / name

    def kubectl(
        self, *arguments: object, objects: Iterable[Manifest] = (), check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        program = tools.kubernetes(self.version) / "kubectl"
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/discovery"]
        done = subprocess.run(
            [program, *options, *map(str, arguments)],
            input="\n".join(map(json.dumps, objects)),
            capture_output=True,
            text=True,
        )
        if check and done.returncode:
            raise SandboxError(f"kubectl {arguments[0]}: {done.stderr.strip()}")
        return done

    def start_api(self) -> None:
        """Only etcd and the API server."""
        self.write("ports.json", free_ports(*PORTS.split()))
        self.__dict__.pop("ports", None)
        keys = self.credentials
        keys.create()
        keys.for_people(self.kubeconfig, self.server, teams=[])
        etcd, peer = (f"http://{self.address(name)}" for name in ("etcd", "etcd-peer"))
        self.processes.start(
            "etcd",
            tools.controllers() / "etcd",
            f"--data-dir={self.folder}/etcd",
            "--unsafe-no-fsync",
            "--log-level=warn",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        mutating = [
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ]
        self.processes.start(
            "kube-apiserver",
            tools.kubernetes(self.version) / "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.ports['api']}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.1.0.0/16",
            "--kubelet-preferred-address-types=InternalIP",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--tls-cert-file={keys.cert}",
            f"--tls-private-key-file={keys.key}",
            f"--client-ca-file={keys.ca}",
            f"--token-auth-file={keys.tokens}",
            f"--service-account-issuer={self.server}",
            f"--service-account-key-file={keys.key}",
            f"--service-account-signing-key-file={keys.key}",
            *(mutating if self.version == SANDBOX_KUBERNETES else []),
        )
        self.processes.wait(
            "the API server",
            lambda: not self.kubectl("get", "--raw=/readyz", check=False).returncode,
        )

    def start_scheduling(self) -> None:
        """The scheduler and the controller manager."""
        for name in ("kube-controller-manager", "kube-scheduler"):
            self.processes.start(
                name,
                tools.kubernetes(self.version) / name,
                f"--kubeconfig={self.credentials.for_controller(name, self.server)}",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=200",
                "--kube-api-burst=400",
            )

    def install(self, *folders: Path) -> None:
        """Create the CRDs in these folders, and wait until they are served."""
        crds = [
            crd
            for folder in folders
            for path in sorted(folder.glob("*.yaml"))
            for crd in yaml.load_all(path.read_bytes(), yaml.CSafeLoader)
        ]
        for crd in crds:
            if crd["spec"]["group"] == "kueue.x-k8s.io" and len(crd["spec"]["versions"]) > 1:
                crd["spec"]["versions"] = [v for v in crd["spec"]["versions"] if v["storage"]]
                # Never called, with one version left; but Kueue waits until it is there.
                client = {"url": f"https://{self.address('kueue')}/convert"}
                webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
                crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        self.kubectl("create", "--validate=false", "--filename=-", objects=crds)
        wanted = {crd["metadata"]["name"] for crd in crds}

        def served() -> set[str]:
            return set(self.kubectl("api-resources", "--output=name", check=False).stdout.split())

        self.processes.wait("the CRDs", lambda: wanted <= served())
