"""The rules over this repository's own stacks."""

# ruff: noqa: E501

import pulumi
import pytest

from gpuyard.components import objects
from gpuyard.infra import stack_file
from gpuyard.infra.spec.loading import load
from gpuyard.policy.launch import config_file
from gpuyard.policy.rules import RULES, UNDECIDED
from gpuyard.policy.verdict import judge
from gpuyard.stacks.scheduling import NodeClassRef, Scheduling
from tests.support.stacks import ROOT, captured, config_of, evaluated
from tests.support.weakening import GONE, swap
from tests.support.weakening import Weakening as W

STRICT = config_file(ROOT, "prod")
POD = "spec template spec"
NODES = "spec template metadata"
GPU_POOL = "NodePool a10g"
SLICED = "NodePool shared"
TEAM = "team-vision"
MEMBER = "v1:Role gpuyard-vision"
PRIVATE = "BucketPublicAccessBlock"
ALLOWED = "NetworkPolicy gpuyard-vision.allow"
KEDA_POLICY = "RolePolicy gpuyard.keda"
NIGHTLY = "CronJob retrain"


def adding(group, resource, verb):
    return lambda rules: [*rules, {"apiGroups": [group], "resources": [resource], "verbs": [verb]}]


# fmt: off
WEAKENINGS = [
    W("gpu-pool-bounded", GPU_POOL, "spec limits"),
    W("gpu-pool-tainted", GPU_POOL, f"{POD} taints"),
    W("gpu-pool-scales-to-zero", GPU_POOL, "spec disruption consolidateAfter", "Never"),
    W("gpu-pool-scales-to-zero", GPU_POOL, "spec disruption budgets 1 reasons"),
    W("no-fixed-gpu-nodes", "NodeGroup", "instanceTypes", ["g5.xlarge"], "always runs 3 g5.xlarge"),
    W("allowed-instance-families", GPU_POOL, f"{POD} requirements 0 values", ["p4d.24xlarge"], "p4d"),
    W("hourly-cost-ceiling", "NodePool h100", "spec limits", {"nvidia.com/gpu": "64"}, "gpuyard-h100"),
    W("required-tags", "EC2NodeClass", "spec tags owner"),
    W("required-tags", "Bucket", "tags environment"),
    W("gpu-nodes-not-consolidated", GPU_POOL, "spec disruption", {"consolidateAfter": "1m"}),
    W("gpu-nodes-not-expired", GPU_POOL, f"{POD} expireAfter", GONE, "720h"),
    W("gpu-nodes-not-drifted", GPU_POOL, "spec disruption budgets 1 nodes", "10%"),
    W("ami-pinned", "EC2NodeClass", "spec amiSelectorTerms 0 alias", "al2023@latest"),
    W("chart-pinned", "Release kueue", "version"),
    W("karpenter-interruption-queue", "Release karpenter", "values settings interruptionQueue"),
    W("pool-has-plugin-config", "ConfigMap device-plugin", "data slice6"),
    W("pool-has-plugin-config", "ConfigMap device-plugin", ""),
    W("mig-profile-fits", GPU_POOL, f"{NODES} labels nvidia.com/mig.config", "all-1g.10gb"),
    W("sliced-pool-has-overlay", "NodeOverlay", "", says="nvidia.com/gpu.shared: 6"),
    W("sliced-pool-has-overlay", "NodeOverlay", "spec capacity nvidia.com/gpu"),
    W("sliced-pool-has-overlay", "ConfigMap device-plugin", "data slice6", swap("6", "8")),
    W("sliced-pool-has-overlay", SLICED, f"{NODES} labels nvidia.com/device-plugin.config", "whole"),
    W("pool-limit-counts", SLICED, "spec limits", {"nvidia.com/gpu": "4"}),
    W("node-overlays-enabled", "Release karpenter", "values settings featureGates nodeOverlay", False),
    W("flavor-selects-pool", "ResourceFlavor a10g", "spec nodeLabels nvidia.com/gpu.product", "A10G"),
    W("quota-fits-limits", "NodePool a10g.vision", "spec limits nvidia.com/gpu", "1", "can launch 13"),
    W("references-exist", "LocalQueue", "spec clusterQueue", "nobody"),
    W("references-exist", "ResourceFlavor h100", ""),
    W("references-exist", "EC2NodeClass", ""),
    W("tenant-pod-security", f"Namespace {TEAM}", "metadata labels pod-security.kubernetes.io/enforce", "privileged"),
    W("tenant-network-closed", ALLOWED, "spec ingress 0 from 0", {"namespaceSelector": {}}),
    W("tenant-network-closed", ALLOWED, "spec egress 3 to 0 ipBlock except", ["10.0.0.0/8"]),
    W("network-policy-enforced", "eks:index:Cluster", "vpcCniOptions enableNetworkPolicy", False),
    W("tenant-queue-exclusive", "ClusterQueue", "spec namespaceSelector", {}),
    W("tenant-queue-exclusive", "ClusterQueue team-speech", "spec namespaceSelector matchLabels kubernetes.io/metadata.name", TEAM),
    W("tenant-has-queue", "LocalQueue", ""),
    W("rbac-no-wildcards", MEMBER, "rules 0 verbs", ["*"]),
    W("rbac-no-escalation", MEMBER, "rules", adding("rbac.authorization.k8s.io", "rolebindings", "create")),
    W("rbac-no-escalation", "Role gitops-impersonate", "rules 0 resourceNames"),
    W("tenant-rbac-confined", MEMBER, "rules", adding("networking.k8s.io", "networkpolicies", "delete")),
    W("tenant-rbac-confined", MEMBER, "rules", adding("keda.sh", "scaledjobs", "create")),
    W("tenant-rbac-confined", "RoleBinding gpuyard-vision", "roleRef", {"kind": "ClusterRole", "name": "edit"}),
    W("eks-endpoint-restricted", "eks:index:Cluster", "publicAccessCidrs", ["0.0.0.0/0"]),
    W("eks-secrets-encrypted", "eks:index:Cluster", "encryptionConfigKeyArn"),
    W("disks-encrypted", "EC2NodeClass", "spec blockDeviceMappings 0 ebs encrypted", False),
    W("disks-encrypted", "LaunchTemplate", "blockDeviceMappings 0 ebs encrypted", "false"),
    W("disks-encrypted", "StorageClass gp3", "parameters encrypted"),
    W("disks-encrypted", "FileSystem", "encrypted", False),
    W("imds-v2-one-hop", "EC2NodeClass", "spec metadataOptions httpPutResponseHopLimit", 2),
    W("imds-v2-one-hop", "LaunchTemplate", "metadataOptions httpTokens", "optional"),
    W("queues-encrypted", "Queue", "sqsManagedSseEnabled", False),
    W("buckets-encrypted", "BucketServerSideEncryptionConfiguration", ""),
    W("no-public-bucket", "BucketPolicy", "policy", swap("Deny", "Allow")),
    W("bucket-blocks-public-access", PRIVATE, "blockPublicPolicy", False),
    W("iam-no-wildcards", "RolePolicy gpuyard-vision.pod", "policy", swap("s3:GetObject", "s3:*")),
    W("trust-policy-bound", "role:Role gpuyard-vision.pod", "assumeRolePolicy", swap("kubernetes-namespace", "other")),
    W("no-public-resource-policy", "QueuePolicy", "policy", swap("Deny", "Allow")),
    W("gpu-cronjob-no-overlap", NIGHTLY, "spec concurrencyPolicy"),
    W("gpu-job-has-deadline", NIGHTLY, "spec jobTemplate spec activeDeadlineSeconds"),
    W("gpu-job-has-deadline", "ScaledJob", "spec jobTargetRef activeDeadlineSeconds"),
    W("worker-queue-has-dead-letters", "Queue gpuyard.speech.workers.transcribe", "redrivePolicy"),
    W("keda-triggers-confined", "TriggerAuthentication", "spec podIdentity roleArn", "arn:aws:iam::1:role/a"),
    W("keda-role-confined", KEDA_POLICY, "policy", swap("sqs:GetQueueAttributes", "sts:AssumeRole")),
    W("keda-role-confined", KEDA_POLICY, "policy", swap(":gpuyard-prod_*", ":*"), "every queue"),
    W("argocd-project-confined", "AppProject", "spec destinations 0 namespace", "team-*"),
    W("argocd-application-has-project", "Application", "spec project", "default"),
    W("grafana-no-default-password", "Release kube-prometheus-stack", "values grafana adminPassword", "admin"),
]
# fmt: on


@pytest.mark.parametrize("stack", ["local", "dev", "prod"])
def test_each_stack_passes_with_its_own_configuration_and_with_none(stack):
    assert judge(captured(stack)) == []
    assert judge(captured(stack), config_file(ROOT, stack)) == []


def test_a_first_preview_passes_too():
    found = judge(captured("prod", unknowns=True), STRICT)
    assert {(it.rule, it.level) for it in found} <= {("rules-decided", "advisory")}


@pytest.mark.parametrize("weakening", WEAKENINGS, ids=str)
def test_weakening_prod_trips_the_rule(weakening):
    found = judge(weakening.apply(captured("prod")), STRICT)
    ours = [it for it in found if it.rule == weakening.rule and it.level == "mandatory"]
    assert any(weakening.says in it.message for it in ours), found
    assert not any("not in a shape" in it.message for it in found)


def test_a_tenant_without_network_policies_is_open():
    stack = captured("prod")
    open_ = [it for it in stack if it not in stack.of("NetworkPolicy", namespace=TEAM)]
    [found] = judge(open_)
    assert (found.rule, found.urn) == ("tenant-default-deny", stack.one("Namespace", TEAM).urn)


def test_every_rule_is_tripped_in_a_real_stack():
    tested = {weakening.rule for weakening in WEAKENINGS} | {"tenant-default-deny", UNDECIDED.name}
    assert tested == {rule.name for rule in RULES}


def test_dev_only_warns_of_what_prod_refuses():
    loose = W("", "EC2NodeClass", "spec amiSelectorTerms 0 alias", "al2023@latest")
    stack = loose.apply(captured("dev"))
    assert [it.level for it in judge(stack, config_file(ROOT, "dev"))] == ["advisory"]
    assert "mandatory" in [it.level for it in judge(stack, STRICT) if it.rule == "ami-pinned"]


def test_the_ceiling_counts_each_pool_at_its_dearest(tmp_path):
    (config := tmp_path / "config.json").write_text('{"hourly-cost-ceiling": {"dollars": 36}}')
    # 16 GPUs as four g5.12xlarge, 4 as g4dn.2xlarge, and 256 vCPUs as m7i.
    dollars = 4 * 5.672 + 4 * 0.752 + 16 * 0.8064
    [found] = judge(captured("local"), config)
    assert f"${dollars:.2f} an hour" in found.message


def test_every_way_of_sharing_agrees():
    pools = {
        "mps": {"instanceTypes": ["g5.2xlarge", "g5.12xlarge"], "maxGpus": 8, "mps": 3},
        "mig": {"instanceTypes": ["p5.48xlarge"], "maxGpus": 16, "mig": "2g.20gb"},
        "own": {
            "instanceTypes": [
                {
                    "name": "dgx",
                    "cpus": 64,
                    "memoryGib": 512,
                    "gpus": 8,
                    "gpuModel": "a",
                    "price": 9,
                }
            ],
            "maxGpus": 16,
            "timeSlices": 2,
        },
    }
    teams = {"one": {"quota": {"mps": 3, "mig": 24, "own": 16}}}
    assert judge(captured("dev", {"pools": pools, "teams": teams})) == []


def test_two_clusters_in_one_stack_are_judged_apart():
    def program():
        for name, slices in (("east", 2), ("west", 4)):
            config = config_of("local", {"pools.shared.timeSlices": slices, "teams": {}})
            body = load(stack_file.ours(config))
            provider = objects.provider(name, "kubeconfig", cluster=name)
            ref = NodeClassRef({"group": "a", "kind": "B", "name": "c"}, provider)
            options = pulumi.ResourceOptions(providers=[provider])
            classes = dict.fromkeys(body.pools, ref)
            Scheduling(name, body, kubernetes="1.36", node_classes=classes, opts=options)

    stack = evaluated(program)
    assert len(stack.of("NodeOverlay")) == 2
    assert judge(stack) == []


def test_the_library_examples_pass():
    examples = ROOT / "examples/library"
    host = {"StackReference": evaluated(ROOT, stack="dev").outputs}
    guest = evaluated(examples / "guest-team", {"platform": "a/b/dev"}, invokes=host)
    assert guest.of("ClusterQueue")
    assert judge(guest) == []
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    config = {"kubeconfig": "unused", "nodeClass": node_class}
    assert judge(evaluated(examples / "components", config)) == []


def test_lending_idle_quota_on_shared_nodes_agrees():
    assert judge(captured("local", {"sharing": {"nodes": True, "idleQuota": True}})) == []


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/existing/*.yaml")), ids=lambda p: p.stem
)
def test_an_existing_cluster_raises_no_alarm(file):
    stack = evaluated(ROOT, stack_file.read(file), stack="elsewhere")
    assert stack.of("ResourceFlavor")
    assert not stack.of("NodePool")
    assert judge(stack) == []
