"""Work that could never run is refused when it is submitted, with the reason."""

import pytest

from gpuyard.client.verify.guard_cases import bearer
from tests.support.yard import POOL, TYPE, job, pod


def requiring(key, operator, *values):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("team", "never", "says", "just"),
    [
        ("vision", {"gpus": 5}, "g5.12xlarge: 4 nvidia.com/gpu", {"gpus": 4}),
        ("vision", {"gpus": 1, "pods": 17}, "16 nvidia.com/gpu in a10g", {"gpus": 1, "pods": 16}),
        ("speech", {"gpus": 4, "pods": 3}, "8 nvidia.com/gpu in a10g", {"gpus": 4, "pods": 2}),
        # Fifteen GPUs are within the quota, but each pod takes a node of four.
        ("vision", {"gpus": 3, "pods": 5}, "fit 4 such pods", {"gpus": 3, "pods": 4}),
        (
            "vision",
            {"slices": 1, "pods": 4, "limits": {"cpu": 4}},
            "fit 3 such pods",
            {"slices": 1, "pods": 3, "limits": {"cpu": 4}},
        ),
        ("vision", {"slices": 2}, "ask for 1", {"slices": 1}),
        ("vision", {"slices": 1, "gpus": 1}, "two kinds of GPU", {"gpus": 1}),
        ("vision", {"limits": {"cpu": 16}}, "15.6 cpu", {"limits": {"cpu": "15590m"}}),
        ("vision", {"limits": {"memory": "64Gi"}}, "fits no node", {"limits": {"memory": "55Gi"}}),
        (
            "vision",
            {"limits": {"ephemeral-storage": "1Ti"}},
            "179Gi disk",
            {"limits": {"ephemeral-storage": "100Gi"}},
        ),
        ("vision", {"gpus": 1, "pool": "a10"}, 'no pool "a10"', {"gpus": 1, "pool": "a10g"}),
        ("vision", {"gpus": 1, "pool": "shared"}, "none of this team's pools", {"pool": "cpu"}),
        ("vision", {"pool": "a10g"}, "offers cpu", {"gpus": 1, "pool": "a10g"}),
        (
            "vision",
            {"gpus": 2, "nodeSelector": {TYPE: "g5.2xlarge"}},
            "fits no node",
            {"gpus": 1, "nodeSelector": {TYPE: "g5.12xlarge"}},
        ),
        (
            "vision",
            {"gpus": 1, **requiring(POOL, "NotIn", "a10g")},
            "none of this team's pools",
            {"gpus": 1, **requiring(POOL, "In", "a10g", "h100")},
        ),
        (
            "vision",
            {"gpus": 1, **requiring("nvidia.com/gpu.product", "In", "A10G")},
            "label nvidia.com/gpu.product",
            {"gpus": 1, **requiring("topology.kubernetes.io/zone", "In", "us-west-2a")},
        ),
        (
            "vision",
            {"slices": 1, "nodeSelector": {"karpenter.sh/capacity-type": "spot"}},
            "none of this team's pools",
            {"gpus": 1, "nodeSelector": {"karpenter.sh/capacity-type": "spot"}},
        ),
    ],
)
def test_what_can_never_run_is_refused_and_what_just_can_is_not(
    shared_yard, team, never, says, just
):
    shared_yard.deploy()
    assert says in shared_yard.refusal(team, job("never", **never))
    assert shared_yard.refusal(team, job("just", **just)) is None


def test_the_jobs_of_a_set_are_counted_together(shared_yard):
    def of(count):
        jobs = bearer("JobSet", pod(gpus=4))
        (one,) = jobs["spec"]["replicatedJobs"]
        jobs["spec"]["replicatedJobs"] = [one | {"name": f"j{n}"} for n in range(count)]
        return jobs

    shared_yard.deploy()
    assert "together" in shared_yard.refusal("speech", of(3))
    assert shared_yard.refusal("speech", of(2)) is None


def test_a_malformed_job_gets_the_api_servers_own_message(shared_yard):
    shared_yard.deploy()
    assert "containers: Required value" in shared_yard.refusal("vision", job("it", containers=[]))


def test_admission_copes_with_as_many_pools_as_a_team_can_have(shared_yard):
    sizes = [f"g5.{size}xlarge" for size in ("", 2, 4, 8, 12, 16, 24, 48)]
    pools = {f"p{n}": {"instanceTypes": sizes, "maxGpus": 64} for n in range(63)}
    shared_yard.deploy(pools=pools, teams={"vision": {"quota": dict.fromkeys(pools, 0)}})
    assert shared_yard.refusal("vision", job("it", gpus=1)) is None
    assert "fits no node" in shared_yard.refusal("vision", job("it", gpus=9))
