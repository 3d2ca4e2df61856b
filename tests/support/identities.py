"""What an upgrade must never replace, as a released version named it.

At a release, record them anew with `python -m tests.support.identities`.
"""

import json
from importlib.metadata import version
from pathlib import Path

from gpuyard.stacks.program import main
from tests.support.stacks import config_of, evaluated

RECORD = Path(__file__).parents[1] / "unit/library/released.json"
# By the end of a type: the inputs whose change replaces it, and so loses data or running jobs.
PRECIOUS = {
    "eks:index:Cluster": "name vpcId",
    "providers:kubernetes": "clusterIdentifier",
    "ec2/vpc:Vpc": "cidrBlock",
    "ec2/subnet:Subnet": "cidrBlock availabilityZone",
    "s3/bucket:Bucket": "bucket",
    "kms/key:Key": "keyUsage customerMasterKeySpec",
    "kms/alias:Alias": "name",
    "ecr/repository:Repository": "name encryptionConfigurations",
    "efs/fileSystem:FileSystem": "creationToken encrypted",
    "efs/accessPoint:AccessPoint": "rootDirectory posixUser",
    "cloudwatch/logGroup:LogGroup": "name",
    "sqs/queue:Queue": "name",
    "iam/role:Role": "name",
    "helm.sh/v3:Release": "name namespace",
    ":Namespace": "metadata.name",
    ":PersistentVolume": "metadata.name",
    ":PersistentVolumeClaim": "metadata.name metadata.namespace",
    ":NodePool": "metadata.name",
    ":EC2NodeClass": "metadata.name",
    ":ClusterQueue": "metadata.name",
    ":LocalQueue": "metadata.name metadata.namespace",
    ":ResourceFlavor": "metadata.name",
}


def identities(stack):
    """By URN. A resource is listed under each URN that it has had, through aliases too."""
    found, formerly = {}, {None: {""}}
    for resource in stack:
        prefix = resource.urn.rpartition("::")[0].rpartition("::")[0]
        urns = {resource.urn}
        for alias in ({}, *resource.aliases):
            spec = alias.get("spec", {})
            parents = {spec["parentUrn"]} if "parentUrn" in spec else formerly[resource.parent]
            for parent in {""} if spec.get("noParent") else parents:
                ancestry = f"{parent.split('::')[2]}$" if parent else ""
                kind, name = spec.get("type") or resource.type, spec.get("name") or resource.name
                urns.add(alias.get("urn") or f"{prefix}::{ancestry}{kind}::{name}")
        formerly[resource.urn] = urns
        for ending, paths in PRECIOUS.items():
            if resource.type.endswith(ending) and not resource.type.startswith("gpuyard:"):
                values = {path: resource.get(path) for path in paths.split() if resource.get(path)}
                found |= dict.fromkeys(urns, values)
    return found


def replaced(recorded, now):
    return [urn for urn, values in recorded.items() if now.get(urn) != values]


if __name__ == "__main__":
    # With its configuration, so that editing the example stack file is not taken for an upgrade.
    config = config_of("prod")
    stack = evaluated(main, config, "prod")
    current = {urn: values for urn, values in identities(stack).items() if urn in stack.by_urn}
    record = {"version": version("gpuyard"), "config": config, "identities": current}
    RECORD.write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")
    print(f"Recorded {len(current)} identities in {RECORD}")
