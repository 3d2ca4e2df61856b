"""Who may be a member or an administrator: IAM principals, by ARN."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator

_NAME = r"[\w+=,.@-]"
_ARN = re.compile(
    r"(?P<head>arn:aws(-[a-z]+)*:(iam::\d{12}:(role|user)|sts::\d{12}:assumed-role))/"
    rf"(?P<path>({_NAME}+/)*)(?P<name>{_NAME}{{1,64}})",
    re.ASCII | re.IGNORECASE,
)
SSO_PREFIX = "AWSReservedSSO_"


def is_session(arn: str) -> bool:
    """Whether an ARN names one session of a role, and so one person."""
    return ":assumed-role/" in arn


def identity(arn: str) -> str:
    """What IAM tells roles and users apart by: neither the path nor the case counts."""
    return f"{arn.partition('/')[0]}/{arn.rpartition('/')[2]}".lower()


def _read_member(text: str) -> str:
    if not (arn := _ARN.fullmatch(text)):
        raise ValueError(
            f'"{text:.120}" is not one IAM role, user or session; give '
            "arn:aws:iam::ACCOUNT:role/NAME, arn:aws:iam::ACCOUNT:user/NAME or "
            "arn:aws:sts::ACCOUNT:assumed-role/ROLE/SESSION"
        )
    head, path, name = arn["head"].lower(), arn["path"], arn["name"]
    if head.endswith("assumed-role") and path.count("/") != 1:
        raise ValueError(
            "a session's ARN ends in assumed-role/ROLE/SESSION; "
            "copy it from `aws sts get-caller-identity`"
        )
    if path.startswith("aws-service-role/"):
        raise ValueError("EKS refuses service-linked roles; give a role that people assume")
    if name.startswith(SSO_PREFIX) and not path:
        raise ValueError(
            "an SSO role's ARN needs its path; copy it from "
            f"`aws iam get-role --role-name {name} --query Role.Arn`"
        )
    return f"{head}/{path}{name}"


def _not_a_session(arn: str) -> str:
    if is_session(arn):
        raise ValueError("EKS admits no single session as an administrator; give its role's ARN")
    return arn


Member = Annotated[str, AfterValidator(_read_member)]
Admin = Annotated[Member, AfterValidator(_not_a_session)]
