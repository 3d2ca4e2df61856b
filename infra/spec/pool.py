"""A pool: nodes of one kind, with a maximum."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from gpuyard.infra import names
from gpuyard.infra.catalogue import InstanceType, catalogue, instance_type
from gpuyard.infra.model import (
    AsTyped,
    Duration,
    Flag,
    Many,
    Model,
    Positive,
    Word,
    choice,
    suggest,
)

Capacity = Annotated[
    Literal["on-demand", "spot", "reserved"], choice("on-demand", "spot", "reserved")
]
# MPS serves at most 48 clients on a GPU.
Replicas = Annotated[Positive, Field(ge=2, le=48)]
LabelKey = Annotated[str, Field(pattern=r"^([a-z0-9.-]{1,253}/)?\w([\w.-]{0,61}\w)?$")]
LabelValue = Annotated[str, Field(pattern=r"^\w([\w.-]{0,61}\w)?$"), AsTyped]


def _look_up(value: Any) -> Any:
    return instance_type(value) if isinstance(value, str) else value


class Pool(Model):
    """Nodes of one GPU model, or with no GPU, that scale from zero to a maximum."""

    instance_types: Annotated[
        Many[
            Annotated[
                InstanceType, BeforeValidator(_look_up, json_schema_input_type=str | InstanceType)
            ]
        ],
        Field(min_length=1, max_length=16),
    ]
    """Names from the catalogue, or descriptions of other types."""
    max_gpus: Positive | None = None
    """The most physical GPUs that a GPU pool runs at once."""
    max_cpus: Positive | None = None
    """The most vCPUs that a CPU pool runs at once."""
    time_slices: Replicas | None = None
    """Share each GPU in time among this many pods, with no memory limit."""
    mps: Replicas | None = None
    """Share each GPU among this many pods through MPS, each with an equal part of its memory."""
    mig: Word | None = None
    """Split each GPU in hardware into this MIG profile, such as `1g.10gb`."""
    capacity: Annotated[Many[Capacity], Field(min_length=1)] = ["on-demand"]
    """How nodes are bought. With several, reserved comes first, then spot, then on-demand."""
    capacity_reservations: Many[Annotated[Word, Field(pattern=r"(?i)^cr-[0-9a-f]+$")]] = []
    """IDs of capacity reservations or Capacity Blocks, for `capacity: reserved`."""
    zone: Word | None = None
    """Keep the pool in one availability zone."""
    efa: Flag = False
    """Give nodes EFA interfaces and one placement group. Needs `zone`."""
    disk_gib: Annotated[Positive, Field(ge=50, le=16384)] = 200
    """The size of each node's root volume, which holds images."""
    idle_time: Duration = timedelta(seconds=30)
    """How long an empty node waits for another job."""
    max_run_time: Duration | None = None
    """Stop jobs that have run here for this long, so that the spare changes hands."""
    node_labels: Annotated[dict[LabelKey, LabelValue], Field(max_length=8)] = {}
    """On an existing cluster, the labels that this pool's nodes carry."""

    @field_validator("instance_types")
    @classmethod
    def _one_kind_of_node(cls, types: list[InstanceType]) -> list[InstanceType]:
        kinds: dict[str, dict[Any, str]] = {
            "GPU and CPU types": {bool(t.gpus): t.name for t in types},
            "GPU models": {(t.gpu_model, t.gpu_memory_mib): t.name for t in types},
            "architectures": {t.arch: t.name for t in types},
        }
        for what, examples in kinds.items():
            if len(examples) > 1:
                raise ValueError(f"mixes {what} ({', '.join(examples.values())}); give each a pool")
        return sorted({t.name: t for t in types}.values(), key=lambda t: (t.price, t.name))

    @field_serializer("instance_types")
    def _by_name(self, types: list[InstanceType]) -> list[str | InstanceType]:
        return [node.name if catalogue().get(node.name) == node else node for node in types]

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if problems := [*self._size_problems(), *self._gpu_problems(), *self._aws_problems()]:
            raise ValueError(". Also: ".join(problems))
        return self

    def _size_problems(self) -> Iterator[str]:
        key, other = ("maxGpus", "maxCpus") if self.has_gpus else ("maxCpus", "maxGpus")
        maximum = self.max_gpus if self.has_gpus else self.max_cpus
        largest = max(self.instance_types, key=lambda t: t.gpus or t.cpus)
        if maximum is None:
            yield f"{key} is missing; add it, since every pool needs a maximum"
        elif self.max_gpus and self.max_cpus:
            yield f"{other} does not apply to these instance types; remove it"
        elif maximum < (size := largest.gpus or largest.cpus):
            yield (
                f"{key} is {maximum}, less than one {largest.name}; "
                f"raise it to {size}, or remove that type"
            )

    def _gpu_problems(self) -> Iterator[str]:
        modes = {"timeSlices": self.time_slices, "mps": self.mps, "mig": self.mig}
        chosen = [key for key, value in modes.items() if value]
        node = self.instance_types[0]
        if chosen and not self.has_gpus:
            yield f"{chosen[0]} needs GPUs, and {node.name} has none; remove it"
        elif len(chosen) > 1:
            yield f"{' and '.join(chosen)} exclude each other; keep one"
        elif self.mig and not node.mig_profiles:
            yield f"mig: no profiles are known for the {node.gpu_model}; use timeSlices or mps"
        elif self.mig and self.mig not in node.mig_profiles:
            mend = suggest(self.mig, node.mig_profiles)
            yield f'mig: the {node.gpu_model} has no profile "{self.mig}"; {mend}'

    def _aws_problems(self) -> Iterator[str]:
        if self.efa and not self.zone:
            yield "efa works within one zone; add zone, such as us-west-2a"
        if self.efa and (lacking := [t.name for t in self.instance_types if not t.efa]):
            yield f"efa: {', '.join(lacking)} has no EFA interface; remove that type"
        if bool(self.capacity_reservations) != ("reserved" in self.capacity):
            yield 'capacityReservations and "reserved" in capacity go together; give both or none'

    @property
    def has_gpus(self) -> bool:
        return self.instance_types[0].gpus > 0

    @property
    def arch(self) -> str:
        return self.instance_types[0].arch

    @property
    def resource(self) -> str:
        """What pods request of this pool, and what its quotas count."""
        if self.mig:
            return names.MIG_PREFIX + self.mig
        if self.time_slices or self.mps:
            return names.SLICE
        return names.GPU if self.has_gpus else names.CPU

    @property
    def unit(self) -> str:
        """The same, in words."""
        return names.unit(self.resource)

    @property
    def units_per_gpu(self) -> int:
        if self.mig:
            return self.instance_types[0].mig_profiles[self.mig]
        return self.time_slices or self.mps or 1

    def units(self, node: InstanceType) -> int:
        """How much of `resource` one node has."""
        return node.gpus * self.units_per_gpu or node.cpus

    @property
    def maximum(self) -> int:
        """The most of `resource` that the pool runs at once."""
        return (self.max_gpus or self.max_cpus or 0) * self.units_per_gpu

    @property
    def smallest_node(self) -> int:
        return min(map(self.units, self.instance_types))

    @property
    def largest_node(self) -> int:
        return max(map(self.units, self.instance_types))

    def usable(self, limit: int) -> int:
        """How much of a limit whole nodes can fill."""
        return limit - limit % self.smallest_node

    @property
    def plugin_config(self) -> str:
        """The device plugin's configuration. It is never reread, so its name holds its values."""
        if self.time_slices:
            return f"slice{self.time_slices}"
        return f"mps{self.mps}" if self.mps else names.WHOLE_GPUS

    def selector(self, name: str) -> dict[str, str]:
        """The labels that pick out this pool's nodes."""
        return self.node_labels or {names.POOL_LABEL: name}
