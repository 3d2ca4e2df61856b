"""Starts Kubernetes and the controllers that a platform's charts would install."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import yaml

from gpuyard.components import janitor, kueue
from gpuyard.components.aws.karpenter import FEATURE_GATES
from gpuyard.components.objects import Manifest, manifest
from gpuyard.infra import names
from gpuyard.infra.catalogue import catalogue
from gpuyard.infra.spec.pool import Pool
from gpuyard.infra.versions import SANDBOX_KUBERNETES
from gpuyard.sandbox import ec2, tools
from gpuyard.sandbox.credentials import Credentials, encoded
from gpuyard.sandbox.device_plugin import POWERED
from gpuyard.sandbox.processes import LOOPBACK, Processes, free_ports
from gpuyard.sandbox.tools import SandboxError

HERE = Path(__file__).resolve().parent
PORTS = (
    "etcd etcd-peer api kubelet kueue kueue-health jobset jobset-health karpenter karpenter-health"
)
JOBSET_PODS = {
    "matchExpressions": [{"key": "jobset.sigs.k8s.io/jobset-name", "operator": "Exists"}]
}


@dataclass(frozen=True)
class Settings:
    """Read when the sandbox starts."""

    kubernetes: str = SANDBOX_KUBERNETES
    boot_seconds: float = 0
    """From a node's launch until it is ready."""
    janitor_seconds: int = 60
    """How long a node may stay uninitialised, or an image unpulled."""
    kueue: Manifest = field(default_factory=kueue.configuration)
    karpenter: Mapping[str, str] = field(default_factory=dict)
    """Further environment variables."""


class ControlPlane:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.kubeconfig = folder / "kubeconfig"
        self.processes = Processes(folder / "logs")
        self.credentials = Credentials(folder / "pki")
        self.instance_types = folder / "instance-types.json"

    @cached_property
    def ports(self) -> dict[str, int]:
        ports: dict[str, int] = json.loads((self.folder / "ports.json").read_text())
        return ports

    @property
    def server(self) -> str:
        return f"https://{LOOPBACK}:{self.ports['api']}"

    @property
    def running(self) -> bool:
        started = self.processes.names()
        return "janitor" in started and all(map(self.processes.find, started))

    def kubectl(
        self, *arguments: object, objects: Iterable[Manifest] = (), check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        program = tools.kubernetes(self.settings.kubernetes) / "kubectl"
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
        self._write("ports.json", free_ports(*PORTS.split()))
        self.__dict__.pop("ports", None)
        keys = self.credentials
        keys.create()
        keys.for_people(self.kubeconfig, self.server, teams=[])
        etcd, peer = (f"http://{self._address(name)}" for name in ("etcd", "etcd-peer"))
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
            tools.kubernetes(self.settings.kubernetes) / "kube-apiserver",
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
            *(mutating if self.settings.kubernetes == SANDBOX_KUBERNETES else []),
            env={"GOGC": 300},
        )
        self.processes.wait(
            "the API server",
            lambda: not self.kubectl("get", "--raw=/readyz", check=False).returncode,
        )

    def start(self, pools: Iterable[Pool]) -> None:
        self.start_api()
        self.install(tools.controllers() / "crds")
        for name in ("kube-controller-manager", "kube-scheduler"):
            self.processes.start(
                name,
                tools.kubernetes(self.settings.kubernetes) / name,
                f"--kubeconfig={self.credentials.for_controller(name, self.server)}",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=200",
                "--kube-api-burst=400",
            )
        self.kubectl(
            "create",
            "--filename=-",
            objects=[
                manifest("v1", "Namespace", names.KUEUE_NAMESPACE),
                manifest("v1", "Secret", "kueue-webhook-server-cert", names.KUEUE_NAMESPACE),
                manifest(
                    "storage.k8s.io/v1",
                    "StorageClass",
                    "gp3",
                    annotations={"storageclass.kubernetes.io/is-default-class": "true"},
                    provisioner="sandbox.gpuyard.dev/nothing",
                ),
            ],
        )
        # Kueue's visibility server and its metrics need files at fixed paths outside this folder.
        off = {"namespace": names.KUEUE_NAMESPACE, "featureGates": {"VisibilityOnDemand": False}}
        self._start_manager("kueue", self.settings.kueue | off)
        jobset = {"apiVersion": "config.jobset.x-k8s.io/v1alpha1", "kind": "Configuration"}
        self._start_manager("jobset", jobset | {"internalCertManagement": {"enable": False}})
        self.offer(pools)
        self._start_nodes()
        for name in ("kueue", "jobset", "karpenter"):
            self.processes.wait(name, lambda name=name: self._ready(name))  # type: ignore[misc]
        self.kubectl("create", "--filename=-", objects=self._webhooks())
        self._start_janitor()

    def install(self, *folders: Path) -> None:
        """CRDs. Karpenter, started before they are established, would never remove a node."""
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
                client = {"url": f"https://{self._address('kueue')}/convert"}
                webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
                crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        self.kubectl("create", "--validate=false", "--filename=-", objects=crds)
        wanted = {crd["metadata"]["name"] for crd in crds}

        def served() -> set[str]:
            return set(self.kubectl("api-resources", "--output=name", check=False).stdout.split())

        self.processes.wait("the CRDs", lambda: wanted <= served())

    def offer(self, pools: Iterable[Pool]) -> None:
        """Run Karpenter with the catalogue and these pools' own types. It reads them only once."""
        pools = list(pools)
        types = catalogue() | {node.name: node for pool in pools for node in pool.instance_types}
        zones = {*ec2.ZONES} | {pool.zone for pool in pools if pool.zone}
        text = json.dumps([ec2.describe(node, zones) for node in types.values()])
        if self.processes.find("karpenter") and self.instance_types.read_text() == text:
            return
        self.processes.stop("karpenter")
        self.instance_types.write_text(text)
        self.processes.start(
            "karpenter",
            tools.controllers() / "karpenter",
            env={
                "KUBECONFIG": self.credentials.for_controller("karpenter", self.server),
                "DISABLE_LEADER_ELECTION": "true",
                "FEATURE_GATES": ",".join(
                    f"{gate[0].upper()}{gate[1:]}={on}" for gate, on in FEATURE_GATES.items()
                ),
                "INSTANCE_TYPES_FILE_PATH": self.instance_types,
                "METRICS_PORT": self.ports["karpenter"],
                "HEALTH_PROBE_PORT": self.ports["karpenter-health"],
                **self.settings.karpenter,
            },
        )

    def _start_manager(self, name: str, config: Manifest) -> None:
        webhook = {
            "host": LOOPBACK,
            "port": self.ports[name],
            "certDir": str(self.credentials.folder),
        }
        local = {
            "leaderElection": {"leaderElect": False},
            "metrics": {"bindAddress": "0"},
            "health": {"healthProbeBindAddress": self._address(f"{name}-health")},
            "webhook": webhook,
        }
        self.processes.start(
            name,
            tools.controllers() / name,
            f"--kubeconfig={self.credentials.for_controller(name, self.server)}",
            f"--config={self._write(f'{name}.json', config | local)}",
            "--zap-log-level=error",
        )

    def _webhooks(self) -> Iterable[Manifest]:
        """As the charts would register them, but at loopback addresses."""
        managed = self.settings.kueue.get("managedJobsNamespaceSelector", {})
        authority = encoded(self.credentials.ca.read_bytes())
        for name in ("kueue", "jobset"):
            path = tools.controllers() / "webhooks" / name / "manifests.yaml"
            for config in yaml.load_all(path.read_bytes(), yaml.CSafeLoader):
                # JobSet's sort first, as on a real cluster. Kueue would overwrite "kueue-*" ones.
                config["metadata"]["name"] = f"sandbox-{name}"
                for hook in config["webhooks"]:
                    url = f"https://{self._address(name)}{hook['clientConfig']['service']['path']}"
                    hook["clientConfig"] = {"url": url, "caBundle": authority}
                    target = hook["rules"][0]
                    if name == "kueue" and target["apiGroups"] != ["kueue.x-k8s.io"]:
                        hook["namespaceSelector"] = managed
                    if name == "jobset" and target["resources"] == ["pods"]:
                        hook["objectSelector"] = JOBSET_PODS
                yield config

    def _start_nodes(self) -> None:
        keys = self.credentials
        kubeconfig = keys.for_controller("kubelet", self.server)
        (self.folder / "pod.log").write_text(
            "2000-01-01T00:00:00Z stdout F This pod is simulated: its command does not run.\n"
        )
        self.processes.start(
            "kwok",
            tools.controllers() / "kwok",
            f"--kubeconfig={kubeconfig}",
            f"--config={HERE / 'stages.yaml'}",
            f"--manage-nodes-with-label-selector={POWERED}",
            "--node-lease-duration-seconds=40",
            f"--node-ip={LOOPBACK}",
            f"--node-port={self.ports['kubelet']}",
            f"--server-address={self._address('kubelet')}",
            f"--tls-cert-file={keys.cert}",
            f"--tls-private-key-file={keys.key}",
            "--cidr=127.2.0.1/16",
            env={"KWOK_WORKDIR": self.folder / "kwok"},
        )
        self.processes.start(
            "device-plugin",
            *(sys.executable, "-m", "gpuyard.sandbox.device_plugin"),
            *(kubeconfig, self.instance_types, f"{self.settings.boot_seconds}s"),
        )

    def _start_janitor(self) -> None:
        patience = self.settings.janitor_seconds
        self.processes.start(
            "janitor",
            *(sys.executable, "-I", janitor.SCRIPT),
            *janitor.arguments(patience, patience),
            f"--server={self.server}",
            f"--credentials={self.credentials.folder}",
            f"--every={max(patience // 6, 1)}",
        )

    def _ready(self, name: str) -> bool:
        with suppress(OSError):
            url = f"http://{self._address(f'{name}-health')}/readyz"
            build_opener(ProxyHandler({})).open(url, timeout=5).close()
            return True
        return False

    def _address(self, port: str) -> str:
        return f"{LOOPBACK}:{self.ports[port]}"

    def _write(self, name: str, content: Any) -> Path:
        (self.folder / name).write_text(json.dumps(content))
        return self.folder / name
