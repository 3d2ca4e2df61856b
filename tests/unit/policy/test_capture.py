import json
import subprocess
import sys

import pulumi
import pulumi_aws as aws
import pulumi_eks as eks
import pytest

from gpuyard.infra.model import SpecError
from gpuyard.policy.capture import CaptureError
from tests.support.stacks import captured, evaluated


def thing(name, inputs=None, **options):
    return pulumi.CustomResource(
        "test:index:Thing", name, inputs, pulumi.ResourceOptions(**options)
    )


def test_options_secrets_and_outputs_are_recorded():
    def program():
        group = pulumi.ComponentResource("test:index:Group", "group")
        provider = pulumi.ProviderResource("test", "provider")
        thing(
            "second",
            {"count": 3, "login": {"password": pulumi.Output.secret("hush")}},
            parent=group,
            provider=provider,
            depends_on=[thing("first")],
            protect=True,
            retain_on_delete=True,
            aliases=[pulumi.Alias(name="old")],
        )
        pulumi.export("token", pulumi.Output.secret("t"))
        pulumi.export("size", 2)

    stack = evaluated(program)
    second = stack.one("Thing", "second")
    assert second.urn == "urn:pulumi:test::gpuyard::test:index:Group$test:index:Thing::second"
    assert json.dumps(second.inputs) == '{"count": 3, "login": {"password": "hush"}}'
    assert (second.protect, second.retain, second.secrets) == (True, True, {"login"})
    assert second.aliases[0]["spec"]["name"] == "old"
    before = {stack.by_urn[urn].name for urn in stack.outliving(second)}
    assert before == {"group", "provider", "first"}
    assert (stack.outputs, stack.secret_outputs) == ({"size": 2, "token": "t"}, {"token"})


def test_two_resources_with_one_urn_are_refused():
    with pytest.raises(CaptureError, match="Thing::twin"):
        evaluated(lambda: [thing("twin"), thing("twin")])


def test_an_error_in_the_program_or_in_an_apply_reaches_the_caller():
    with pytest.raises(SpecError, match="a10"):
        captured("local", {"teams.vision.quota.a10": 1})
    with pytest.raises(ZeroDivisionError):
        evaluated(lambda: thing("a").id.apply(lambda _: 1 / 0))


def test_one_run_leaves_nothing_for_the_next():
    def program():
        thing("it", {"size": pulumi.Config().get_int("size"), "dry": pulumi.runtime.is_dry_run()})

    assert evaluated(program, {"size": 4})[0].inputs == {"size": 4, "dry": True}
    assert evaluated(program, preview=False)[0].inputs == {"dry": False}


def test_a_project_folder_runs_again_with_its_own_modules(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: theirs\nruntime: python\n")
    (tmp_path / "Pulumi.qa.yaml").write_text("config: {theirs:colour: red}\n")
    (tmp_path / "__main__.py").write_text("import their_things\n")
    (tmp_path / "their_things.py").write_text(
        "import pulumi\npulumi.CustomResource('a:b:C', pulumi.Config().require('colour'))\n"
    )
    assert evaluated(tmp_path, stack="qa")[0].urn == "urn:pulumi:qa::theirs::a:b:C::red"
    assert evaluated(tmp_path, {"theirs:colour": "blue"}, stack="qa")[0].name == "blue"


def test_look_ups_can_be_overridden_and_unanswered_ones_are_refused():
    def program():
        thing(f"{aws.get_caller_identity().account_id}-{aws.get_region().region}")

    invokes = {"getCallerIdentity": {"accountId": "42"}}
    assert (
        evaluated(program, {"aws:region": "eu-west-1"}, invokes=invokes)[0].name == "42-eu-west-1"
    )
    with pytest.raises(CaptureError, match="getAccountAlias"):
        evaluated(aws.iam.get_account_alias)


def test_another_stacks_outputs_can_be_given():
    def program():
        thing("it", {"size": pulumi.StackReference("a/b/c").require_output("size")})

    assert evaluated(program, invokes={"StackReference": {"size": 3}})[0].inputs == {"size": 3}


def test_cluster_outputs_are_made_up_or_unknown_as_asked():
    def program():
        role = aws.iam.Role("role", assume_role_policy="{}")
        cluster = eks.Cluster("cluster", name="yard", service_role=role)
        thing("it", {"arn": cluster.eks_cluster.arn})

    arn = evaluated(program).one("Thing").inputs["arn"]
    assert arn == "arn:aws:eks:us-west-2:111122223333:cluster/yard"
    unknown = evaluated(program, unknowns=True).one("Thing").inputs["arn"]
    assert unknown == pulumi.runtime.rpc.UNKNOWN


def test_capturing_needs_neither_the_policy_sdk_nor_the_spec():
    code = "import sys, gpuyard.policy.capture; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pulumi_policy", "gpuyard.infra.spec"} & set(modules)
