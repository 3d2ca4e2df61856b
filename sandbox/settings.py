"""What tests and benchmarks vary in a sandbox."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuyard.components import kueue
from gpuyard.components.objects import Manifest
from gpuyard.infra.versions import SANDBOX_KUBERNETES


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
