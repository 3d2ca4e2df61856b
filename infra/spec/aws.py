"""The parts of a stack file that only AWS reads."""

from __future__ import annotations

import re
from ipaddress import IPv4Network
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    field_validator,
    model_validator,
)

from gpuyard.infra import names
from gpuyard.infra.addresses import is_private
from gpuyard.infra.catalogue import InstanceType, instance_type
from gpuyard.infra.model import (
    AsTyped,
    Flag,
    Many,
    Model,
    Name,
    Named,
    Positive,
    Word,
    choice,
    fold,
)
from gpuyard.infra.spec.principal import Admin

DEPLOYER = "deployer"
SYSTEM_DISK_GIB = 50
# The periods that CloudWatch Logs accepts.
LOG_DAYS = (1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653)
TAG_SIGNS = "letters, digits, spaces and _.:/=+@-"
RESERVED_TAGS = ("aws:", "eks:", "kubernetes.io/", "karpenter.", names.DOMAIN)


def _like(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f'"{text:.80}" will not do; give {what}')
        return text

    return AfterValidator(check)


def _read_range(value: object) -> str:
    try:
        return str(IPv4Network(fold(value)))
    except ValueError as error:
        raise ValueError(f"{error}; give an IPv4 address or range, such as 10.0.0.0/16") from None


def _read_source(value: object) -> str:
    return DEPLOYER if fold(value) == DEPLOYER else _read_range(value)


def _read_zones(value: Any) -> Any:
    """Validate as the one that it looks like: a union would report the errors of both."""
    listed = isinstance(value, list | tuple)
    if not listed and not fold(value).isdigit():
        raise ValueError(f'"{value}" is not enough for EKS; give a number, or list two zones')
    shape: Any = Many[Zone] if listed else int
    zones = TypeAdapter(shape).validate_python(value)
    if not 2 <= (len(set(zones)) if listed else zones) <= 6:
        raise ValueError("a cluster spans two to six zones; give that many")
    return sorted(set(zones)) if listed else zones


Zone = Annotated[Word, _like(r"[a-z]{2}(-[a-z]+)+-\d+[a-g]", "a zone, such as us-west-2a")]
VolumeId = Annotated[Word, _like(r"vol-[0-9a-f]{8,17}", "an EBS volume's ID, vol-...")]
ClaimName = Annotated[Word, _like(r"[a-z0-9]([a-z0-9-]{0,98}[a-z0-9])?", "a claim's name")]
TagKey = Annotated[str, _like(r"[\w .:/=+@-]{1,128}", TAG_SIGNS)]
TagValue = Annotated[str, _like(r"[\w .:/=+@-]{1,256}", TAG_SIGNS), AsTyped]


class Network(Model):
    """The VPC: a new one, or with `vpcId` and `subnetIds`, an existing one."""

    cidr: Annotated[str, BeforeValidator(_read_range)] = "10.0.0.0/16"
    """The new VPC's range, from /16 to /20. Each zone's nodes and pods get an eighth of it."""
    zones: Annotated[
        int | list[str], PlainValidator(_read_zones, json_schema_input_type=int | list[str])
    ] = 3
    """How many of the region's zones to use, or their names."""
    nat: Annotated[Literal["single", "per-zone"], choice("single", "per-zone")] = "single"
    """One NAT gateway, or one in each zone so that no zone's failure cuts off the others."""
    vpc_id: Annotated[Word, _like(r"vpc-[0-9a-f]{8,17}", "a VPC's ID, vpc-...")] | None = None
    """An existing VPC."""
    subnet_ids: Many[Annotated[Word, _like(r"subnet-[0-9a-f]{8,17}", "an ID, subnet-...")]] = []
    """Its private subnets, in two zones or more, each with a route to the internet."""

    @field_validator("cidr")
    @classmethod
    def _holds_the_subnets(cls, cidr: str) -> str:
        if not (is_private(cidr) and 16 <= IPv4Network(cidr).prefixlen <= 20):
            raise ValueError(f"{cidr} cannot be the VPC; give a private range from /16 to /20")
        return cidr

    @model_validator(mode="after")
    def _new_or_existing(self) -> Self:
        if (self.vpc_id or self.subnet_ids) and not (self.vpc_id and len({*self.subnet_ids}) > 1):
            raise ValueError(
                "an existing VPC is not complete; give vpcId and two or more subnetIds"
            )
        fields = type(self).model_fields
        unused = [k for k in ("cidr", "zones", "nat") if getattr(self, k) != fields[k].default]
        if self.vpc_id and unused:
            raise ValueError(f"{', '.join(unused)} would have no effect beside vpcId; remove one")
        return self

    @property
    def zone_count(self) -> int:
        return self.zones if isinstance(self.zones, int) else len(self.zones)

    @property
    def nat_gateways(self) -> int:
        """How many the stack pays for."""
        return 0 if self.vpc_id else self.zone_count if self.nat == "per-zone" else 1


class Cluster(Model):
    """The EKS cluster."""

    name: Name | None = None
    """Its name, under which teams' data is kept too. By default `gpuyard-<stack>`."""
    admins: Many[Admin] = []
    """IAM roles and users that administer it beside its creator, and can run `pulumi up`."""
    api_access: Annotated[
        Many[Annotated[str, BeforeValidator(_read_source)]], Field(max_length=40)
    ] = [DEPLOYER]
    """Ranges that may reach the Kubernetes API. `deployer` is the public address from which
    `pulumi up` last ran. With private ranges alone, there is no public endpoint."""
    system_node_type: Word = "m7i.xlarge"
    """The instance type of the nodes that run the controllers. Give add-ons an xlarge."""
    system_nodes: Annotated[Positive, Field(ge=2, le=20)] = 2
    """How many of them run. From three, Karpenter and Kueue each have a standby."""
    protect: Flag = False
    """Refuse to delete or replace the cluster."""
    log_retention_days: Positive = 90
    """How long the logs of pods, the control plane and the VPC are kept."""
    tags: Annotated[dict[TagKey, TagValue], Field(max_length=30)] = {}
    """Tags for every AWS resource, nodes and volumes included."""
    former_names: Named[Name] = {}
    """By renamed team, its first name. It keeps that name's bucket, key, images and file system."""
    restored_volumes: Named[dict[ClaimName, VolumeId]] = {}
    """By team and claim name, retained EBS volumes to hand back."""

    @field_validator("system_node_type")
    @classmethod
    def _has_no_gpu(cls, name: str) -> str:
        try:
            node = instance_type(name)
        except ValueError:
            node = None
        if not node or node.gpus:
            raise ValueError(f'"{name}" is no CPU type of the catalogue; give one, as m7i.xlarge')
        return name

    @field_validator("log_retention_days")
    @classmethod
    def _cloudwatch_offers_it(cls, days: int) -> int:
        if days not in LOG_DAYS:
            raise ValueError(f"CloudWatch has no such period; choose from {str(LOG_DAYS)[1:-1]}")
        return days

    @field_validator("tags")
    @classmethod
    def _not_reserved(cls, tags: dict[str, str]) -> dict[str, str]:
        if taken := [key for key in tags if key.lower().startswith(RESERVED_TAGS)]:
            raise ValueError(f'"{taken[0]}" has a reserved prefix; choose another key')
        return tags

    @property
    def system_node(self) -> InstanceType:
        return instance_type(self.system_node_type)

    @property
    def replicas(self) -> int:
        """Of each controller. A standby needs a third node to be of use during an upgrade."""
        return 2 if self.system_nodes >= 3 else 1


def _read_bucket(text: str) -> str:
    bucket, slash, prefix = re.sub(r"(?i)^(s3://|arn:aws[a-z-]*:s3:::)", "", text).partition("/")
    return f"{bucket.lower()}{slash}{prefix}".rstrip("/")


Bucket = Annotated[
    str,
    AfterValidator(_read_bucket),
    # IAM reads *, ? and $ as patterns.
    _like(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[\w .=+@/-]{1,64})?", "BUCKET or BUCKET/FOLDER"),
]
Repository = Annotated[
    Word,
    _like(r"(?=.{2,128}$)[a-z0-9]+(([./_]|__|-+)[a-z0-9]+)*", "a name, such as base/pytorch"),
]
KeyArn = Annotated[Word, _like(r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+", "a key's ARN")]
PolicyArn = Annotated[
    str, _like(r"arn:aws[a-z-]*:iam::(aws|\d{12}):policy/[\w+=,.@/-]+", "a managed policy's ARN")
]


class Grant(Model):
    """Something more for a team's pods and members. Give `bucket`, `repository` or `policy`.

    `s3://BUCKET/FOLDER` or a policy's ARN may stand for the map.
    """

    bucket: Bucket | None = None
    """A bucket to read, or one folder of it: `datasets/imagenet`."""
    write: Flag = False
    """Also write and delete there."""
    key: KeyArn | None = None
    """The KMS key of that bucket, if it has its own."""
    repository: Repository | None = None
    """An ECR repository of this account and region, whose images it may pull and run."""
    policy: PolicyArn | None = None
    """A managed IAM policy."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if ":policy/" in value:
            return {"policy": value}
        if re.match(r"s3://|arn:aws[a-z-]*:s3:", fold(value)):
            return {"bucket": value}
        raise ValueError(
            f'"{value:.80}" does not say what it is; '
            "write s3://BUCKET, {repository: NAME} or a managed policy's ARN"
        )

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        if sum(map(bool, (self.bucket, self.repository, self.policy))) != 1:
            raise ValueError("names no single thing; give one of bucket, repository and policy")
        if (self.write or self.key) and not self.bucket:
            raise ValueError("write and key apply to a bucket; remove them")
        return self
