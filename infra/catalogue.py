"""Instance types: their sizes, what pods may use of them, and their prices.

The figures in catalogue.csv come from the instance reference and price list of Karpenter's AWS
provider 1.14; the MIG profiles from the GPU operator's v26.7.0 partition table.
"""

from __future__ import annotations

import csv
from functools import cache
from importlib.resources import files
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gpuyard.infra.model import Count, Model, Positive, Word, choice, fold, suggest

PRICES_REGION = "us-east-1"
PRICES_DATE = "2026-07-20"

# Kept free on every node for DaemonSets: networking, storage, logs and the GPU operands.
DAEMON_MILLICPUS = 300
DAEMON_MIB = 640
DAEMON_PODS = 18

# By GPU model and memory in GiB: the profiles, of which one GPU holds 7, 4, 3, 2, 1 and 1.
_MIG_LADDERS = {
    ("a100", 40): "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb",
    ("a100", 80): "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
    ("h100", 80): "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
    ("h200", 141): "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb",
    ("b200", 179): "1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb",
    ("b300", 268): "1g.34gb 1g.67gb 2g.67gb 3g.135gb 4g.135gb 7g.269gb",
}
MIG_PROFILES = {
    gpu: dict(zip(ladder.split(), (7, 4, 3, 2, 1, 1), strict=True))
    for gpu, ladder in _MIG_LADDERS.items()
} | {("rtx-pro-server-6000", 96): {"1g.24gb": 4, "2g.48gb": 2, "4g.96gb": 1}}


class InstanceType(Model):
    """A kind of node. Write one out in place of its name where the catalogue lacks it."""

    name: Annotated[Word, Field(pattern=r"^[A-Za-z0-9]([A-Za-z0-9.-]{0,61}[A-Za-z0-9])?$")]
    """The type's name, such as `g5.2xlarge`."""
    cpus: Positive
    """vCPUs."""
    memory_gib: Positive
    """Memory, in GiB."""
    gpus: Count = 0
    """Whole GPUs."""
    gpu_model: Word = ""
    """The GPU's model in lower case, such as `a100`."""
    gpu_memory_mib: Count = 0
    """Memory of one GPU, in MiB. MIG profiles are checked against it."""
    arch: Annotated[Literal["amd64", "arm64"], choice("amd64", "arm64")] = "amd64"
    """The processor's architecture."""
    price: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    """On-demand dollars per hour. Jobs go to the cheapest type that holds them."""
    nvme_gb: Count = 0
    """Local NVMe storage, in GB."""
    efa: Count = 0
    """EFA interfaces."""
    max_pods: Positive = 110
    """The most pods that a node runs."""
    allocatable_millicpus: Positive | None = None
    """The node's allocatable CPU, in thousandths. Estimated when left out."""
    allocatable_mib: Positive | None = None
    """The node's allocatable memory, in MiB. Estimated when left out."""

    @model_validator(mode="after")
    def _gpus_have_a_model(self) -> Self:
        if self.gpus and not self.gpu_model:
            raise ValueError("a type with GPUs needs their model; add gpuModel, such as a100")
        return self

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def node_millicpus(self) -> int:
        """Allocatable CPU. The kubelet reserves 70 thousandths, and 2.5 more for each core."""
        return self.allocatable_millicpus or self.cpus * 1000 - 70 - (self.cpus * 5 + 1) // 2

    @property
    def node_mib(self) -> int:
        """Allocatable memory. The hypervisor takes 7.5%, and the kubelet 11 MiB for each pod."""
        estimate = int(self.memory_gib * 1024 * 0.925) - 355 - 11 * self.max_pods
        return self.allocatable_mib or estimate

    @property
    def free_millicpus(self) -> int:
        """CPU that teams' pods may request."""
        return self.node_millicpus - DAEMON_MILLICPUS

    @property
    def free_mib(self) -> int:
        """Memory that teams' pods may request."""
        return self.node_mib - DAEMON_MIB

    @property
    def mig_profiles(self) -> dict[str, int]:
        return MIG_PROFILES.get((self.gpu_model, self.gpu_memory_mib // 1024), {})


@cache
def catalogue() -> dict[str, InstanceType]:
    rows = csv.DictReader(files(__package__).joinpath("catalogue.csv").read_text().splitlines())
    return {row["name"]: InstanceType.model_validate(row) for row in rows}


def instance_type(name: str) -> InstanceType:
    """The catalogue's entry for a name."""
    name = fold(name)
    if name not in catalogue():
        guess = suggest(name, catalogue())
        raise ValueError(
            f'no such instance type "{name}"; '
            + (f"{guess} Or " if guess.endswith("?") else "")
            + "describe it in place: {name, cpus, memoryGib, gpus, gpuModel, price}"
        )
    return catalogue()[name]
