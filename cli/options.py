"""The options that several commands have, and how their values are read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

if TYPE_CHECKING:
    from gpuyard.client.team import Team

WHERE = "Cluster"
Kubeconfig = Annotated[
    str | None,
    Option(metavar="FILE", help="By default KUBECONFIG, or ~/.kube/config.", rich_help_panel=WHERE),
]
Context = Annotated[
    str | None,
    Option(
        metavar="NAME",
        envvar="GPUYARD_CONTEXT",
        help="By default the current one.",
        rich_help_panel=WHERE,
    ),
]
TeamName = Annotated[
    str | None,
    Option(
        "--team",
        metavar="NAME",
        envvar="GPUYARD_TEAM",
        help="By default the one whose namespace the context has.",
        rich_help_panel=WHERE,
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

SIZE = "Size"
Gpus = Annotated[
    int, Option(metavar="N", help="Whole GPUs.", show_default=False, rich_help_panel=SIZE)
]
Pool = Annotated[
    str | None,
    Option(metavar="NAME", help="By default the cheapest that holds it.", rich_help_panel=SIZE),
]
Cpus = Annotated[
    float | None,
    Option(metavar="N", help="vCPUs. By default its part of the node.", rich_help_panel=SIZE),
]
Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="Such as 32Gi. By default its part too.", rich_help_panel=SIZE),
]
Env = Annotated[
    list[str] | None,
    Option("--env", "-e", metavar="KEY[=VALUE]", help="A variable. KEY alone passes yours on."),
]


def open_team(kubeconfig: str | None, context: str | None, name: str | None) -> Team:
    from gpuyard.client.cluster import Cluster
    from gpuyard.client.team import Team

    return Team.open(Cluster.connect(kubeconfig, context), name)


def gibibytes(size: str | None, option: str = "--memory") -> float | None:
    """A bare number is GiB, and G means Gi, as it does to most who type it."""
    if size is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([mgt])i?b?)?\s*", size.lower())):
        raise BadParameter(f'"{size}" is not a size; give one such as 32Gi', param_hint=option)
    return float(found[1]) * {"m": 1 / 1024, "t": 1024}.get(found[2], 1)


def variables(pairs: Iterable[str] | None) -> dict[str, str]:
    values = {}
    for pair in pairs or ():
        key, given, value = pair.partition("=")
        if not given and key not in os.environ:
            raise BadParameter(f"{key} is not set here; give {key}=VALUE", param_hint="--env")
        values[key] = value if given else os.environ[key]
    return values
