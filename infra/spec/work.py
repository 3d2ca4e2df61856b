"""A container to run: what `gpuyard run`, a schedule and a worker have in common."""

from __future__ import annotations

import re
import shlex
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from gpuyard.infra.model import (
    AsTyped,
    Count,
    Duration,
    Flag,
    Many,
    Model,
    Name,
    Word,
    choice,
    fold,
    suggest,
)

MACROS = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
# Each field of a cron line: its lowest and highest value, and the names of values from the lowest.
CRON_FIELDS = {
    "minute": (0, 59, ""),
    "hour": (0, 23, ""),
    "day of the month": (1, 31, ""),
    "month": (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    "day of the week": (0, 6, "sun mon tue wed thu fri sat"),
}
NO_SUCH_DAY = "30 (0?2|feb)|31 (0?[2469]|11|feb|apr|jun|sep|nov)"


def _check_cron(line: str) -> str:
    parts = fold(line).split()
    if len(parts) == 1 and parts[0] in MACROS:
        return parts[0]
    if len(parts) != len(CRON_FIELDS):
        raise ValueError(
            f'"{line:.60}" is not a cron line; give minute, hour, day, month and weekday, '
            'such as "30 2 * * mon-fri", or @daily'
        )
    for part, (what, (low, high, words)) in zip(parts, CRON_FIELDS.items(), strict=True):
        known = {word: low + i for i, word in enumerate(words.split())}
        for item in part.split(","):
            found = re.fullmatch(r"(?:[*?]|(\w+)(?:-(\w+))?)(?:/0*[1-9]\d*)?", item, re.ASCII)
            ends = filter(None, found.groups()) if found else ["?"]
            values = [int(end) if end.isdigit() else known.get(end, -1) for end in ends]
            if [low, *values, high] != sorted([low, *values, high]):
                raise ValueError(f'"{item:.20}" is no {what}; give {low} to {high}, lowest first')
    day, month, weekday = parts[2:]
    if weekday in "*?" and re.fullmatch(NO_SUCH_DAY, f"{day} {month}"):
        raise ValueError(f'"{line}" would never run; that month has no day {day}')
    return " ".join(parts)


def _check_time_zone(name: str) -> str:
    zones = {fold(zone): zone for zone in available_timezones() | {"UTC"} if zone != "localtime"}
    if fold(name) not in zones:
        guess = suggest(name, zones.values())
        mend = guess if guess.endswith("?") else "give one such as Europe/Paris"
        raise ValueError(f'no such time zone "{name:.60}"; {mend}')
    return zones[fold(name)]


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name):
        raise ValueError("is not a variable's name; use letters, digits and _")
    if re.fullmatch(r"NVIDIA_\w+_(DEVICES|CHANNELS)", name):
        raise ValueError("reaches GPUs that are not the job's; remove it, and set gpus")
    return name


def _check_secret(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
        raise ValueError(f'"{name:.60}" is not a Secret\'s name; use letters, digits and -')
    return name


def _split(command: Any) -> Any:
    """`a && b` would hand `&&` to `a`, and do so only when the job is first due."""
    if not isinstance(command, str):
        return command
    bare = re.sub(r"""'[^']*'|"(\\.|[^"\\])*"|\\.""", "", command.strip(), flags=re.DOTALL)
    if re.search(r"[\n;&|<>$`]", bare):
        raise ValueError('no shell reads this line; hand it to one: sh -c "..."')
    return shlex.split(command)


Cron = Annotated[str, AfterValidator(_check_cron)]
TimeZone = Annotated[str, AfterValidator(_check_time_zone)]
# Spaces and case are kept.
Text = Annotated[str, StringConstraints(strip_whitespace=False), AsTyped]
Variable = Annotated[str, AfterValidator(_check_variable)]
SecretName = Annotated[Word, AfterValidator(_check_secret)]
Amount = Annotated[float, Field(ge=0.01, le=1e6)]


class Work(Model):
    """A container, and what it needs."""

    image: Annotated[str, Field(pattern=r"^\S+$")]
    """The container's image."""
    command: Annotated[
        list[Text], BeforeValidator(_split, json_schema_input_type=str | list[str])
    ] = []
    """A list of words, or a line to split into them. No shell reads it. By default the image's."""
    env: dict[Variable, Text] = {}
    """Environment variables."""
    secrets: Many[SecretName] = []
    """Secrets in the team's namespace whose keys become environment variables."""
    gpus: Count = 0
    """Whole GPUs."""
    slice: Flag = False
    """One slice of a shared GPU, in place of whole ones."""
    pool: Name | None = None
    """Run only in this pool. Alone, it asks for one of the pool's GPUs or slices."""
    cpus: Amount | None = None
    """vCPUs. By default its GPUs' part of the node, or 1 without GPUs."""
    memory_gib: Amount | None = None
    """Memory, in GiB. By default its part of the node."""
    priority: Annotated[Literal["normal", "low"], choice("normal", "low")] = "normal"
    """A low job gives way to the team's others."""
    time: Duration | None = None
    """Stop it once it has been out of the queue for this long."""
    retries: Annotated[Count, Field(le=100)] = 0
    """How often a failed pod is run again. One lost with its node always is."""

    @model_validator(mode="after")
    def _one_kind_of_gpu(self) -> Self:
        if self.gpus and self.slice:
            raise ValueError("gpus and slice exclude each other; keep one")
        return self
