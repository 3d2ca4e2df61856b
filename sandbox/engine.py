"""Pulumi for the `local` stack, with a home, backend and project folder of its own.

The user's login, plugins and tracked files stay as they are.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from gpuyard.components.objects import PLUGIN_VERSION
from gpuyard.infra.names import SANDBOX_STACK
from gpuyard.sandbox import tools
from gpuyard.sandbox.tools import SandboxError

PROGRAM = "from gpuyard.stacks.program import main\n\nmain()\n"
# Warnings about the sandbox's own plugin, which is older than the SDK and than the API server.
NOISE = re.compile(
    r"is expected to have version|v1beta1/MutatingAdmissionPolicy.* was removed|CHANGELOG-1.22"
)


class Engine:
    def __init__(self, folder: Path, kubeconfig: Path) -> None:
        self.folder, self.kubeconfig = folder, kubeconfig
        self.stack_file = folder / f"Pulumi.{SANDBOX_STACK}.yaml"

    @property
    def env(self) -> dict[str, str]:
        """With it, `pulumi` in any project folder uses the sandbox's plugin and backend."""
        path = [str(Path(sys.executable).parent), str(tools.pulumi()), os.environ["PATH"]]
        ours = {
            "PATH": os.pathsep.join(path),
            "PULUMI_HOME": str(self.folder / "home"),
            "PULUMI_BACKEND_URL": self.folder.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "",
            "PULUMI_PYTHON_CMD": sys.executable,
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS": "true",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "GPUYARD_SANDBOX_KUBECONFIG": str(self.kubeconfig),
        }
        return os.environ | ours

    def configure(self, config: Mapping[str, Any]) -> None:
        """Create the stack if need be, and give it this configuration."""
        if not self.stack_file.exists():
            plugin = self.folder / f"home/plugins/resource-kubernetes-v{PLUGIN_VERSION}"
            plugin.mkdir(parents=True, exist_ok=True)
            (plugin / tools.PROVIDER).unlink(missing_ok=True)
            (plugin / tools.PROVIDER).symlink_to(tools.provider(PLUGIN_VERSION))
            (self.folder / "Pulumi.yaml").write_text("name: gpuyard\nruntime: python\n")
            (self.folder / "__main__.py").write_text(PROGRAM)
            self.run("stack", "select", "--create", "--secrets-provider=passphrase", quiet=True)
        document = yaml.safe_load(self.stack_file.read_text()) | {"config": dict(config)}
        self.stack_file.write_text(yaml.safe_dump(document))

    def recover(self) -> None:
        """Clear what a killed update left. The caller knows that none is running."""
        if any(self.folder.glob(".pulumi/locks/**/*.json")):
            tools.say("Recovering from an interrupted update")
            self.run("cancel", "--yes", quiet=True)
            self.run("refresh", "--yes", "--skip-preview", "--clear-pending-creates", quiet=True)

    def run(self, *arguments: str, quiet: bool = False) -> str:
        """Run a command on the stack, show its output as it comes, and return it."""
        command = [
            str(tools.pulumi() / "pulumi"),
            *arguments,
            f"--stack={SANDBOX_STACK}",
            "--non-interactive",
        ]
        lines = []
        with subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            for line in without_noise(process.stdout or ()):
                lines.append(line)
                if not quiet:
                    print(line, end="", flush=True)
        output = "".join(lines)
        if process.returncode:
            raise SandboxError(f"pulumi {arguments[0]} failed" + (f":\n{output}" if quiet else ""))
        return output


def without_noise(lines: Iterable[str]) -> Iterator[str]:
    """Also drops the headings under "Diagnostics:" that are left with nothing beneath them."""
    headings: list[str] = []
    for line in lines:
        if NOISE.search(line) or line.startswith("@ "):
            continue
        if line == "Diagnostics:\n" or re.fullmatch(r"  \S+ \(.*\):\n", line):
            headings = [held for held in headings if held == "Diagnostics:\n"] + [line]
        elif line.strip() or not headings:
            yield from headings if line.startswith("    ") else ["\n"] * bool(headings)
            headings = []
            yield re.sub(r"(?<=[ ;])\d+ warnings?$", "", line)
