"""Every label, resource and object name that two layers must agree on, spelled once."""

DOMAIN = "gpuyard.dev"

POOL_LABEL = f"{DOMAIN}/pool"
TEAM_LABEL = f"{DOMAIN}/team"
# TEAM_LABEL's value on nodes that teams share. No team can have this name.
ALL_TEAMS = "all.teams"
# The flavor that counts the CPU and memory of GPU pods. No pool can have this name.
GPU_HOST_FLAVOR = "gpu.host"
# Why the janitor stopped a Job.
STOPPED_ANNOTATION = f"{DOMAIN}/stopped"

CPU = "cpu"
GPU = "nvidia.com/gpu"
SLICE = "nvidia.com/gpu.shared"
MIG_PREFIX = "nvidia.com/mig-"
EFA = "vpc.amazonaws.com/efa"

INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"
ARCH_LABEL = "kubernetes.io/arch"
OS_LABEL = "kubernetes.io/os"
CAPACITY_TYPE_LABEL = "karpenter.sh/capacity-type"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
PLUGIN_CONFIG_LABEL = "nvidia.com/device-plugin.config"
MIG_CONFIG_LABEL = "nvidia.com/mig.config"
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
# Kueue sends unlabelled work to the LocalQueue of this name.
QUEUE = "default"
COHORT = "gpuyard"
# Kueue preempts whatever has a lower priority, so a class above "normal" would evict normal jobs.
PRIORITIES = {"low": -100, "normal": 0}

SYSTEM_NAMESPACE = "gpuyard-system"
KUEUE_NAMESPACE = "kueue-system"
GPU_OPERATOR_NAMESPACE = "gpu-operator"
NAMESPACE_PREFIX = "team-"
# In SYSTEM_NAMESPACE, readable by every member: one key per pool, holding its Allocation as JSON.
POOLS_CONFIG_MAP = "pools"
# In GPU_OPERATOR_NAMESPACE: one key per way of sharing a GPU.
PLUGIN_CONFIG_MAP = "device-plugin"
WHOLE_GPUS = "whole"
# In each team's namespace.
SERVICE_ACCOUNT = "default"
MEMBER_ROLE = "member"
# Claims that `gpuyard run` mounts where they exist: the team's bucket and its file system.
BUCKET_CLAIM = "data"
FILE_SYSTEM_CLAIM = "shared"

# Annotations of a team's namespace, which admission and the command read. A prefix is followed
# by a pool's name.
QUOTA_PREFIX = f"quota.{DOMAIN}/"
RESERVED_PREFIX = f"reserved.{DOMAIN}/"
BORROW_LIMIT_PREFIX = f"borrow-limit.{DOMAIN}/"
REGISTRY_ANNOTATION = f"{DOMAIN}/registry"
REPOSITORIES_ANNOTATION = f"{DOMAIN}/repositories"
STORAGE_CLASSES_ANNOTATION = f"{DOMAIN}/storage-classes"
LOG_GROUP_ANNOTATION = f"{DOMAIN}/log-group"
ROLE_ANNOTATION = f"{DOMAIN}/role"
REGION_ANNOTATION = f"{DOMAIN}/region"

SANDBOX_STACK = "local"
# A pod's annotation: how long it runs on the sandbox, where no container does.
SIMULATED_RUN_TIME = f"sandbox.{DOMAIN}/run-for"


def unit(resource: str) -> str:
    """What a quota in this resource counts, in words."""
    return {CPU: "vCPUs", GPU: "GPUs"}.get(resource, "slices")


def namespace(team: str) -> str:
    """A team's namespace, and the name of its ClusterQueue."""
    return NAMESPACE_PREFIX + team


def group(team: str) -> str:
    """The Kubernetes group of a team's members."""
    return f"gpuyard:team:{team}"


def sandbox_context(team: str) -> str:
    """A team's context in the sandbox's kubeconfig, where `admin` is taken."""
    return "admin.team" if team == "admin" else team


def node_pool(pool: str, team: str | None = None) -> str:
    """The NodePool of a team's guarantee, or of the spare. Names hold no dot, so none collide."""
    return f"{pool}.{team}" if team else pool


GPU_TAINT = {"key": GPU, "effect": "NoSchedule"}


def pool_taint(pool: str) -> dict[str, str]:
    """On a pool's flavor, so that only work that admission found fit for the pool is sent there."""
    return {"key": POOL_LABEL, "value": pool, "effect": "NoSchedule"}
