import json

import pytest
from pulumi.runtime.rpc import UNKNOWN

from gpuyard.infra.model import SpecError
from gpuyard.policy import reference
from gpuyard.policy.launch import config_file, pack_directory
from gpuyard.policy.resources import Resource
from gpuyard.policy.verdict import judge
from tests.support.stacks import ROOT


def volume(name, encrypted=False):
    return Resource("aws:ebs/volume:Volume", name, f"urn:{name}", {"encrypted": encrypted})


@pytest.fixture
def verdict(tmp_path):
    def run(config, *resources):
        (path := tmp_path / "config.json").write_text(
            config if isinstance(config, str) else json.dumps(config)
        )
        return [(it.rule, it.level, it.urn) for it in judge(resources, path)]

    return run


@pytest.mark.parametrize(
    ("config", "levels"),
    [
        ("", ["mandatory"]),
        ({"all": "advisory"}, ["advisory"]),
        ({"all": "advisory", "disks-encrypted": {"enforcementLevel": "mandatory"}}, ["mandatory"]),
        ({"disks-encrypted": "disabled"}, []),
    ],
)
def test_a_rules_own_level_wins_over_all(verdict, config, levels):
    assert [level for _, level, _ in verdict(config, volume("a"))] == levels


def test_an_exemption_covers_only_the_resources_that_it_names(verdict):
    config = {"disks-encrypted": {"exempt": ["legacy-*"]}}
    assert [urn for *_, urn in verdict(config, volume("legacy-1"), volume("new"))] == ["urn:new"]


def test_unknown_values_warn_unless_they_are_made_to_fail(verdict):
    later = volume("a", UNKNOWN)
    assert verdict({}, later) == [("rules-decided", "advisory", "")]
    assert verdict({"rules-decided": "mandatory"}, later) == [("rules-decided", "mandatory", "")]


def test_a_price_can_be_given_for_a_type_that_the_catalogue_lacks(verdict):
    inputs = {"instanceTypes": ["x9.large"], "scalingConfig": {"minSize": 0, "maxSize": 5}}
    group = Resource("aws:eks/nodeGroup:NodeGroup", "group", "urn:group", inputs)
    rule = {"enforcementLevel": "mandatory", "dollars": 10}
    for price, faults in ((2, 0), (2.01, 1)):
        config = {"all": "disabled", "hourly-cost-ceiling": rule | {"prices": {"x9.large": price}}}
        assert len(verdict(config, group)) == faults


def test_stricter_options_refuse_what_the_defaults_allow(verdict):
    access = {"publicAccessCidrs": ["203.0.113.0/24"], "encryptionConfigKeyArn": "key"}
    cluster = Resource("eks:index:Cluster", "a", "urn:a", access | {"skipDefaultNodeGroup": True})
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    space = Resource("kubernetes:core/v1:Namespace", "b", "urn:b", {"metadata": {"labels": labels}})
    queue = Resource(
        "kubernetes:kueue.x-k8s.io/v1beta1:LocalQueue",
        "c",
        "urn:c",
        {"metadata": {"namespace": "b"}},
    )
    strict = {
        "eks-endpoint-restricted": {"private": True},
        "tenant-pod-security": {"standard": "restricted"},
    }
    found = [{rule for rule, *_ in verdict(it, cluster, space, queue)} for it in ({}, strict)]
    assert found[1] - found[0] == set(strict)


@pytest.mark.parametrize(
    ("config", "says"),
    [
        ({"ami-pined": "disabled"}, 'no such rule; did you mean "ami-pinned"'),
        ({"hourly-cost-ceiling": {"dollar": 5}}, 'no such option; did you mean "dollars"'),
        ({"hourly-cost-ceiling": {"dollars": "5"}}, "give a number, unquoted"),
        ({"hourly-cost-ceiling": {"dollars": -1}}, "not negative"),
        ({"required-tags": {"tags": "owner"}}, "give a list of strings"),
        ({"all": "strict"}, "give one of mandatory, advisory, disabled"),
        ("[]", "not a map of rules"),
        ("{", "not valid JSON"),
    ],
)
def test_a_bad_configuration_is_refused_with_the_mend(verdict, config, says):
    with pytest.raises(SpecError, match=says):
        verdict(config)


def test_a_stack_finds_its_configuration_by_its_last_name():
    assert config_file(ROOT, "acme/gpuyard/prod") == ROOT / "policy/config/prod.json"
    assert config_file(ROOT, "local") is None


def test_writing_the_pack_never_overwrites_a_program(tmp_path):
    assert pack_directory(tmp_path) == pack_directory(tmp_path)
    (tmp_path / "__main__.py").write_text("mine")
    with pytest.raises(FileExistsError):
        pack_directory(tmp_path)
    assert (tmp_path / "__main__.py").read_text() == "mine"


def test_the_rule_reference_is_current():
    page = (ROOT / "docs/policy.md").read_text()
    assert page == reference.updated(page), "run python -m gpuyard.policy.reference docs/policy.md"
