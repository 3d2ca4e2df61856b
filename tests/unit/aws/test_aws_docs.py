"""The examples in the AWS pages work."""

import re

import pytest
import yaml

from gpuyard.infra import stack_file
from gpuyard.infra.spec import aws_checks
from gpuyard.infra.spec.loading import load
from tests.support.eks import ONE_POOL
from tests.support.stacks import ROOT, evaluated


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    assert found
    return found


@pytest.mark.parametrize("page", ["aws.md", "storage.md"])
def test_stack_file_examples_are_accepted(page):
    for block in blocks(page, "yaml"):
        values = stack_file.ours(yaml.safe_load(block))
        assert values
        assert not list(aws_checks.problems(load({"pools": ONE_POOL, **values})))


def test_a_component_works_alone():
    (block,) = blocks("aws.md", "python")
    stack = evaluated(lambda: exec(block, {}))
    assert stack.one("Repository").inputs["name"] == "research/vision"
