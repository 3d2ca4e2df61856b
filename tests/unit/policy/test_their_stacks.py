"""The rules over a stack that uses the SDKs directly, and over values that a preview lacks."""

# ruff: noqa: E501

from dataclasses import replace
from functools import cache

import pytest
from pulumi.runtime.rpc import UNKNOWN

from gpuyard.policy.kinds import STACK, kind_of
from gpuyard.policy.launch import config_file
from gpuyard.policy.rules import RULES, UNDECIDED
from gpuyard.policy.verdict import judge
from tests.support import their_stack
from tests.support.stacks import ROOT, evaluated
from tests.support.weakening import GONE, edited, swap
from tests.support.weakening import Weakening as W

STRICT = config_file(ROOT, "prod")
POD = "spec template spec"
WHOLE = "NodePool whole"
PLAIN, WRAPPED = "cluster:Cluster", "eks:index:Cluster"
OPERATOR = "Release gpu-operator"
QUARTERS = "values devicePlugin config data quarters"
READER = "policy:Policy reader"
TRUST = ("role:Role", "assumeRolePolicy")
FAMILIES = f"{POD} requirements 0 values"
GRAFANA = "Release kube-prometheus-stack"


@cache
def theirs(unknowns=False):
    return evaluated(their_stack.program, their_stack.CONFIG, unknowns=unknowns)


def trusting(principal):
    return f'{{"Statement": [{{"Effect": "Allow", "Principal": {{"AWS": "{principal}"}}}}]}}'


# fmt: off
WEAKENINGS = [
    W("gpu-pool-bounded", WHOLE, "spec limits", {"ephemeral-storage": "1Ti"}),
    W("gpu-pool-tainted", WHOLE, f"{POD} taints 0 effect", "PreferNoSchedule"),
    W("gpu-pool-tainted", "NodePool general", f"{POD} requirements", []),
    W("gpu-pool-tainted", "NodePool general", FAMILIES, ["m7i", "p5e"]),
    W("gpu-pool-scales-to-zero", WHOLE, "spec replicas", 2),
    W("gpu-pool-scales-to-zero", WHOLE, "spec template metadata annotations karpenter.sh/do-not-disrupt", "true"),
    W("no-fixed-gpu-nodes", "nodeGroup:NodeGroup", "scalingConfig minSize", 1, "g6.xlarge"),
    W("no-fixed-gpu-nodes", "ManagedNodeGroup", "instanceTypes", ["p5e.48xlarge"]),
    W("no-fixed-gpu-nodes", "Instance", "instanceType", "g5.xlarge"),
    W("allowed-instance-families", "LaunchTemplate", "instanceType", "p4d.24xlarge"),
    W("hourly-cost-ceiling", "nodeGroup:NodeGroup", "scalingConfig maxSize", 1000, "(gpus is"),
    W("hourly-cost-ceiling", "NodePool general", "spec limits", {}, "no limit"),
    W("hourly-cost-ceiling", WHOLE, FAMILIES, ["p5e"], "p5e has no price"),
    W("required-tags", "Bucket", "tags", {"owner": ""}),
    W("gpu-nodes-not-consolidated", WHOLE, "spec disruption consolidationPolicy", "Balanced"),
    W("gpu-nodes-not-expired", WHOLE, f"{POD} terminationGracePeriod", "1h"),
    W("gpu-nodes-not-drifted", WHOLE, "spec disruption budgets 0 schedule", "0 9 * * *"),
    W("ami-pinned", "EC2NodeClass", "spec amiSelectorTerms 0", {"name": "gpu-*"}),
    W("ami-pinned", "EC2NodeClass", "spec amiSelectorTerms 0", {"tags": {"use": "gpu"}}),
    W("ami-pinned", "EC2NodeClass", "spec amiSelectorTerms 0", {"ssmParameter": "/a/recommended/id"}),
    W("chart-pinned", "Chart", "version", "^9.0.0"),
    W("pool-has-plugin-config", OPERATOR, "values devicePlugin config create", False),
    W("pool-has-plugin-config", OPERATOR, QUARTERS, swap("4", "1"), "one replica"),
    W("pool-has-plugin-config", OPERATOR, "values devicePlugin config default", "quarters", "excludes"),
    W("mig-profile-fits", "NodePool mig", FAMILIES, ["p4d.24xlarge", "g5.xlarge"], "g5.xlarge"),
    W("mig-profile-fits", OPERATOR, "values mig strategy", "none"),
    W("sliced-pool-has-overlay", OPERATOR, QUARTERS, swap("true", "false"), "offer nvidia.com/gpu: 4"),
    W("sliced-pool-has-overlay", OPERATOR, "values mig", {}, "offer nvidia.com/gpu: 56"),
    W("sliced-pool-has-overlay", "NodeOverlay mig", "spec capacity nvidia.com/mig-1g.10gb", "7"),
    W("sliced-pool-has-overlay", "NodeOverlay mps", "spec requirements", [], "a g5.xlarge"),
    W("flavor-selects-pool", "ResourceFlavor whole", "spec nodeLabels node.kubernetes.io/instance-type", "g5.12xlarge"),
    W("flavor-selects-pool", "nodeGroup:NodeGroup", "labels rack", "other"),
    W("quota-fits-limits", "NodePool mps", "spec limits cpu", "8000m", "own 8"),
    W("tenant-pod-security", "Namespace red", "metadata labels", {}),
    W("tenant-default-deny", "NetworkPolicy red", "spec egress", [], "egress is open"),
    W("tenant-default-deny", "NetworkPolicy red", "spec podSelector", {"matchLabels": {"a": "b"}}),
    W("tenant-network-closed", "NetworkPolicy red", "spec ingress", [{}]),
    W("tenant-network-closed", "NetworkPolicy red", "spec egress 0 ports 1", {"port": 1, "endPort": 99}),
    W("network-policy-enforced", "Addon", "configurationValues", "{}"),
    W("tenant-queue-exclusive", "Namespace blue", "metadata labels tenant", "red", "both"),
    W("tenant-queue-exclusive", "LocalQueue blue", "spec clusterQueue", "red", "does not admit blue"),
    W("rbac-no-wildcards", "ClusterRole", "rules 0 resources", ["*/status"]),
    W("rbac-no-escalation", "ClusterRoleBinding", "roleRef name", "cluster-admin"),
    W("rbac-no-escalation", "ClusterRoleBinding", "subjects 0 name", "system:anonymous"),
    W("tenant-rbac-confined", "ClusterRole", "rules 0 resources", ["secrets"]),
    W("tenant-rbac-confined", "ClusterRoleBinding", "roleRef name", "view"),
    W("eks-endpoint-restricted", PLAIN, "vpcConfig publicAccessCidrs"),
    W("eks-endpoint-restricted", PLAIN, "vpcConfig publicAccessCidrs", ["0.0.0.0/1", "128.0.0.0/1"]),
    W("eks-endpoint-restricted", WRAPPED, "endpointPublicAccess"),
    W("eks-secrets-encrypted", PLAIN, "encryptionConfig"),
    W("disks-encrypted", WRAPPED, "skipDefaultNodeGroup", False),
    W("disks-encrypted", "ManagedNodeGroup", "launchTemplate"),
    W("disks-encrypted", "LaunchTemplate", "blockDeviceMappings", []),
    W("disks-encrypted", "Instance", "rootBlockDevice encrypted", False),
    W("disks-encrypted", "Volume", "encrypted", False),
    W("imds-v2-one-hop", WRAPPED, "skipDefaultNodeGroup", False),
    W("imds-v2-one-hop", "nodeGroup:NodeGroup", "launchTemplate"),
    W("imds-v2-one-hop", "Instance", "metadataOptions httpPutResponseHopLimit", 2),
    W("queues-encrypted", "Queue", "sqsManagedSseEnabled", False),
    W("buckets-encrypted", "BucketServerSideEncryptionConfiguration", "rules 0 applyServerSideEncryptionByDefault sseAlgorithm", "AES256"),
    W("no-public-bucket", "Bucket", "acl", "public-read"),
    W("no-public-bucket", "BucketPolicy", "policy", swap("StringEquals", "StringEqualsIfExists")),
    W("bucket-blocks-public-access", "BucketPublicAccessBlock", ""),
    W("iam-no-wildcards", READER, "policy", swap("s3:GetObject", "*")),
    W("iam-no-wildcards", READER, "policy", swap("data/*", "*"), "every resource"),
    W("iam-no-wildcards", READER, "policy", swap('"Action"', '"NotAction"')),
    W("iam-no-wildcards", "RolePolicyAttachment", "policyArn", "arn:aws:iam::aws:policy/AmazonS3FullAccess"),
    W("trust-policy-bound", *TRUST, swap(":sub", ":aud")),
    W("trust-policy-bound", *TRUST, swap("keda:keda-operator", "*")),
    W("trust-policy-bound", *TRUST, trusting("*")),
    W("trust-policy-bound", *TRUST, trusting("arn:aws:iam::111122223333:root")),
    W("no-public-resource-policy", "Key", "policy", trusting("*")),
    W("gpu-cronjob-no-overlap", "CronJob", "spec concurrencyPolicy", "Allow"),
    W("worker-queue-has-dead-letters", "RedrivePolicy", ""),
    W("keda-triggers-confined", "ScaledJob", "spec triggers 0 metadata awsEndpoint", "https://a.example"),
    W("keda-role-confined", "policy:Policy keda", "policy", swap("GetQueueAttributes", "Rec*")),
    W("argocd-project-confined", "AppProject red", "spec sourceRepos", ["*"]),
    W("argocd-project-confined", "AppProject red", "spec destinations 0 namespace", "argocd"),
    W("argocd-project-confined", "AppProject red", "spec namespaceResourceWhitelist", []),
    W("argocd-project-confined", "AppProject red", "spec clusterResourceWhitelist", [{"kind": "*"}]),
    W("argocd-application-has-project", "AppProject default", ""),
    W("grafana-no-default-password", GRAFANA, "version", "78.5.0"),
    W("grafana-no-default-password", "Chart", "values adminPassword", "Admin"),
]
# fmt: on


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule.kinds], ids=lambda rule: rule.name)
def test_a_sound_stack_passes(rule):
    assert {STACK, *(kind_of(it.type) for it in theirs())} & set(rule.kinds), "nothing to judge"
    assert [it for it in verdict() if rule.name in f"{it.rule} {it.message}"] == []


@cache
def verdict():
    return judge(theirs(), STRICT)


@pytest.mark.parametrize("weakening", WEAKENINGS, ids=str)
def test_weakening_it_trips_the_rule(weakening):
    found = judge(weakening.apply(theirs()), STRICT)
    assert any(it.rule == weakening.rule and weakening.says in it.message for it in found), found
    assert not any("not in a shape" in it.message for it in found)


def test_resources_are_linked_although_their_ids_are_unknown():
    stack = theirs(unknowns=True)
    assert stack.one("BucketPublicAccessBlock").inputs["bucket"] == UNKNOWN
    assert {it.rule for it in judge(stack, STRICT)} == {UNDECIDED.name}
    fixed = W("", "nodeGroup:NodeGroup", "scalingConfig minSize", 1).apply(stack)
    assert "no-fixed-gpu-nodes" in {it.rule for it in judge(fixed, STRICT)}


@pytest.mark.parametrize("weakening", [it for it in WEAKENINGS if it.value is not GONE], ids=str)
def test_an_unknown_in_place_of_a_fault_is_never_passed_in_silence(weakening):
    path = weakening.path.split()
    for depth in range(1, len(path) + 1):
        hidden = replace(weakening, path=" ".join(path[:depth]), value=UNKNOWN)
        found = judge(hidden.apply(theirs()), STRICT)
        told = {it.message.split()[0] if it.rule == UNDECIDED.name else it.rule for it in found}
        assert weakening.rule in told, hidden


def paths(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from paths(child, (*path, key))


def test_an_unknown_anywhere_in_a_sound_stack_raises_no_false_alarm():
    stack = theirs()
    for resource in {resource.type: resource for resource in stack}.values():
        for path in paths(resource.inputs):
            found = judge(edited(stack, resource, path, UNKNOWN), STRICT)
            assert {it.rule for it in found} <= {UNDECIDED.name}, (resource.type, path, found)


def test_one_unknown_does_not_hide_the_faults_beside_it():
    stack = theirs()
    hidden = edited(stack, stack.one("NodePool", "mps"), ["spec", "limits"], UNKNOWN)
    found = judge(edited(hidden, stack.one("NodePool", "whole"), ["spec", "limits"], GONE))
    assert stack.one("NodePool", "whole").urn in [
        it.urn for it in found if it.rule == "gpu-pool-bounded"
    ]
    assert any("gpu-pool-bounded could not judge mps: spec.limits" in it.message for it in found)


def test_a_resource_that_a_rule_cannot_read_fails():
    [found] = judge(W("", READER, "policy", "{not json").apply(theirs()))
    assert (found.rule, found.level) == ("iam-no-wildcards", "mandatory")


def test_a_stack_with_only_a_tenant_may_refer_to_pools_elsewhere():
    assert judge(evaluated(lambda: their_stack.tenant("green"))) == []
