"""What a platform's charts would install, and the simulated nodes that it works on."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import yaml

from gpuyard.components import janitor
from gpuyard.components.aws.karpenter import FEATURE_GATES
from gpuyard.components.objects import Manifest, manifest
from gpuyard.infra import names
from gpuyard.infra.catalogue import catalogue
from gpuyard.infra.spec.pool import Pool
from gpuyard.sandbox import ec2, tools
from gpuyard.sandbox.control_plane import ControlPlane
from gpuyard.sandbox.credentials import encoded
from gpuyard.sandbox.device_plugin import POWERED
from gpuyard.sandbox.processes import LOOPBACK
from gpuyard.sandbox.settings import Settings

HERE = Path(__file__).resolve().parent
JOBSET_PODS = {
    "matchExpressions": [{"key": "jobset.sigs.k8s.io/jobset-name", "operator": "Exists"}]
}


class Controllers:
    """Each is a process beside the control plane, whose API server must be running."""

    def __init__(self, plane: ControlPlane, settings: Settings) -> None:
        self.plane, self.settings = plane, settings
        self.processes, self.credentials = plane.processes, plane.credentials
        self.instance_types = plane.folder / "instance-types.json"

    @property
    def running(self) -> bool:
        started = self.processes.names()
        return "janitor" in started and all(map(self.processes.find, started))

    def start(self, pools: Iterable[Pool]) -> None:
        # Karpenter, started before its CRDs are established, would never remove a node.
        self.plane.install(tools.controllers() / "crds")
        self.plane.start_scheduling()
        self.plane.kubectl(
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
            self.processes.wait(name, partial(self._ready, name))
        self.plane.kubectl("create", "--filename=-", objects=self._webhooks())
        self._start_janitor()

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
                "KUBECONFIG": self.credentials.for_controller("karpenter", self.plane.server),
                "DISABLE_LEADER_ELECTION": "true",
                "FEATURE_GATES": ",".join(
                    f"{gate[0].upper()}{gate[1:]}={on}" for gate, on in FEATURE_GATES.items()
                ),
                "INSTANCE_TYPES_FILE_PATH": self.instance_types,
                "METRICS_PORT": self.plane.ports["karpenter"],
                "HEALTH_PROBE_PORT": self.plane.ports["karpenter-health"],
                **self.settings.karpenter,
            },
        )

    def _start_manager(self, name: str, config: Manifest) -> None:
        webhook = {
            "host": LOOPBACK,
            "port": self.plane.ports[name],
            "certDir": str(self.credentials.folder),
        }
        local = {
            "leaderElection": {"leaderElect": False},
            "metrics": {"bindAddress": "0"},
            "health": {"healthProbeBindAddress": self.plane.address(f"{name}-health")},
            "webhook": webhook,
        }
        self.processes.start(
            name,
            tools.controllers() / name,
            f"--kubeconfig={self.credentials.for_controller(name, self.plane.server)}",
            f"--config={self.plane.write(f'{name}.json', config | local)}",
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
                    url = f"https://{self.plane.address(name)}{hook['clientConfig']['service']['path']}"
                    hook["clientConfig"] = {"url": url, "caBundle": authority}
                    target = hook["rules"][0]
                    if name == "kueue" and target["apiGroups"] != ["kueue.x-k8s.io"]:
                        hook["namespaceSelector"] = managed
                    if name == "jobset" and target["resources"] == ["pods"]:
                        hook["objectSelector"] = JOBSET_PODS
                yield config

    def _start_nodes(self) -> None:
        keys = self.credentials
        kubeconfig = keys.for_controller("kubelet", self.plane.server)
        (self.plane.folder / "pod.log").write_text(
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
            f"--node-port={self.plane.ports['kubelet']}",
            f"--server-address={self.plane.address('kubelet')}",
            f"--tls-cert-file={keys.cert}",
            f"--tls-private-key-file={keys.key}",
            "--cidr=127.2.0.1/16",
            env={"KWOK_WORKDIR": self.plane.folder / "kwok"},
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
            f"--server={self.plane.server}",
            f"--credentials={self.credentials.folder}",
            f"--every={max(patience // 6, 1)}",
        )

    def _ready(self, name: str) -> bool:
        with suppress(OSError):
            url = f"http://{self.plane.address(f'{name}-health')}/readyz"
            build_opener(ProxyHandler({})).open(url, timeout=5).close()
            return True
        return False
