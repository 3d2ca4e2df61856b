from functools import cache

import pytest

from gpuyard.infra import stack_file
from gpuyard.infra.model import SpecError
from gpuyard.stacks.program import deploy, read_platform
from tests.support.addons import EXAMPLES
from tests.support.stacks import evaluated


def evaluate(name, **team):
    config = stack_file.read(EXAMPLES / "existing" / f"Pulumi.{name}.yaml")
    config["gpuyard:teams"]["vision"] |= team
    return evaluated(lambda: deploy(read_platform()), config, stack=name)


stack = cache(evaluate)


@pytest.mark.parametrize("name", ["gke", "eks", "server"])
def test_an_example_needs_neither_aws_nor_karpenter(name):
    assert not [r.type for r in stack(name) if r.type.startswith("aws:") or "karpenter" in r.type]
    assert {r.inputs["name"] for r in stack(name).of("Release")} == {"gpu-operator", "kueue"}
    assert len(stack(name).of("ClusterQueue")) == 2


def test_gkes_own_variable_does_not_reopen_the_way_to_every_gpu():
    toolkit = stack("gke").one("Release", "gpu-operator").inputs["values"]["toolkit"]
    assert {variable["name"]: variable["value"] for variable in toolkit["env"]} == {
        "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED": "false",
        "RUNTIME_CONFIG_SOURCE": "file",
    }


def test_workers_need_aws():
    with pytest.raises(SpecError, match=r"teams\.vision\.workers: .* no SQS"):
        evaluate("server", workers={"embed": {"image": "embedder", "gpus": 1}})
