"""Ways to look at a captured EKS stack."""

from gpuyard.infra import names
from gpuyard.policy.imaginary_aws import ImaginaryAws
from tests.support.stacks import captured

AWS = ImaginaryAws("us-west-2")
IAM = f"arn:aws:iam::{AWS.account}"
DEPLOYER = f"{IAM}:role/deployer"
KEPT = ("s3/bucket:Bucket", "kms/key:Key", "Repository", "FileSystem", "LogGroup")
ONE_POOL = {"gpu": {"instanceTypes": "g5.2xlarge", "maxGpus": 8}}


def small(overrides=None, **options):
    """dev with one pool and no team, which is quick to evaluate."""
    return captured("dev", {"pools": ONE_POOL, "teams": {}, **(overrides or {})}, **options)


def id_of(resource):
    return AWS.create(resource.type, resource.name, resource.inputs)[0]


def arn_of(resource):
    return AWS.create(resource.type, resource.name, resource.inputs)[1]["arn"]


def pod_role(stack, namespace, account=names.SERVICE_ACCOUNT):
    (arn,) = [
        it.inputs["roleArn"]
        for it in stack.of("PodIdentityAssociation", namespace=namespace)
        if it.inputs["serviceAccount"] == account
    ]
    return arn


def left_by(*stacks):
    """Answers to look-ups in an account where these stacks were destroyed."""
    kept = {arn_of(r): r for s in stacks for kind in KEPT for r in s.of(kind) if r.retain}
    found = [{"resourceArn": arn, "tags": r.inputs["tags"]} for arn, r in kept.items()]
    return {"getResources": {"resourceTagMappingLists": found}}
