"""Hands the pack to Pulumi from any folder, whether gpuyard is a checkout or an installed wheel.

`python -m gpuyard.policy.launch FOLDER` writes a folder for `--policy-pack`.
"""

from __future__ import annotations

import argparse
import sys
from importlib.resources import files
from pathlib import Path

import yaml

SHIPPED = files("gpuyard.policy")


def pack_directory(scratch: Path) -> Path:
    """Write a pack that runs in this interpreter's environment, and return its folder.

    Pulumi finds a pack's Python only through PulumiPolicy.yaml, or else on PATH.
    """
    about = yaml.safe_load((SHIPPED / "PulumiPolicy.yaml").read_text())
    about["runtime"]["options"]["virtualenv"] = sys.prefix
    if sys.prefix == sys.base_prefix:
        about["runtime"] = "python"  # Pulumi refuses a prefix that is not a virtual environment.
    main, program = scratch / "__main__.py", (SHIPPED / "__main__.py").read_text()
    if scratch.resolve() == Path(str(SHIPPED)).resolve() or (
        main.exists() and "gpuyard.policy.server" not in main.read_text()
    ):
        raise FileExistsError(f"{main} would be overwritten; choose an empty folder")
    scratch.mkdir(parents=True, exist_ok=True)
    (scratch / "PulumiPolicy.yaml").write_text(yaml.safe_dump(about))
    main.write_text(program)
    return scratch.resolve()


def config_file(project: Path, stack: str) -> Path | None:
    """The project's `policy/config/<stack>.json`, if it has one."""
    path = project / "policy" / "config" / f"{stack.rpartition('/')[2]}.json"
    return path if path.exists() else None


def arguments(scratch: Path, config: Path | None = None) -> list[str]:
    """The options with which `pulumi preview` and `pulumi up` apply the pack."""
    configured = ["--policy-pack-config", str(config.resolve())] if config else []
    return ["--policy-pack", str(pack_directory(scratch)), *configured]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a folder for `pulumi --policy-pack`.")
    parser.add_argument("folder", type=Path)
    try:
        print(pack_directory(parser.parse_args().folder))
    except OSError as error:
        sys.exit(str(error))
