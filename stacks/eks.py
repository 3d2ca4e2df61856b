"""A platform on EKS."""

from typing import Any

import pulumi

from gpuyard.infra.spec.platform import Platform


class EksPlatform(pulumi.ComponentResource):
    outputs: dict[str, Any]

    def __init__(self, name: str, platform: Platform, opts: pulumi.ResourceOptions | None = None):
        raise NotImplementedError
