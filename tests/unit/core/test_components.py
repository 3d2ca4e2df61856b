"""What the Kubernetes components register."""

import json
from ipaddress import ip_address, ip_network
from itertools import permutations

import pytest

from gpuyard.components.kueue import Kueue
from gpuyard.components.node_pool import NodePool
from gpuyard.infra.spec.loading import load
from tests.support.stacks import captured, evaluated

NODE_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "mine"}
A10G = {"instanceTypes": "g5.12xlarge", "maxGpus": 8}


def by_urn(stack):
    return {resource.urn: resource.inputs for resource in stack}


def test_karpenters_limits_and_kueues_quotas_both_add_up_to_the_maximum():
    stack = captured("local")
    for pool, resource in (("a10g", "nvidia.com/gpu"), ("shared", "nvidia.com/gpu.shared")):
        limits = [
            int(spec["limits"][resource])
            for spec in (
                node_pool.inputs["spec"] for node_pool in stack.of("NodePool") if node_pool.custom
            )
            if spec["template"]["metadata"]["labels"]["gpuyard.dev/pool"] == pool
        ]
        quotas = [
            int(flavor["resources"][0]["nominalQuota"])
            for queue in stack.of("ClusterQueue") + stack.of("Cohort")
            for group in queue.inputs["spec"]["resourceGroups"]
            for flavor in group["flavors"]
            if flavor["name"] == pool
        ]
        assert sum(limits) == sum(quotas) == 16


def test_the_order_of_teams_and_pools_changes_nothing():
    config = {"pools": {"a": A10G, "b": A10G}, "teams": {"x": {"quota": {"a": 4, "b": 0}}, "y": {}}}
    backwards = {key: dict(reversed(values.items())) for key, values in config.items()}
    assert by_urn(captured("local", config)) == by_urn(captured("local", backwards))


@pytest.mark.parametrize(
    ("edit", "kind", "shows"),
    [
        ({"pools.a10g.idleTime": "7m"}, "NodePool", '"420s"'),
        ({"pools.a10g.zone": "us-west-2b"}, "NodePool", "us-west-2b"),
        ({"pools.a10g.maxRunTime": "1d"}, "MutatingAdmissionPolicy", "86400"),
        ({"pools.shared.timeSlices": 6}, "NodeOverlay", '"6"'),
        ({"pools.shared.timeSlices": 6}, "ConfigMap", "slice6"),
        ({"teams.speech.borrowLimit": 3}, "ClusterQueue", '"borrowingLimit": "3"'),
        ({"teams.speech.quota.cpu": 5000}, "ClusterQueue", '"borrowingLimit": "5k"'),
        ({"teams.speech.groups": "oidc:asr"}, "RoleBinding", "oidc:asr"),
        ({"sharing": {"nodes": True, "idleQuota": True}}, "ClusterQueue", '"Any"'),
    ],
)
def test_a_setting_reaches_the_object_that_enforces_it(edit, kind, shows):
    before, after = (
        json.dumps([resource.inputs for resource in captured("local", overrides).of(kind)])
        for overrides in (None, edit)
    )
    assert shows in after
    assert shows not in before


def test_a_namespace_is_deleted_before_its_queue_its_pools_and_its_guards():
    stack = captured("local")
    outliving = {
        (stack.by_urn[urn].kind, stack.by_urn[urn].name)
        for urn in stack.outliving(stack.one("Namespace", "team-vision"))
        if urn in stack.by_urn
    }
    assert outliving >= {
        ("ClusterQueue", "gpuyard-vision"),
        ("NodePool", "gpuyard-a10g.vision"),
        ("NodePool", "gpuyard-cpu"),
        ("NodeOverlay", "gpuyard-shared.1"),
        ("ValidatingAdmissionPolicyBinding", "gpuyard-guards"),
    }


def test_no_queue_object_is_created_before_kueues_webhook_has_answered():
    allocations = load({"pools": {"p": A10G}}).allocations
    stack = evaluated(lambda: Kueue("k", allocations=allocations))
    probe = stack.one("Job")
    assert stack.one("Release").urn in stack.outliving(probe)
    for resource in stack.of("ResourceFlavor") + stack.of("Cohort"):
        assert probe.urn in stack.outliving(resource)


def test_a_node_pool_refuses_to_reserve_more_than_it_has():
    pool = load({"pools": {"p": A10G}}).pools["p"]
    with pytest.raises(ValueError, match="exceeds the pool's 8 GPUs"):
        evaluated(
            lambda: NodePool(
                "n", pool_name="p", pool=pool, node_class=NODE_CLASS, reserved={"t": 12}
            )
        )


def lets(stack, team, direction, *, address=None, namespace=None, app=None, port=443):
    """Whether a team's policies allow traffic with an address, or with a pod of a namespace."""

    def matches(peer):
        if block := peer.get("ipBlock"):
            inside = [
                ip_address(address) in ip_network(c)
                for c in (block["cidr"], *block.get("except", []))
            ]
            return inside[0] and not any(inside[1:])
        space = peer.get("namespaceSelector", {}).get("matchLabels", {})
        wanted = peer.get("podSelector", {}).get("matchLabels", {}).get("k8s-app")
        own = space.get("kubernetes.io/metadata.name", f"team-{team}")
        return namespace == own and wanted in (None, app)

    policies = [p.inputs["spec"] for p in stack.of("NetworkPolicy", namespace=f"team-{team}")]
    assert any(p["podSelector"] == {} and direction.title() in p["policyTypes"] for p in policies)
    return any(
        any(map(matches, rule["to" if direction == "egress" else "from"]))
        and port in [entry["port"] for entry in rule.get("ports", [{"port": port}])]
        for policy in policies
        for rule in policy.get(direction, [])
    )


def test_no_team_reaches_another_even_by_listing_it():
    stack = captured("local", {"teams.vision.egress": ["10.0.0.0/8", {"namespace": "team-speech"}]})
    for one, other in permutations(("vision", "speech")):
        assert not lets(stack, one, "ingress", address="10.0.1.1", namespace=f"team-{other}")
        for direction in ("ingress", "egress"):
            assert lets(stack, one, direction, address="10.0.1.1", namespace=f"team-{one}")
    assert not lets(stack, "speech", "egress", address="10.0.1.1", namespace="team-vision")


@pytest.mark.parametrize(
    ("peer", "allowed"),
    [
        ({"address": "198.51.100.7"}, True),
        ({"address": "169.254.170.23", "port": 80}, True),
        ({"address": "10.0.0.9", "namespace": "kube-system", "app": "kube-dns", "port": 53}, True),
        ({"address": "10.9.0.1", "port": 5000}, True),
        ({"address": "10.9.0.1", "port": 22}, False),
        ({"address": "10.0.0.9", "namespace": "kube-system", "port": 53}, False),
        ({"address": "169.254.169.254", "port": 80}, False),
        ({"address": "172.20.0.1"}, False),
        ({"address": "100.64.0.1"}, False),
    ],
)
def test_a_team_reaches_the_internet_dns_its_identity_and_what_it_lists(peer, allowed):
    stack = captured("local", {"teams.vision.egress": {"cidr": "10.9.0.0/24", "ports": 5000}})
    assert lets(stack, "vision", "egress", **peer) == allowed
