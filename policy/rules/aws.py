"""The cluster's endpoint is closed, its data is encrypted, and pods cannot be their node."""

from __future__ import annotations

from ipaddress import ip_network
from typing import Any

from gpuyard.policy import kinds
from gpuyard.policy.readers.iam import grants
from gpuyard.policy.readers.nodes import default_nodes, has_default_nodes
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.rule import FLAG, NUMBER, Faults, Option, resource_rule, stack_rule
from gpuyard.policy.stack import Stack, pointing_at
from gpuyard.policy.unknown import given

STORAGE_CLASS = "storage.k8s.io/StorageClass"
EBS_DRIVERS = ("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs")
ACCESS_BLOCK = "aws:s3/bucketPublicAccessBlock:BucketPublicAccessBlock"
BLOCKS = ("blockPublicAcls", "blockPublicPolicy", "ignorePublicAcls", "restrictPublicBuckets")
# Whatever launches instances.
MACHINES = (
    kinds.NODE_CLASS,
    kinds.LAUNCH_TEMPLATE,
    kinds.INSTANCE,
    kinds.NODE_GROUP,
    kinds.EKS_MANAGED_NODE_GROUP,
    kinds.EKS_CLUSTER,
    *kinds.EKS_NODE_GROUPS,
)


def _s3(name: str) -> tuple[str, ...]:
    """A bucket's setting, under its present name and the one it had before pulumi-aws 7."""
    return tuple(f"aws:s3/bucket{name}{v}:Bucket{name}{v}" for v in ("", "V2"))


def _on(flag: Any) -> bool:
    """Launch templates and storage classes spell it as text."""
    return str(flag).lower() == "true"


@resource_rule(
    kinds.CLUSTER,
    kinds.EKS_CLUSTER,
    prefix=Option(NUMBER, 8, "The shortest prefix of an allowed range."),
    private=Option(FLAG, False, "Refuse any public endpoint."),
)
def eks_endpoint_restricted(cluster: Resource, prefix: int, private: bool) -> Faults:
    """The Kubernetes API is private, or open only to listed ranges."""
    access = cluster.get("vpcConfig", cluster.inputs)
    if not at(access, "endpointPublicAccess", True):
        return
    if private:
        yield "the API is public; turn endpointPublicAccess off and endpointPrivateAccess on"
        return
    for cidr in access.get("publicAccessCidrs") or ["0.0.0.0/0"]:
        if ip_network(str(cidr), strict=False).prefixlen < prefix:
            yield (
                f"the API is open to {cidr}; list your own ranges, /{prefix} or narrower, in "
                "publicAccessCidrs, or turn endpointPublicAccess off"
            )


@resource_rule(kinds.CLUSTER, kinds.EKS_CLUSTER)
def eks_secrets_encrypted(cluster: Resource) -> Faults:
    """The cluster's secrets are encrypted with a KMS key of yours."""
    path = "encryptionConfig.provider.keyArn"
    path = path if cluster.type == kinds.CLUSTER else "encryptionConfigKeyArn"
    if not given(cluster.get(path)):
        yield f"its secrets have no key of yours; set {path}"


@resource_rule(*MACHINES, kinds.VOLUME, kinds.FILE_SYSTEM, STORAGE_CLASS)
def disks_encrypted(resource: Resource) -> Faults:
    """Nodes' disks, EBS volumes and storage classes, and EFS file systems are encrypted."""
    mend = "set encrypted on each disk"
    match resource.kind:
        case "EC2NodeClass":  # Karpenter's default disk is encrypted.
            flags = [at(it, "ebs.encrypted") for it in resource.get("spec.blockDeviceMappings", [])]
        case "LaunchTemplate":
            disks = [it["ebs"] for it in resource.get("blockDeviceMappings", []) if it.get("ebs")]
            flags = [disk.get("encrypted") for disk in disks or [{}]]
            mend = "list each disk under blockDeviceMappings, with ebs.encrypted"
        case "Instance":
            root = [] if _templated(resource) else [resource.get("rootBlockDevice", {})]
            flags = [
                disk.get("encrypted") for disk in (*root, *resource.get("ebsBlockDevices", []))
            ]
        case "StorageClass":
            is_ebs = resource.get("provisioner") in EBS_DRIVERS
            flags = [resource.get("parameters.encrypted")] if is_ebs else []
            mend = 'set parameters.encrypted to "true"'
        case "Volume" | "FileSystem":
            flags, mend = [resource.get("encrypted")], "set encrypted"
        case _ if _self_managed(resource):
            flags = [default_nodes(resource).get("nodeRootVolumeEncrypted")]
            mend = "set nodeRootVolumeEncrypted"
        case _:
            flags = [resource.type == kinds.EKS_CLUSTER or _templated(resource)]
            mend = "give it a launch template with an encrypted disk"
    if not all(map(_on, flags)):
        yield f"a disk is not encrypted; {mend}"


def _templated(resource: Resource) -> bool:
    """The launch template is judged by itself."""
    return given(resource.get("launchTemplate"))


def _self_managed(resource: Resource) -> bool:
    if resource.type == kinds.EKS_CLUSTER:
        return has_default_nodes(resource)
    return resource.type in kinds.EKS_NODE_GROUPS


@resource_rule(*MACHINES)
def imds_v2_one_hop(resource: Resource) -> Faults:
    """Instance metadata needs a token, which travels one hop and so does not reach pods."""
    safe = {"httpTokens": "required", "httpPutResponseHopLimit": 1}
    options = resource.get("metadataOptions", {})
    if resource.kind == "EC2NodeClass":  # These are the CRD's defaults.
        options = {**safe, **resource.get("spec.metadataOptions", {})}
    no_nodes = resource.type == kinds.EKS_CLUSTER and not has_default_nodes(resource)
    if no_nodes or (not options and _templated(resource)):
        return
    if options.get("httpEndpoint") != "disabled" and any(
        str(options.get(key)) != str(value) for key, value in safe.items()
    ):
        own = resource.kind in ("EC2NodeClass", "LaunchTemplate", "Instance")
        yield (
            f"pods can take the node's role; {'set' if own else 'use a launch template with'} "
            "metadataOptions {httpTokens: required, httpPutResponseHopLimit: 1}"
        )


@resource_rule(kinds.QUEUE)
def queues_encrypted(queue: Resource) -> Faults:
    """No SQS queue turns off the encryption that it has by default."""
    if not given(queue.get("kmsMasterKeyId")) and not queue.get("sqsManagedSseEnabled", True):
        yield "its messages are not encrypted; set sqsManagedSseEnabled or kmsMasterKeyId"


@stack_rule(*kinds.BUCKETS, kms=Option(FLAG, False, "Require a KMS key, and not S3's own."))
def buckets_encrypted(bucket: Resource, stack: Stack, kms: bool) -> Faults:
    """A bucket says how it is encrypted."""
    rules = [
        rule
        for kind in _s3("ServerSideEncryptionConfiguration")
        for setting in pointing_at(stack, bucket, "bucket", kind, "bucket")
        for rule in setting.get("rules", [])
    ] or [bucket.get("serverSideEncryptionConfiguration.rule", {})]
    used = [at(rule, "applyServerSideEncryptionByDefault.sseAlgorithm", "") for rule in rules]
    if not any(it.startswith("aws:kms") or (it == "AES256" and not kms) for it in used):
        yield (
            f"{'has no KMS key' if kms else 'leaves its encryption to defaults'}; "
            "add a BucketServerSideEncryptionConfiguration with sseAlgorithm aws:kms"
        )


@resource_rule(*kinds.BUCKETS, *_s3("Acl"), "aws:s3/bucketPolicy:BucketPolicy")
def no_public_bucket(resource: Resource) -> Faults:
    """No ACL or policy opens a bucket to everyone."""
    if resource.get("acl") in ("public-read", "public-read-write", "authenticated-read"):
        yield f"the ACL {resource.get('acl')} makes it public; remove it"
    grantees = [it.get("grantee") for it in resource.get("accessControlPolicy.grants", [])]
    if any(
        "/groups/global/" in at(it, "uri", "") for it in (*grantees, *resource.get("grants", []))
    ):
        yield "a grant to all users makes it public; remove it"
    if any(grant.is_public for grant in grants(resource.get("policy"))):
        yield 'its policy allows the principal "*"; name the roles that need it'


@stack_rule(*kinds.BUCKETS)
def bucket_blocks_public_access(bucket: Resource, stack: Stack) -> Faults:
    """A bucket, or its whole account, has all four blocks on public access."""
    blocks = pointing_at(stack, bucket, "bucket", ACCESS_BLOCK, "bucket")
    blocks += stack.of("aws:s3/accountPublicAccessBlock:AccountPublicAccessBlock")
    if missing := [key for key in BLOCKS if not any(block.get(key) for block in blocks)]:
        yield f"could be made public; add a BucketPublicAccessBlock with {', '.join(missing)}"
