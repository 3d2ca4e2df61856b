"""A cluster that someone else made, with fixed nodes and no NodePools."""

import pytest
import yaml

from gpuyard.client.verify.guard_cases import cases
from gpuyard.sandbox.box import Sandbox
from gpuyard.sandbox.settings import Settings
from tests.support.yard import GPU, POOL, TEAM, TYPE, Yard, job, label, pod, stays, until

NODES = {
    "server": {"kind": "big", TYPE: "g5.12xlarge"},
    "t4-a": {"kind": "t4", TYPE: "g4dn.2xlarge", "nvidia.com/device-plugin.config": "slice4"},
    "t4-b": {"kind": "t4", TYPE: "g4dn.2xlarge", "nvidia.com/device-plugin.config": "slice4"},
}
POOLS = {
    "big": {"instanceTypes": "g5.12xlarge", "maxGpus": 4, "nodeLabels": {"kind": "big"}},
    "t4": {
        "instanceTypes": "g4dn.2xlarge",
        "maxGpus": 2,
        "timeSlices": 4,
        "nodeLabels": {"kind": "t4"},
    },
}


def cluster(folder, version, **existing):
    yard = Yard(Sandbox(folder, Settings(kubernetes=version)))
    try:
        yard.deploy(
            existing={"kubeconfig": str(yard.kubeconfig), "kubernetes": version, **existing},
            pools=POOLS,
            teams={team: {"quota": {"big": 2, "t4": 4}} for team in ("vision", "speech")},
        )
        for name, labels in NODES.items():
            metadata = {"name": name, "labels": labels | {"kubernetes.io/hostname": name}}
            yard.submit("admin", {"apiVersion": "v1", "kind": "Node", "metadata": metadata})
        yield yard
    finally:
        yard.box.stop()


@pytest.fixture
def mutating(tmp_path):
    yield from cluster(tmp_path, "1.34", mutatingPolicies=True)


@pytest.fixture
def oldest(tmp_path):
    yield from cluster(tmp_path, "1.33")


def test_teams_share_a_server_within_quota_but_never_a_gpu(mutating):
    yard = mutating
    for team in ("vision", "speech"):
        nodes = yard.run(team, job("a", gpus=1), job("b", gpus=1, pool="big"))
        assert label(nodes, "kind") == ["big"]
    yard.submit("vision", job("over", gpus=1))
    stays(lambda: len(yard.get("Pod")) == 4, 2)

    hosts = [
        {node["metadata"]["name"] for node in yard.run(team, job("s", slices=1, pods=4))}
        for team in ("vision", "speech")
    ]
    assert sorted(map(sorted, hosts)) == [["t4-a"], ["t4-b"]]
    assert not yard.get("NodePool")


def test_without_mutating_policies_a_refusal_says_what_to_add(oldest):
    yard = oldest

    def advice(work, after):
        return yaml.safe_load(yard.refusal("vision", work).partition(after)[2])

    tolerations = advice(job("it", gpus=1), "use tolerations: ")
    assert [t["key"] for t in tolerations] == [POOL, GPU]
    yard.run("vision", job("whole", gpus=1, tolerations=tolerations))

    fields = {"slices": 1, "tolerations": [tolerations[0] | {"value": "t4"}, tolerations[1]]}
    term = advice(job("it", **fields), "podAntiAffinity term: ")
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    yard.submit("vision", job("slice", affinity=apart, **fields))
    until(lambda: len(yard.running()) == 2)

    (space,) = yard.get("Namespace", **{TEAM: "vision"})
    template = pod(gpus=1, tolerations=tolerations)
    for case in cases(template, space["metadata"]["annotations"], karpenter=False):
        assert case.says in yard.refusal("vision", case.refused), case.name
        assert yard.refusal("vision", case.allowed) is None
