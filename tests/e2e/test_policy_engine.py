"""The pack, under Pulumi's own engine."""

import json
import re

import pytest

from gpuyard.policy.launch import arguments, config_file
from tests.support.previews import Project
from tests.support.stacks import ROOT, config_of

PACK = ("--policy-pack", ROOT / "policy")
# The repository's program, with one safe setting undone in each of four layers.
WEAKENED = """
import pulumi
from gpuyard.stacks.program import main

def weaken(args):
    kind, props = args.type_.rpartition(":")[2], args.props
    if args.type_.endswith("v1:NodePool") and props["metadata"]["name"] == "a10g":
        props["spec"]["template"]["spec"]["expireAfter"] = "720h"
    elif kind == "NodeOverlay":
        del props["spec"]["capacity"]["nvidia.com/gpu"]
    elif kind == "BucketPublicAccessBlock":
        props["block_public_policy"] = False
    elif args.type_ == "eks:index:Cluster":
        props["public_access_cidrs"] = ["0.0.0.0/0"]
    return pulumi.ResourceTransformationResult(props, args.opts)

pulumi.runtime.register_stack_transformation(weaken)
main()
"""
VOLUME = """
import pulumi_aws as aws
aws.ebs.Volume("scratch", availability_zone="us-west-2a", encrypted={encrypted})
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def tripped(done, level="mandatory"):
    return set(re.findall(rf"\[{level}\]\s+([a-z0-9-]+)", done.stdout))


def configured(project, config):
    (path := project.folder / "policy.json").write_text(json.dumps(config))
    return *PACK, "--policy-pack-config", path


@pytest.mark.parametrize("stack", ["dev", "prod"])
@pytest.mark.parametrize("own_configuration", [False, True])
def test_a_first_preview_on_aws_passes(project, stack, own_configuration):
    options = ("--policy-pack-config", config_file(ROOT, stack)) if own_configuration else ()
    done = project.preview(stack, config_of(stack), *PACK, *options)
    assert done.returncode == 0, done.stdout
    assert "gpuyard@v" in done.stdout
    assert tripped(done, "advisory") <= {"rules-decided"}


def test_the_local_stack_passes_on_the_sandbox(yard):
    yard.deploy()
    engine = yard.box.engine
    output = engine.run("preview", *arguments(engine.folder / "pack"), quiet=True)
    assert "gpuyard@v" in output
    assert "[advisory]" not in output


def test_violations_fail_the_preview(project):
    (project.folder / "__main__.py").write_text(WEAKENED)
    done = project.preview("dev", config_of("dev"), *PACK)
    assert done.returncode != 0
    assert tripped(done) == {
        "gpu-nodes-not-expired",
        "sliced-pool-has-overlay",
        "bucket-blocks-public-access",
        "eks-endpoint-restricted",
    }, done.stdout
    assert "set spec.template.spec.expireAfter to Never" in done.stdout


def test_a_resource_rule_stops_an_update_that_skips_the_preview(project):
    (project.folder / "__main__.py").write_text(VOLUME.format(encrypted=False))
    project.configure("dev", {})
    done = project.pulumi("up", "--yes", "--skip-preview", *PACK)
    assert tripped(done) == {"disks-encrypted"}, done.stdout
    assert "the stand-in only previews" not in done.stdout


def test_an_unknown_value_is_reported(project):
    later = "aws.kms.Key('key').arn.apply(bool)"
    (project.folder / "__main__.py").write_text(VOLUME.format(encrypted=later))
    done = project.preview("dev", {}, *configured(project, {"rules-decided": "mandatory"}))
    assert done.returncode != 0
    assert "disks-encrypted could not judge scratch: encrypted is not known" in done.stdout


def test_the_providers_default_tags_count(project):
    (project.folder / "__main__.py").write_text(VOLUME.format(encrypted=True))
    options = configured(project, {"required-tags": {"tags": ["owner", "budget"]}})
    done = project.preview("dev", {"aws:defaultTags": {"tags": {"owner": "ml"}}}, *options)
    assert "lacks the tag budget;" in done.stdout


def test_a_mistyped_option_fails_the_preview(project):
    options = configured(project, {"hourly-cost-ceiling": {"dollar": 1}})
    done = project.preview("dev", config_of("dev"), *options)
    assert done.returncode != 0
    assert 'did you mean "dollars"?' in done.stdout


def test_the_pack_runs_from_a_folder_with_no_environment_beside_it(project, tmp_path_factory):
    (project.folder / "__main__.py").write_text(VOLUME.format(encrypted=False))
    done = project.preview("dev", {}, *arguments(tmp_path_factory.mktemp("far") / "a pack"))
    assert tripped(done) == {"disks-encrypted"}, done.stdout
