"""The Pulumi program: read the stack file, pick the target, export the outputs."""

from __future__ import annotations

import gc
import json
import os
from typing import Any

import pulumi
from pulumi.runtime import config

from gpuyard.infra import names, stack_file
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.loading import load
from gpuyard.infra.spec.platform import Platform
from gpuyard.stacks.eks import EksPlatform
from gpuyard.stacks.existing import ExistingPlatform
from gpuyard.stacks.local import LocalPlatform


def read_platform() -> Platform:
    """The spec under `gpuyard:` in the stack file. Raises SpecError."""
    # pulumi.Config cannot list its keys, and a mistyped one must not be ignored.
    raw = config.get_config_env() | config.CONFIG.get()
    return load({key: _decode(text) for key, text in stack_file.ours(raw).items()})


def _decode(text: str) -> Any:
    """Pulumi passes maps and lists as JSON, and other values as they are."""
    try:
        return json.loads(text)
    except ValueError:
        return text or None


def deploy(platform: Platform, name: str = "gpuyard") -> dict[str, Any]:
    """Register the platform on this stack's target, and return the outputs."""
    on_sandbox = pulumi.get_stack() == names.SANDBOX_STACK
    if platform.existing:
        return ExistingPlatform(name, platform, charts=not on_sandbox).outputs
    if on_sandbox:
        kubeconfig = os.environ.get("GPUYARD_SANDBOX_KUBECONFIG", ".sandbox/kubeconfig")
        return LocalPlatform(name, platform, kubeconfig=kubeconfig).outputs
    return EksPlatform(name, platform).outputs


def main() -> None:
    """Deploy the stack file's platform, or list what is wrong with it and stop."""
    # The SDK keeps every Output to the end, and walking them again and again is quadratic in teams.
    gc.set_threshold(200_000)
    try:
        platform = read_platform()
        outputs = deploy(platform)
    except SpecError as error:
        problems = "".join(f"\n  {problem}" for problem in error.problems)
        raise pulumi.RunError(f"Pulumi.{pulumi.get_stack()}.yaml:{problems}") from None
    # What another stack needs in order to add a team.
    outputs["platform"] = platform.model_dump_json(
        include={"pools", "sharing"}, exclude_defaults=True
    )
    for key, value in outputs.items():
        pulumi.export(key, value)
