import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from gpuyard.infra.spec import reference

ROOT = Path(__file__).parents[3]
STACK_FILES = [*ROOT.glob("Pulumi.*.yaml"), *ROOT.glob("examples/**/Pulumi.*.yaml")]
POOL = {"instanceTypes": ["g5.2xlarge"], "maxGpus": 4}


@pytest.fixture(scope="module")
def errors():
    schema = json.loads((ROOT / "docs" / reference.SCHEMA).read_text())
    Draft202012Validator.check_schema(schema)
    return lambda document: [e.message for e in Draft202012Validator(schema).iter_errors(document)]


def test_the_reference_and_the_schema_are_those_of_the_models():
    for name, text in reference.documents().items():
        mend = "run python -m gpuyard.infra.spec.reference"
        assert (ROOT / "docs" / name).read_text() == text, mend


@pytest.mark.parametrize("file", STACK_FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_the_schema_accepts_every_stack_file_that_is_shipped(errors, file):
    assert errors(yaml.safe_load(file.read_text())) == []


def test_the_schema_accepts_the_short_forms(errors):
    team = {"members": "arn:aws:iam::111122223333:role/a", "egress": "10.0.0.0/24"}
    config = {
        "gpuyard:pools": {"a": POOL | {"instanceTypes": "g5.2xlarge", "capacity": "spot"}},
        "gpuyard:teams": {"a": team, "b": None},
        "gpuyard:existing": {"kubeconfig": {"secure": "v1:abc"}, "kubernetes": "1.34"},
    }
    assert errors({"config": config}) == []


@pytest.mark.parametrize(
    "config",
    [
        {"gpuyard:pools": {}},
        {"gpuyard:pools": {"a": POOL | {"maxGPU": 4}}},
        {"gpuyard:pools": {"a": POOL | {"timeSlices": 49}}},
        {"gpuyard:pools": {"a": POOL | {"capacity": ["cheap"]}}},
        {"gpuyard:pools": {"a": POOL}, "gpuyard:team": {}},
    ],
)
def test_the_schema_marks_mistakes(errors, config):
    assert errors({"config": config})
