"""The kinds of resource that several rules read. A Kubernetes kind is the same in every version."""

from functools import cache

STACK = "pulumi:pulumi:Stack"

NODE_POOL = "karpenter.sh/NodePool"
NODE_OVERLAY = "karpenter.sh/NodeOverlay"
NODE_CLASS = "karpenter.k8s.aws/EC2NodeClass"

FLAVOR = "kueue.x-k8s.io/ResourceFlavor"
COHORT = "kueue.x-k8s.io/Cohort"
CLUSTER_QUEUE = "kueue.x-k8s.io/ClusterQueue"
LOCAL_QUEUE = "kueue.x-k8s.io/LocalQueue"

NAMESPACE = "core/Namespace"
CONFIG_MAP = "core/ConfigMap"
NETWORK_POLICY = "networking.k8s.io/NetworkPolicy"
CHARTS = ("helm.sh/Release", "helm.sh/Chart")

CLUSTER = "aws:eks/cluster:Cluster"
NODE_GROUP = "aws:eks/nodeGroup:NodeGroup"
AUTOSCALING_GROUP = "aws:autoscaling/group:Group"
LAUNCH_TEMPLATE = "aws:ec2/launchTemplate:LaunchTemplate"
INSTANCE = "aws:ec2/instance:Instance"
VOLUME = "aws:ebs/volume:Volume"
FILE_SYSTEM = "aws:efs/fileSystem:FileSystem"
BUCKETS = ("aws:s3/bucket:Bucket", "aws:s3/bucketV2:BucketV2")
QUEUE = "aws:sqs/queue:Queue"
KEY = "aws:kms/key:Key"
ROLE = "aws:iam/role:Role"

# Components of pulumi-eks. The engine shows a pack their children; a capture shows their inputs.
EKS_CLUSTER = "eks:index:Cluster"
EKS_MANAGED_NODE_GROUP = "eks:index:ManagedNodeGroup"
EKS_NODE_GROUPS = ("eks:index:NodeGroup", "eks:index:NodeGroupV2")


@cache
def kind_of(token: str) -> str:
    """`kubernetes:karpenter.sh/v1:NodePool` is `karpenter.sh/NodePool`. Other tokens stay."""
    package, _, rest = token.partition(":")
    if package != "kubernetes":
        return token
    api, _, kind = rest.partition(":")
    return f"{'core' if api == 'v1' else api.partition('/')[0]}/{kind}"
