"""Dependencies that travel with a value."""

from __future__ import annotations

import pulumi


def after(value: str, *resources: pulumi.Resource) -> pulumi.Output[str]:
    """Whatever uses this value is created after the resources, and deleted before them.

    Unlike one of their outputs, it is known in a first preview.
    """
    return pulumi.Output.all(*(resource.urn for resource in resources)).apply(lambda _: value)
