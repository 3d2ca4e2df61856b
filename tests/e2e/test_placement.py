"""Which node a job gets."""

import pytest
import yaml

from tests.support.yard import POOL, ROOT, SLICE, TEAM, TYPE, condition, job, label, stays, until

POOLS = {
    "cpu": {"instanceTypes": ["m7i.2xlarge", "m7i.4xlarge"], "maxCpus": 256},
    "arm": {"instanceTypes": "m7g.2xlarge", "maxCpus": 64},
    "t4": {"instanceTypes": "g4dn.xlarge", "maxGpus": 1},
    "big": {"instanceTypes": "g5.12xlarge", "maxGpus": 8},
    "l4": {"instanceTypes": ["g6.2xlarge", "g6.48xlarge"], "maxGpus": 16},
    "mps": {"instanceTypes": "g5.2xlarge", "maxGpus": 2, "mps": 3},
    "mig": {"instanceTypes": "p5.4xlarge", "maxGpus": 2, "mig": "1g.10gb"},
}
TEAMS = {
    "vision": {"quota": {"t4": 0, "big": 4, "l4": 0, "mps": 3, "mig": 7}},
    "speech": {"quota": {"big": 4, "cpu": 4}},
}


def test_a_plain_job_gets_a_node_of_its_team_which_then_goes(yard):
    yard.deploy()
    assert not yard.get("Node")
    yard.submit("vision", yaml.safe_load((ROOT / "examples/job.yaml").read_text()))
    until(lambda: yard.running("vision"))
    assert label(yard.get("Node"), TEAM) == ["vision"]
    until(lambda: condition(yard.get("Job", "vision")[0], "Complete"))
    until(lambda: not yard.get("Node"))


def test_two_one_gpu_jobs_get_two_small_nodes(yard):
    yard.deploy()
    yard.run("vision", job("a", gpus=1), job("b", gpus=1))
    assert label(yard.get("Node"), TYPE) == ["g5.2xlarge"] * 2


def test_each_kind_of_job_launches_only_its_own_kind_of_node(yard):
    yard.deploy()
    tolerant = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    yard.run("vision", job("cpu", tolerations=tolerant))
    assert label(yard.get("Node"), POOL) == ["cpu"]
    yard.run("vision", job("whole", gpus=1))
    assert label(yard.get("Node"), POOL) == ["a10g", "cpu"]


def test_slices_need_the_overlay(yard):
    yard.deploy()
    (overlay,) = yard.get("NodeOverlay")
    yard.delete("NodeOverlay", None, overlay["metadata"]["name"])
    try:
        stays(lambda: not yard.get("NodeOverlay"), 2)
        yard.submit("vision", *(job(f"slice-{n}", slices=1) for n in range(8)))
        until(lambda: len(yard.get("Pod", "vision")) == 8)
        stays(lambda: not yard.get("NodeClaim"))
    finally:
        del overlay["metadata"]["resourceVersion"]
        yard.submit("admin", overlay)
    until(lambda: len(yard.running()) == 8)
    assert label(yard.get("Node"), POOL) == ["shared"] * 2


@pytest.mark.parametrize(
    ("asks", "gets"),
    [
        ({"gpus": 1}, "g4dn.xlarge"),
        ({"gpus": 1, "limits": {"memory": "20Gi"}}, "g6.2xlarge"),
        ({"gpus": 2}, "g5.12xlarge"),
        ({"gpus": 8}, "g6.48xlarge"),
        ({"gpus": 1, "pool": "l4"}, "g6.2xlarge"),
        ({"limits": {"cpu": 2}}, "m7i.2xlarge"),
        ({"limits": {"cpu": 12}}, "m7i.4xlarge"),
        ({"nodeSelector": {"kubernetes.io/arch": "arm64"}}, "m7g.2xlarge"),
    ],
)
def test_a_job_goes_to_the_cheapest_pool_that_can_hold_it(yard, asks, gets):
    yard.deploy(pools=POOLS, teams=TEAMS)
    assert label(yard.run("vision", job("it", **asks)), TYPE) == [gets]


def test_a_job_takes_the_teams_next_pool_when_the_cheapest_is_full(yard):
    yard.deploy(pools=POOLS, teams=TEAMS)
    assert label(yard.run("vision", job("a", gpus=1), job("b", gpus=1)), POOL) == ["l4", "t4"]


def test_a_small_job_keeps_off_a_running_node_of_a_dearer_pool(yard):
    yard.deploy(pools=POOLS, teams=TEAMS)
    yard.run("vision", job("half-a-node", gpus=2))
    assert label(yard.run("vision", job("small", gpus=1)), TYPE) == ["g4dn.xlarge"]


def test_one_gpu_jobs_share_a_node_where_the_pool_has_only_large_ones(yard):
    yard.deploy(pools=POOLS, teams=TEAMS)
    yard.run("speech", job("a", gpus=1), job("b", gpus=1))
    assert label(yard.get("Node"), TYPE) == ["g5.12xlarge"]


def test_a_cap_on_a_cpu_pool_holds_and_leaves_gpu_jobs_alone(yard):
    yard.deploy(pools=POOLS, teams=TEAMS)
    yard.submit("speech", *(job(f"cpu-{n}", limits={"cpu": 2}) for n in range(3)))
    until(lambda: len(yard.running()) == 2)
    yard.run("speech", job("gpu", gpus=1, limits={"cpu": 10}))
    assert len(yard.get("Pod", "speech")) == 3


@pytest.mark.parametrize(
    ("pool", "resource", "per_gpu"), [("mps", SLICE, 3), ("mig", "nvidia.com/mig-1g.10gb", 7)]
)
def test_partitioned_pools_scale_from_zero_and_are_counted(yard, pool, resource, per_gpu):
    yard.deploy(pools=POOLS, teams=TEAMS)
    yard.submit("vision", *(job(f"j{n}", limits={resource: 1}) for n in range(2 * per_gpu + 1)))
    until(lambda: len(yard.running()) == 2 * per_gpu)
    stays(lambda: len(yard.get("Pod", "vision")) == 2 * per_gpu, 3)
    assert label(yard.get("Node"), POOL) == [pool] * 2
