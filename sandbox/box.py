"""One sandbox: a control plane, and the `local` stack on it."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gpuyard.components.objects import PLUGIN_VERSION, manifest
from gpuyard.infra import names, stack_file
from gpuyard.infra.spec.loading import load
from gpuyard.infra.spec.platform import Platform
from gpuyard.policy import launch
from gpuyard.sandbox import tools
from gpuyard.sandbox.control_plane import ControlPlane
from gpuyard.sandbox.controllers import Controllers
from gpuyard.sandbox.engine import Engine
from gpuyard.sandbox.settings import Settings
from gpuyard.sandbox.tools import SandboxError

MARKER = ".gpuyard"


class Sandbox:
    """All its state is in `folder`, which `stop` empties."""

    def __init__(self, folder: Path, settings: Settings | None = None) -> None:
        self.folder = folder.resolve()
        settings = settings or Settings()
        self.cluster = ControlPlane(self.folder, settings.kubernetes)
        self.controllers = Controllers(self.cluster, settings)
        self.kubeconfig = self.cluster.kubeconfig
        self.engine = Engine(self.folder / "stack", self.kubeconfig)

    def start(self, platform: Platform) -> None:
        """Have the controllers running, and a context for each team. Deploys nothing."""
        if not self.controllers.running:
            self.stop()
            tools.prepare(self.cluster.version, PLUGIN_VERSION)
            tools.say("Starting the sandbox")
            try:
                self.cluster.start_api()
                self.controllers.start(platform.pools.values())
            except BaseException:
                self.cluster.processes.stop(*self.cluster.processes.names())
                raise
        self.controllers.offer(platform.pools.values())
        self.cluster.credentials.for_people(self.kubeconfig, self.cluster.server, platform.teams)

    def up(
        self,
        config: Mapping[str, Any],
        *options: str,
        policy: Path | bool = False,
        quiet: bool = False,
    ) -> str:
        """`pulumi up` with this stack configuration, and these further options.

        `policy` is whether to apply the policy pack, or the file to configure it with.
        """
        platform = load(stack_file.ours(config))
        with self._alone():
            self.start(platform)
            self.engine.configure(config)
            self.engine.recover()
            if policy:
                settings = None if policy is True else policy
                options += tuple(launch.arguments(self.folder / "policy", settings))
            output = self.engine.run("up", "--yes", *options, quiet=quiet)
            self._await_admission(platform)
        return output

    def down(self) -> None:
        """`pulumi destroy`, and then stop, whether or not that worked."""
        with self._alone():
            try:
                if self.controllers.running and self.engine.stack_file.exists():
                    self.engine.recover()
                    self.engine.run("destroy", "--yes", "--skip-preview", "--suppress-outputs")
            finally:
                self.stop()

    def stop(self) -> None:
        self._claim_folder()
        self.cluster.processes.stop(*self.cluster.processes.names())
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in (MARKER, "busy"):
                path.unlink()

    def _claim_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.folder / MARKER).exists() and any(self.folder.iterdir()):
            raise SandboxError(f"{self.folder} holds files that are not a sandbox's; name another")
        (self.folder / MARKER).touch()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self._claim_folder()
        try:
            with FileLock(self.folder / "busy", timeout=0):
                yield
        except Timeout:
            raise SandboxError(f"another command is using {self.folder}; wait for it") from None

    def _await_admission(self, platform: Platform) -> None:
        """The API server reloads policies once a second; a job sent sooner meets the old ones."""
        time.sleep(1.2)
        if not platform.teams:
            return
        space = names.namespace(next(iter(platform.teams)))
        spec = {"type": "NodePort", "ports": [{"port": 80}]}
        probe = manifest("v1", "Service", "probe", space, spec=spec)

        def refused() -> bool:
            send = ("create", "--dry-run=server", "--filename=-")
            return "gpuyard-" in self.cluster.kubectl(*send, objects=[probe], check=False).stderr

        self.cluster.processes.wait("the admission policies", refused)
