"""What AWS might answer: made-up but well-formed IDs, outputs and look-ups for a capture."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any

ID_PREFIXES = {
    "accessPoint": "fsap",
    "eip": "eipalloc",
    "fileSystem": "fs",
    "internetGateway": "igw",
    "launchTemplate": "lt",
    "natGateway": "nat",
    "routeTable": "rtb",
    "securityGroup": "sg",
    "subnet": "subnet",
    "vpc": "vpc",
}
CLUSTER_SECURITY_GROUP = "sg-0c105e70000000000"


@dataclass(frozen=True)
class ImaginaryAws:
    region: str
    account: str = "111122223333"

    @property
    def partition(self) -> str:
        if self.region.startswith("us-gov-"):
            return "aws-us-gov"
        return "aws-cn" if self.region.startswith("cn-") else "aws"

    @property
    def domain(self) -> str:
        return "amazonaws.com.cn" if self.partition == "aws-cn" else "amazonaws.com"

    def arn(self, service: str, resource: str) -> str:
        region = "" if service in ("iam", "s3") else self.region
        account = "" if service == "s3" else self.account
        return f"arn:{self.partition}:{service}:{region}:{account}:{resource}"

    def create(self, token: str, name: str, inputs: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The ID of a new resource, and the outputs that AWS adds to its inputs."""
        service, _, kind = token.split(":")[1].partition("/")
        digest = hashlib.sha256(f"{token} {name}".encode()).hexdigest()
        called = inputs.get("name") or inputs.get("bucket") or f"{name}-{digest[:7]}"
        id_ = f"{ID_PREFIXES[kind]}-{digest[:17]}" if kind in ID_PREFIXES else called
        outputs: dict[str, Any] = {"name": called, "region": self.region}
        path = f"{kind}/{id_}"
        match service, kind:
            case "iam", "role" | "policy" | "instanceProfile":
                kind = "instance-profile" if kind == "instanceProfile" else kind
                path = f"{kind}{inputs.get('path', '/')}{called}"
            case "s3", _:
                path, outputs["bucket"] = called, called
            case "sqs", "queue":
                path = called
                id_ = outputs["url"] = (
                    f"https://sqs.{self.region}.{self.domain}/{self.account}/{path}"
                )
            case "kms", "key":
                id_ = outputs["keyId"] = f"{digest[:8]}-0000-4000-8000-{digest[8:20]}"
                path = f"key/{id_}"
            case "ecr", "repository":
                registry = f"{self.account}.dkr.ecr.{self.region}.{self.domain}"
                outputs["repositoryUrl"] = f"{registry}/{called}"
            case "cloudwatch", "logGroup":
                service, path = "logs", f"log-group:{called}"
            case "cloudwatch", "eventRule":
                service, path = "events", f"rule/{called}"
            case "efs", "fileSystem":
                service, path = "elasticfilesystem", f"file-system/{id_}"
            case "efs", "accessPoint":
                service, path = "elasticfilesystem", f"access-point/{id_}"
            case "ec2", "launchTemplate":
                outputs["latestVersion"] = 1
            case "ec2", "eip":
                outputs["allocationId"] = id_
            case "eks", "cluster":
                network = {"clusterSecurityGroupId": CLUSTER_SECURITY_GROUP, "subnetIds": []}
                outputs |= {
                    "endpoint": f"https://{called}.eks.invalid",
                    "certificateAuthority": {"data": "Y2VydGlmaWNhdGU="},
                    "vpcConfig": network | inputs.get("vpcConfig", {}),
                }
        return id_, outputs | {"arn": self.arn(service, path)}

    def look_up(self, function: str, args: dict[str, Any]) -> dict[str, Any] | None:
        """The answer to a function such as `getRegion`, or None where we have none."""
        if function == "getPolicyDocument":
            statements = [_statement(statement) for statement in args.get("statements", [])]
            return {"json": json.dumps({"Version": "2012-10-17", "Statement": statements})}
        caller = self.arn("iam", "role/deployer")
        zones = [self.region + letter for letter in "abcd"]
        # Subnets with consecutive IDs are in different zones.
        nth = int.from_bytes(str(args.get("id", "")).encode()) % len(zones)
        answers: dict[str, dict[str, Any]] = {
            "getAddonVersion": {"version": "v1.0.0-eksbuild.1"},
            "getAvailabilityZones": {"names": zones},
            "getCallerIdentity": {"accountId": self.account, "arn": caller},
            "getClusters": {"names": []},
            "getPartition": {"partition": self.partition, "dnsSuffix": self.domain},
            "getRegion": {"name": self.region, "region": self.region},
            "getResources": {"resourceTagMappingLists": []},
            "getRoles": {"names": [], "arns": []},
            "getSessionContext": {"issuerArn": caller},
            "getSubnet": {"availabilityZone": zones[nth], "cidrBlock": f"10.0.{32 * nth}.0/19"},
            "getSubnets": {"ids": [f"subnet-{n:017x}" for n in range(3)]},
            "getVolume": {"availabilityZone": zones[0], "size": 100},
            "getVpc": {
                "cidrBlock": "10.0.0.0/16",
                "cidrBlockAssociations": [{"cidrBlock": "10.0.0.0/16", "state": "associated"}],
            },
        }
        return answers.get(function)


def _statement(given: dict[str, Any]) -> dict[str, Any]:
    """One statement of `getPolicyDocument`, as IAM spells it."""
    statement = {"Effect": given.get("effect", "Allow")}
    for key in ("Action", "NotAction", "Resource", "NotResource"):
        if values := given.get(f"{key[0].lower()}{key[1:]}s"):
            statement[key] = values
    for key, name in (("Principal", "principals"), ("NotPrincipal", "notPrincipals")):
        for principal in given.get(name, []):
            of_type = statement.setdefault(key, {}).setdefault(principal["type"], [])
            of_type += principal["identifiers"]
    for condition in given.get("conditions", []):
        tests = statement.setdefault("Condition", {}).setdefault(condition["test"], {})
        tests[condition["variable"]] = condition["values"]
    return statement
