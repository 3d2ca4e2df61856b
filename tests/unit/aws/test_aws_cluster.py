"""The network and the cluster."""

import json
from ipaddress import IPv4Network
from itertools import combinations

import pytest

from gpuyard.components.aws.network import subnet_ranges
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.aws_checks import EKS_ADDONS
from tests.support.eks import DEPLOYER, IAM, ONE_POOL, id_of, small
from tests.support.stacks import captured

SUBNETS = [f"subnet-0123abc{n}" for n in range(2)]


def nat_zone_by_zone(stack):
    """Follows each private subnet's route to the zone of its NAT gateway."""
    zone = {id_of(r): r.inputs["availabilityZone"] for r in stack.of("Subnet")}
    nat = {id_of(r): zone[r.inputs["subnetId"]] for r in stack.of("NatGateway")}
    route = {r.inputs["routeTableId"]: r.get("natGatewayId") for r in stack.of("Route")}
    return {
        zone[r.inputs["subnetId"]][-1]: nat[target][-1]
        for r in stack.of("RouteTableAssociation")
        if (target := route[r.inputs["routeTableId"]])
    }


def test_zones_share_one_nat_gateway_or_have_one_each():
    assert nat_zone_by_zone(captured("dev")) == {"a": "a", "b": "a", "c": "a"}
    assert nat_zone_by_zone(captured("prod")) == {"a": "a", "b": "b", "c": "c"}


def test_s3_bypasses_nat_from_every_private_subnet():
    stack = captured("prod")
    private = {r.inputs["routeTableId"] for r in stack.of("Route") if r.get("natGatewayId")}
    assert set(stack.one("VpcEndpoint").inputs["routeTableIds"]) == private


@pytest.mark.parametrize("cidr", ["10.0.0.0/16", "172.16.16.0/20"])
def test_subnets_lie_apart_within_the_vpc(cidr):
    blocks = [IPv4Network(b) for z in "abcdefg" for b in subnet_ranges(cidr, f"x-1{z}").values()]
    assert all(block.subnet_of(IPv4Network(cidr)) and block.prefixlen <= 28 for block in blocks)
    assert not any(one.overlaps(other) for one, other in combinations(blocks, 2))


def test_adding_a_zone_moves_no_subnet_and_leaves_the_control_plane_alone():
    network = {"cidr": "10.8.0.0/16", "zones": ["us-west-2b", "us-west-2d"], "nat": "per-zone"}
    before = small({"network": network})
    cluster = before.one("eks:index:Cluster").inputs
    assert before.one("Vpc").inputs["cidrBlock"] == "10.8.0.0/16"
    after = small(
        {"network": network | {"zones": ["us-west-2a", *network["zones"]]}}, invokes=made(cluster)
    )
    assert all(after.by_urn[r.urn].inputs == r.inputs for r in before.of("Subnet"))
    subnets = after.one("eks:index:Cluster").inputs["privateSubnetIds"]
    assert sorted(subnets) == sorted(cluster["privateSubnetIds"])
    assert len(after.one("EC2NodeClass").get("spec.subnetSelectorTerms")) == 3


def test_an_existing_vpc_is_used_and_all_its_ranges_are_closed_to_teams():
    blocks = [{"cidrBlock": "10.0.0.0/16"}, {"cidrBlock": "198.19.0.0/16"}]
    stack = small(
        {"network": {"vpcId": "vpc-0123abcd", "subnetIds": SUBNETS}, "teams": {"a": {}}},
        invokes={"getVpc": {"cidrBlockAssociations": blocks}},
    )
    assert not [r for kind in ("Vpc", "Subnet", "NatGateway", "FlowLog") for r in stack.of(kind)]
    assert stack.one("eks:index:Cluster").inputs["privateSubnetIds"] == SUBNETS
    rules = stack.one("NetworkPolicy", "allowed", "team-a").get("spec.egress")
    assert any(
        "198.19.0.0/16" in rule["to"][0].get("ipBlock", {}).get("except", []) for rule in rules
    )


@pytest.mark.parametrize(
    ("overrides", "problem"),
    [
        ({"network.zones": ["us-west-2a", "eu-west-1a"]}, "network.zones: EKS has no eu-west-1a"),
        (
            {"pools": {"gpu": ONE_POOL["gpu"] | {"zone": "us-west-2d"}}},
            "pools.gpu.zone: the network has no subnet in us-west-2d.*network.zones",
        ),
    ],
)
def test_a_zone_that_is_not_there_is_refused(overrides, problem):
    with pytest.raises(SpecError, match=problem):
        small(overrides)


def test_private_ranges_alone_leave_no_public_endpoint():
    stack = small({"cluster.apiAccess": "10.200.0.0/16"})
    cluster = stack.one("eks:index:Cluster").inputs
    assert (cluster["endpointPrivateAccess"], cluster["endpointPublicAccess"]) == (True, False)
    assert cluster.get("publicAccessCidrs") is None
    assert not stack.of("dynamic:Resource")
    rule = stack.one("SecurityGroupIngressRule")
    assert (rule.inputs["cidrIpv4"], rule.inputs["toPort"]) == ("10.200.0.0/16", 443)
    assert rule.urn in stack.outliving(stack.one("pulumi:providers:kubernetes"))


def made(cluster):
    """Answers to look-ups once a cluster with these inputs exists."""
    found = {
        "tags": cluster["clusterTags"],
        "vpcConfig": {"subnetIds": cluster["privateSubnetIds"]},
    }
    return {"getClusters": {"names": [cluster["name"]]}, "getCluster": found}


def entries(stack):
    """By principal, its groups; "admin" stands for the administrator's policy."""
    found = [r.inputs for r in stack.of("AccessEntry") if "$gpuyard:index:Access$" in r.urn]
    groups = {entry["principalArn"]: [*entry["kubernetesGroups"]] for entry in found}
    assert len(groups) == len(found)
    for association in stack.of("AccessPolicyAssociation"):
        groups[association.inputs["principalArn"]].append("admin")
    return groups


BOB, ALL = f"{IAM}:role/bob", f"{IAM}:role/sso/All"
PEOPLE = {
    "cluster.admins": [DEPLOYER, BOB],
    "teams": {
        "a": {"members": [ALL, BOB, DEPLOYER.replace("/deployer", "/path/Deployer")]},
        "b": {"members": [ALL, ALL.lower(), "arn:aws:sts::111122223333:assumed-role/x/carol"]},
    },
}


def test_a_principal_has_one_entry_and_the_creator_and_sessions_none():
    assert entries(small(PEOPLE)) == {
        ALL: ["gpuyard:team:a", "gpuyard:team:b"],
        BOB: ["gpuyard:team:a", "admin"],
    }


def test_a_colleagues_update_changes_no_entry():
    first = small(PEOPLE)
    cluster = first.one("eks:index:Cluster").inputs
    later = small(PEOPLE, invokes=made(cluster) | {"getSessionContext": {"issuerArn": BOB}})
    assert entries(later) == entries(first)
    assert later.one("eks:index:Cluster").inputs["clusterTags"] == cluster["clusterTags"]


def test_the_cluster_encrypts_logs_and_enforces_network_policy():
    stack = captured("dev")
    cluster = stack.one("eks:index:Cluster")
    assert cluster.inputs["authenticationMode"] == "API"
    assert cluster.get("vpcCniOptions.enableNetworkPolicy") is True
    assert cluster.sources["encryptionConfigKeyArn"] == (stack.one("Key", "gpuyard").urn,)
    logs = stack.one("LogGroup", f"/aws/eks/{cluster.inputs['name']}/cluster")
    assert logs.urn in cluster.dependencies
    assert {group.inputs["retentionInDays"] for group in stack.of("LogGroup")} == {14}


@pytest.mark.parametrize(
    ("name", "protected", "nodes", "replicas"),
    [("dev", False, ("m7i.large", 2), 1), ("prod", True, ("m7i.xlarge", 3), 2)],
)
def test_prod_is_protected_and_has_standbys(name, protected, nodes, replicas):
    stack = captured(name)
    cluster, group = stack.one("eks:index:Cluster"), stack.one("NodeGroup")
    assert cluster.protect == cluster.inputs["deletionProtection"] == protected
    assert (*group.inputs["instanceTypes"], group.get("scalingConfig.minSize")) == nodes
    assert stack.one("Release", "karpenter").get("values.replicas") == replicas
    assert stack.one("Release", "kueue").get("values.controllerManager.replicas") == replicas


def test_addons_wait_for_the_nodes_that_run_them():
    stack = captured("prod")
    assert all(stack.one("NodeGroup").urn in stack.outliving(it) for it in stack.of("Addon"))


def test_every_addon_can_be_pinned_and_system_nodes_can_be_arm():
    pins = {addon: f"v1.0.{n}" for n, addon in enumerate(sorted(EKS_ADDONS))}
    stack = small(
        {
            "versions.eksAddons": pins,
            "teams": {"a": {"fileSystem": True}},
            "cluster.systemNodeType": "m7g.xlarge",
        }
    )
    cluster = stack.one("eks:index:Cluster")
    assert pins == {
        "vpc-cni": cluster.get("vpcCniOptions.addonVersion"),
        "kube-proxy": cluster.get("kubeProxyAddonOptions.version"),
        **{r.inputs["addonName"]: r.inputs["addonVersion"] for r in stack.of("Addon")},
    }
    assert stack.one("NodeGroup").inputs["amiType"] == "AL2023_ARM_64_STANDARD"


def test_interruptions_reach_the_queue_that_karpenter_reads():
    stack = captured("dev")
    queue = stack.one("Release", "karpenter").get("values.settings.interruptionQueue")
    assert stack.one("Queue").inputs["name"] == queue
    assert stack.one("EventTarget").inputs["arn"].endswith(f":{queue}")
    pattern = json.loads(stack.one("EventRule").inputs["eventPattern"])
    assert "EC2 Spot Instance Interruption Warning" in pattern["detail-type"]
