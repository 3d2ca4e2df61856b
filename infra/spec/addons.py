"""The parts of a stack file that only add-ons read."""

from __future__ import annotations

import re
import shlex
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    TypeAdapter,
    field_validator,
)

from gpuyard.infra import cron
from gpuyard.infra.model import Count, Duration, Flag, Many, Model, Positive, Word, choice

# SQS hides a message that is being worked on for no longer than this.
MAX_LEASE = timedelta(hours=12)


def _matching(pattern: str, what: str, mend: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            # The value is not repeated: a URL may hold a password.
            raise ValueError(f"is not {what}; {mend}")
        return text

    return AfterValidator(check)


def _split(command: Any) -> Any:
    if not isinstance(command, str):
        return command
    words = shlex.shlex(command, posix=False, punctuation_chars=True)
    if "\n" in command.strip() or any(word[0] in words.punctuation_chars + "$`" for word in words):
        raise ValueError('no shell reads this line; write it as [sh, -c, "..."]')
    return shlex.split(command)


def _not_nvidias(name: str) -> str:
    if re.fullmatch(r"NVIDIA_\w+_(DEVICES|CHANNELS)", name):
        raise ValueError("reaches GPUs that are not the job's; remove it, and set gpus")
    return name


def _switch(value: Any) -> Any:
    """`true` stands for a map of defaults."""
    if isinstance(value, bool | int | str):
        return {} if TypeAdapter(Flag).validate_python(value) else None
    return value


Text = Annotated[
    str,
    StringConstraints(strip_whitespace=False),
    BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value),
]
Variable = Annotated[
    str,
    _matching(r"[A-Za-z_]\w*", "a variable's name", "use letters, digits and _"),
    AfterValidator(_not_nvidias),
]
SecretName = Annotated[
    Word,
    _matching(
        r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", "a Secret's name", "use letters, digits and -"
    ),
]
Amount = Annotated[float, Field(ge=0.01, le=100_000)]


class Task(Model):
    """One container that the platform runs for a team, through the team's queue."""

    image: Annotated[str, _matching(r"\w[\w.:/@+-]*", "an image", "give registry/name:tag")]
    """The container's image."""
    command: Annotated[
        list[Text], BeforeValidator(_split, json_schema_input_type=str | list[str])
    ] = []
    """A list of words, or a line to split into them. By default, the image's own."""
    pool: Word
    """The pool that it runs in."""
    gpus: Count | None = None
    """GPUs or slices. By default 1 in a GPU pool."""
    cpus: Amount | None = None
    """vCPUs to request."""
    memory_gib: Amount | None = None
    """Memory to request, in GiB."""
    env: dict[Variable, Text] = {}
    """Environment variables. They are not secret."""
    secrets: Many[SecretName] = []
    """Secrets in the team's namespace whose keys become environment variables."""
    priority: Annotated[Literal["low", "normal"], choice("low", "normal")] = "normal"
    """With `low`, it gives way to the team's other jobs."""
    max_run_time: Duration = timedelta(hours=12)
    """Stop a run after this long. Waiting in the queue does not count."""


class Schedule(Task):
    """A job that runs at set times. A run is skipped while the one before waits or runs."""

    cron: Annotated[str, AfterValidator(cron.expression)]
    """Minute, hour, day, month and weekday, as in `"30 2 * * mon-fri"`; or `"@daily"`."""
    time_zone: Annotated[str, AfterValidator(cron.time_zone)] = "UTC"
    """The zone of those times, such as `Europe/Berlin`."""
    retries: Annotated[Count, Field(le=100)] = 1
    """How often a failed run starts again. Interruptions do not count."""


class Worker(Task):
    """An SQS queue, and a job for each message in it."""

    max_run_time: Duration = timedelta(hours=1)
    """Stop a job after this long, at most 12h. A message that it took is hidden for as long."""
    max_jobs: Annotated[Positive, Field(le=1000)] = 4
    """The most jobs that wait or run at once."""
    attempts: Annotated[Positive, Field(le=1000)] = 3
    """How often a message is handed out before it moves to the dead-letter queue."""

    @field_validator("max_run_time")
    @classmethod
    def _within_a_lease(cls, duration: timedelta) -> timedelta:
        if duration > MAX_LEASE:
            raise ValueError("SQS hands a message out again after 12h; give 12h or less")
        return duration


class GitOps(Model):
    """A repository of manifests, which Argo CD applies with a member's rights."""

    # Argo CD reads a project's repositories as patterns, so none of their signs may pass.
    repository: Annotated[
        str,
        _matching(
            r"(https://[\w.-]+(:\d+)?/|ssh://[\w.-]+@[\w.-]+(:\d+)?/|[\w.-]+@[\w.-]+:)[\w.~%/+-]+",
            "a repository's address",
            "give https://host/path or git@host:path, with no password or wildcard",
        ),
    ]
    """Its HTTPS or SSH address."""
    revision: Annotated[
        str, _matching(r"\w[\w./+-]*", "a revision", "give a branch, tag or commit")
    ] = "HEAD"
    """A branch, tag or commit."""
    path: Annotated[
        str,
        AfterValidator(lambda path: path.strip("/") or "."),
        _matching(r"(?!(.*/)?\.\.(/|$)).+", "within the repository", "remove the .."),
    ] = "."
    """The folder that holds the manifests, a Kustomization or a Helm chart."""
    prune: Flag = False
    """Delete what leaves the repository, volume claims included."""


class Monitoring(Model):
    """Prometheus, Alertmanager and Grafana."""

    retention: Duration = timedelta(days=35)
    """How long metrics are kept, if the disk holds them."""
    disk_gib: Annotated[Positive, Field(ge=5, le=16384)] = 50
    """The size of Prometheus's volume."""
    values: dict[str, Any] = {}
    """Further Helm values for kube-prometheus-stack, such as Alertmanager's receivers."""


class Addons(Model):
    """Controllers that are off unless asked for. A team's workers or gitops bring their own."""

    jobset: Flag = False
    """JobSet, for multi-node training."""
    metrics_server: Flag = False
    """The metrics server, for HorizontalPodAutoscalers and `kubectl top`."""
    monitoring: Annotated[
        Monitoring | None, BeforeValidator(_switch, json_schema_input_type=bool | Monitoring)
    ] = None
    """GPU, queue and node metrics, with a dashboard and alerts: `true`, or a map of settings."""
