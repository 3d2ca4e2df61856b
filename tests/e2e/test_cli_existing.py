import pytest

from gpuyard.sandbox.box import Sandbox
from tests.support.cli import Person, lasting
from tests.support.yard import TYPE, Yard


@pytest.fixture
def unmutated(tmp_path):
    yard = Yard(Sandbox(tmp_path))
    yield yard
    yard.box.stop()


def test_run_and_verify_work_on_a_cluster_without_mutating_policies(unmutated):
    yard = unmutated
    pool = {"instanceTypes": ["g4dn.2xlarge"], "maxGpus": 1}
    yard.deploy(
        existing={"kubeconfig": str(yard.kubeconfig), "kubernetes": "1.34"},
        pools={
            "whole": pool | {"nodeLabels": {"kind": "whole"}},
            "sliced": pool | {"nodeLabels": {"kind": "sliced"}, "timeSlices": 4},
        },
        teams={"vision": {"quota": {"whole": 1, "sliced": 4}}},
    )
    for kind, plugin in {"whole": "whole", "sliced": "slice4"}.items():
        labels = {"kind": kind, TYPE: "g4dn.2xlarge", "nvidia.com/device-plugin.config": plugin}
        metadata = {"name": kind, "labels": labels | {"kubernetes.io/hostname": kind}}
        yard.submit("admin", {"apiVersion": "v1", "kind": "Node", "metadata": metadata})

    for size in ("--gpus 1", "--slice", "--pool sliced"):
        Person(yard, "vision")(f"run --image trainer --time 60s {size} {lasting('1s')}")
    results = Person(yard, "admin").json("verify --timeout 60s")
    assert [it["check"] for it in results if it["verdict"] == "pass"] == ["guards", "quota"]
