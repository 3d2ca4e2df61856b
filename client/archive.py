"""The team's CloudWatch log group, which has one stream for each `<pod>.<container>`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError
from botocore.exceptions import ClientError as AwsError

from gpuyard.client.cluster import LOG_IN, ClientError
from gpuyard.infra import names

# What follows the job's name in the names of its pods: of a Job, an indexed Job, a JobSet.
SHAPES = ("", r"\d+-", r"[a-z0-9-]+-\d+-\d+-")
# Kubernetes cuts a longer prefix short before it adds five random characters.
MAX_PREFIX = 58


def read(
    notes: Mapping[str, str], job: str, skip: Collection[str] = ()
) -> Iterator[tuple[str, str, str]]:
    """The pod, time and text of each line, oldest pod first. `notes` are the namespace's."""
    group = notes[names.LOG_GROUP_ANNOTATION]
    try:
        logs = _as_member(notes).client("logs", region_name=notes[names.REGION_ANNOTATION])
        for stream in _streams(logs, group, job):
            pod = stream.rpartition(".")[0]
            for event in () if pod in skip else _events(logs, group, stream):
                time = datetime.fromtimestamp(event["timestamp"] / 1000, UTC)
                stamp = time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
                yield pod, stamp, event["message"].removesuffix("\n")
    except (AwsError, BotoCoreError) as error:
        cause = " ".join(str(error).split())
        raise ClientError(f"cannot read {group} ({cause}); {LOG_IN}") from None


def _as_member(notes: Mapping[str, str]) -> boto3.Session:
    session, role = boto3.Session(), notes[names.ROLE_ANNOTATION]
    sts = session.client("sts", region_name=notes[names.REGION_ANNOTATION])
    caller = sts.get_caller_identity()["Arn"]
    # A profile may already be the team's role, which does not trust itself.
    if f":{role.split(':')[4]}:assumed-role/{role.rpartition('/')[2]}/" in caller:
        return session
    # CloudTrail then shows who read, as it shows who they were before.
    person = caller.rpartition("/")[2].rpartition(":")[2].ljust(2, "-")
    keys = sts.assume_role(RoleArn=role, RoleSessionName=person)["Credentials"]
    return boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])


def _streams(logs: Any, group: str, job: str) -> list[str]:
    prefix = f"{job}-"[:MAX_PREFIX]
    pages = logs.get_paginator("describe_log_streams").paginate(
        logGroupName=group, logStreamNamePrefix=prefix
    )
    streams = [stream for page in pages for stream in page["logStreams"]]
    streams.sort(key=lambda stream: stream["creationTime"])
    # `train-2-xxxxx` is a pod of `train-2`, unless `train` is indexed and so has no plainer ones.
    for shape in SHAPES:
        own = re.compile(rf"{re.escape(prefix)}{shape}[a-z0-9]{{5}}\.[^.]+")
        if found := [s["logStreamName"] for s in streams if own.fullmatch(s["logStreamName"])]:
            return found
    return []


def _events(logs: Any, group: str, stream: str) -> Iterator[Mapping[str, Any]]:
    """A page may be empty before the end, which only a repeated token marks."""
    position: dict[str, str] = {}
    while True:
        page = logs.get_log_events(
            logGroupName=group, logStreamName=stream, startFromHead=True, **position
        )
        yield from page["events"]
        if position == (position := {"nextToken": page["nextForwardToken"]}):
            return
