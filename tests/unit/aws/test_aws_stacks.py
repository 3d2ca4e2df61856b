"""dev and prod as wholes: outputs, example values, tear-down order, names and size."""

import json
import re
from collections import Counter

import pulumi
import pulumi_aws
import pytest

from gpuyard.infra import stack_file
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.loading import load
from gpuyard.stacks.eks import EksPlatform, default_name
from tests.support.eks import ONE_POOL, pod_role, small
from tests.support.stacks import captured, config_of, evaluated


def physical_names(stack):
    return [
        (r.type, name)
        for r in stack
        if r.type.startswith(("aws:", "eks:")) and r.kind != "RolePolicy"
        if (name := r.inputs.get("name") or (r.kind == "Bucket" and r.inputs["bucket"]))
    ]


def test_dev_deploys_as_shipped_with_its_api_closed_to_the_world():
    stack = captured("dev", preview=False)
    cluster = stack.one("eks:index:Cluster")
    assert cluster.inputs["publicAccessCidrs"] == ["127.0.0.1/32"]
    assert stack.one("dynamic:Resource").urn in cluster.sources["publicAccessCidrs"]


def test_example_values_stop_an_update_before_anything_is_registered():
    problems = []

    def program():
        try:
            EksPlatform("gpuyard", load(stack_file.ours(config_of("prod"))))
        except SpecError as error:
            problems.extend(error.problems)

    assert evaluated(program, preview=False) == []
    assert {problem.partition(":")[0] for problem in problems} >= {
        "cluster.admins[1]",
        "cluster.apiAccess[0]",
        "teams.vision.members[0]",
        "teams.vision.grants[0].bucket",
        "teams.vision.schedules.retrain.image",
    }


def test_prod_updates_once_its_examples_are_replaced():
    text = json.dumps(stack_file.ours(config_of("prod")))
    own = json.loads(text.replace("111122223333", "210987654321").replace("203.0.113", "8.8.8"))
    stack = evaluated(lambda: EksPlatform("gpuyard", load(own)), preview=False)
    assert stack.one("eks:index:Cluster").inputs["publicAccessCidrs"] == ["8.8.8.0/24"]


def test_only_the_administrators_kubeconfig_is_secret():
    stack = captured("prod")
    assert stack.secret_outputs == {"kubeconfig"}
    assert stack.outputs["cluster_name"] == stack.one("eks:index:Cluster").inputs["name"]
    for team, output in stack.outputs["teams"].items():
        config = json.loads(output["kubeconfig"])
        ((context,), (user,), (cluster,)) = (config[k] for k in ("contexts", "users", "clusters"))
        assert context["name"] == config["current-context"]
        assert context["context"] == {
            "cluster": cluster["name"],
            "user": user["name"],
            "namespace": f"team-{team}",
        }
        assert cluster["cluster"]["server"].startswith("https://")
        assert list(user["user"]) == ["exec"]
        assert f"--role-arn {output['role']}" in " ".join(user["user"]["exec"]["args"])


@pytest.mark.parametrize("name", ["dev", "prod"])
def test_nodes_are_deleted_before_karpenter_its_rights_and_the_network(name):
    stack = captured(name)
    karpenter = stack.one("gpuyard:index:Karpenter")
    needed = [r for r in stack if r.parent == karpenter.urn]
    for kind in ["Route", "NatGateway", "RouteTableAssociation", "InternetGateway", "NodeGroup"]:
        needed += stack.of(kind)
    needed += [stack.one("eks:index:Cluster"), *stack.of("AccessPolicyAssociation")]
    needed += [stack.one("Addon", f"gpuyard-{it}") for it in ("coredns", "eks-pod-identity-agent")]
    needed += [r for r in stack if "$gpuyard:index:SystemNodes$" in r.urn]
    assert {"Release", "RolePolicy", "InstanceProfile", "AccessEntry"} < {r.kind for r in needed}

    for node_class in stack.of("EC2NodeClass"):
        outliving = stack.outliving(node_class)
        assert [r.urn for r in needed if r.urn not in outliving] == []
    for pool in stack.of("karpenter.sh/v1:NodePool"):
        node_class = stack.one("EC2NodeClass", pool.get("spec.template.spec.nodeClassRef.name"))
        assert node_class.urn in stack.outliving(pool)


def test_pods_are_deleted_before_their_rights_their_volumes_and_the_drivers():
    stack = captured("prod")
    space = stack.one("Namespace", "team-language")
    needed = [
        stack.one("PodIdentityAssociation", namespace="team-language"),
        stack.one("RolePolicy", "gpuyard-language.pod"),
        stack.one("Release", "aws-mountpoint-s3-csi-driver"),
        stack.one("Addon", "gpuyard-ebs"),
        stack.one("Addon", "gpuyard-efs"),
        stack.one("DaemonSet", "pod-logs"),
        stack.one("PersistentVolume", "team-language.data"),
        stack.one("PersistentVolume", "team-language.shared"),
        *stack.of("MountTarget"),
    ]
    assert [r.urn for r in needed if r.urn not in stack.outliving(space)] == []
    claims = stack.of("PersistentVolumeClaim", namespace="team-language")
    assert [claim.deleted_with for claim in claims] == [space.urn] * 2


def test_an_administrator_keeps_access_until_the_last_object_is_deleted():
    stack = captured("prod")
    provider = stack.one("pulumi:providers:kubernetes")
    assert {r.provider for r in stack if r.type.startswith("kubernetes:")} == {provider.urn}
    admins = {r.urn for r in stack.of("AccessPolicyAssociation")}
    assert len(admins) == 2
    assert admins <= stack.outliving(provider)


def test_two_platforms_in_one_program_keep_to_their_own_names_and_providers():
    platform = load({"pools": ONE_POOL, "teams": {"a": {"fileSystem": True}}})

    def program():
        for name in ("east", "west"):
            provider = pulumi_aws.Provider(name, region="us-west-2")
            EksPlatform(name, platform, pulumi.ResourceOptions(providers=[provider]))

    stack = evaluated(program)
    assert max(Counter(physical_names(stack)).values()) == 1
    for r in stack:
        if r.type.startswith(("aws:", "kubernetes:")):
            assert r.provider.rpartition("::")[2] == r.name[:4]


def test_one_cluster_name_in_two_regions_shares_no_global_name():
    here, there = (
        {it for it in physical_names(stack) if it[0].startswith(("aws:iam/", "aws:s3/"))}
        for stack in (captured("dev"), captured("dev", {"aws:region": "eu-west-1"}))
    )
    assert here
    assert not here & there


def test_cluster_and_team_names_cannot_run_together():
    one = small({"cluster.name": "a-b", "teams": {"c": {}}})
    other = small({"cluster.name": "a", "teams": {"b-c": {}, "b-karpenter": {}}})
    assert not set(physical_names(one)) & set(physical_names(other))


def test_the_longest_names_fit_aws():
    teams = {"t" * 23 + last: {"fileSystem": True} for last in "ab"}
    pool = {"instanceTypes": "p5.48xlarge", "maxGpus": 8, "efa": True, "zone": "us-west-2a"}
    stack = small({"cluster.name": "c" * 24, "teams": teams, "pools": {"p" * 24: pool}})
    found = physical_names(stack)
    assert max(Counter(found).values()) == 1
    assert max(len(name) for _, name in found) == 63
    assert all(re.fullmatch(r"[a-z0-9-]+", r.inputs["bucket"]) for r in stack.of("Bucket"))


def test_any_stack_name_gives_a_cluster_name_of_its_own():
    found = []
    for stack in ("dev", "Dev", "dev_", "a.b", "a-b", "x" * 90, "x" * 91):
        evaluated(lambda: found.append(default_name("gpuyard")), stack=stack)
    assert found[0] == "gpuyard-dev"
    assert len(set(found)) == 7
    assert [load({"pools": ONE_POOL, "cluster": {"name": n}}).cluster.name for n in found] == found


def teams(count):
    return small({"teams": {f"t{n}": {"quota": {"gpu": 0}} for n in range(count)}})


def test_adding_a_team_changes_no_other_aws_resource():
    after = teams(2).by_urn
    before = [r for r in teams(1) if r.type.startswith(("aws:", "eks:"))]
    assert [r.urn for r in before if after[r.urn].inputs != r.inputs] == []
    assert pod_role(teams(2), "team-t1") != pod_role(teams(2), "team-t0")


def test_resources_and_dependencies_grow_in_step_with_teams():
    for size in (len, lambda stack: sum(len(r.dependencies) for r in stack)):
        one, two, four = (size(teams(count)) for count in (1, 2, 4))
        assert four - two == 2 * (two - one)


def test_tags_reach_resources_nodes_and_volumes():
    stack = captured("prod")
    tagged = [r.inputs["tags"] for r in stack if "tags" in r.inputs]
    tagged += [r.get("spec.tags") for r in stack.of("EC2NodeClass")]
    tagged += [it["tags"] for it in stack.one("LaunchTemplate").inputs["tagSpecifications"]]
    assert all(tags["owner"] == "ml-platform" for tags in tagged)
    for storage_class in stack.of("StorageClass"):
        assert "owner=ml-platform" in storage_class.inputs["parameters"].values()
