"""The parts of a stack file that only add-ons read."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, field_validator

from gpuyard.infra.model import Duration, Flag, Model, Positive
from gpuyard.infra.spec.work import Cron, TimeZone, Work

QUEUE_VARIABLE = "QUEUE_URL"
# SQS hides a message that is being worked on for no longer than this.
MAX_LEASE = timedelta(hours=12)


def _matching(pattern: str, what: str, mend: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            # The value is not repeated: a URL may hold a password.
            raise ValueError(f"is not {what}; {mend}")
        return text

    return AfterValidator(check)


def _switch(value: Any) -> Any:
    """`true` stands for a map of defaults."""
    if isinstance(value, bool | int | str):
        return {} if TypeAdapter(Flag).validate_python(value) else None
    return value


class Schedule(Work):
    """A job that runs at set times. It does not start while the run before waits or runs."""

    cron: Cron
    """Minute, hour, day, month and weekday, as in `"30 2 * * mon-fri"`; or `"@daily"`."""
    time_zone: TimeZone = "UTC"
    """The zone of those times, such as `Europe/Berlin`."""
    time: Duration = timedelta(hours=12)
    """Stop a run once it has been out of the queue for this long."""


class Worker(Work):
    """An SQS queue, and a job for each message in it."""

    time: Duration = timedelta(hours=1)
    """Stop a job after this long, at most 12h. A message that it took is hidden for as long."""
    max_jobs: Annotated[Positive, Field(le=1000)] = 4
    """The most jobs that wait or run at once."""
    attempts: Annotated[Positive, Field(le=1000)] = 3
    """How often a message is handed out before it moves to the dead-letter queue."""

    @field_validator("time")
    @classmethod
    def _within_a_lease(cls, duration: timedelta) -> timedelta:
        if duration > MAX_LEASE:
            raise ValueError("SQS hands a message out again after 12h; give 12h or less")
        return duration

    @field_validator("env")
    @classmethod
    def _leaves_the_queue(cls, env: dict[str, str]) -> dict[str, str]:
        if QUEUE_VARIABLE in env:
            raise ValueError(f"{QUEUE_VARIABLE} is set to the worker's own queue; remove it")
        return env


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
    """Its HTTPS or SSH address, with no password."""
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
