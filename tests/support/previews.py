"""`pulumi preview` of any stack with the real engine, and no AWS account."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from gpuyard.components.objects import PLUGIN_VERSION
from gpuyard.sandbox import tools
from tests.support import plugins
from tests.support.stacks import ROOT


class Project:
    """A copy of the repository's project, with a backend and plugins of its own.

    The virtual environment is not activated: Pulumi finds it through the project's files.
    """

    def __init__(self, folder):
        self.folder, home = folder, folder / "home"
        plugins.install(home)
        kubernetes = home / f"plugins/resource-kubernetes-v{PLUGIN_VERSION}"
        kubernetes.mkdir()
        (kubernetes / tools.PROVIDER).symlink_to(tools.provider(PLUGIN_VERSION))
        for name in ("Pulumi.yaml", "__main__.py"):
            shutil.copy(ROOT / name, folder)
        (folder / ".venv").symlink_to(Path(sys.prefix))
        self.env = {
            "PATH": os.pathsep.join([str(tools.pulumi()), os.defpath]),
            "HOME": str(home),
            "PULUMI_HOME": str(home),
            "PULUMI_BACKEND_URL": folder.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def pulumi(self, *arguments, **env):
        """The finished process, with all that it printed in `stdout`."""
        return subprocess.run(
            [tools.pulumi() / "pulumi", *arguments, "--non-interactive"],
            cwd=self.folder,
            env=self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )

    def configure(self, stack, config):
        file = self.folder / f"Pulumi.{stack}.yaml"
        if not file.exists():
            created = self.pulumi("stack", "init", stack)
            assert created.returncode == 0, created.stdout
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"config": config}))

    def preview(self, stack, config, *options, **env):
        self.configure(stack, config)
        return self.pulumi("preview", "--stack", stack, *options, **env)
