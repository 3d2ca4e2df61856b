"""The three promises, on nodes, while another team floods the pool."""

from collections import Counter

import pytest

from gpuyard.client.verify.guard_cases import cases
from tests.support.yard import GPU, SLICE, TEAM, job, label, pod, stays, until

POOLS = {
    "single": {"instanceTypes": "g5.2xlarge", "maxGpus": 4, "idleTime": "1s"},
    "multi": {"instanceTypes": "g5.12xlarge", "maxGpus": 8, "idleTime": "1s"},
    "mixed": {"instanceTypes": ["g6.2xlarge", "g6.12xlarge"], "maxGpus": 9, "idleTime": "1s"},
    "sliced": {"instanceTypes": "g4dn.2xlarge", "maxGpus": 2, "timeSlices": 4, "idleTime": "1s"},
}
GUARANTEES = {"single": 2, "multi": 3, "mixed": 4, "sliced": 3}
TEAMS = {
    "owner": {"quota": GUARANTEES},
    "flood": {"quota": dict.fromkeys(POOLS, 0)},
    "third": {"quota": {"single": 0, "mixed": 0}, "borrowLimit": {"mixed": 1}},
}
LOW = {"kueue.x-k8s.io/priority-class": "low"}


def jobs(pool, count, prefix="j", **fields):
    unit = {"slices" if pool == "sliced" else "gpus": 1}
    return [job(f"{prefix}{n}", pool=pool, **unit, **fields) for n in range(count)]


def uids(pods):
    return {p["metadata"]["uid"] for p in pods}


def launched(yard):
    capacities = [node["status"]["capacity"] for node in yard.get("Node")]
    return sum(int(has.get(GPU, has.get(SLICE, 0))) for has in capacities)


@pytest.mark.parametrize(
    ("pool", "spare", "maximum"),
    [("single", 2, 4), ("multi", 4, 8), ("mixed", 5, 9), ("sliced", 4, 8)],
)
def test_owner_gets_its_guarantee_from_a_flooded_pool(yard, pool, spare, maximum):
    yard.deploy(pools=POOLS, teams=TEAMS)
    yard.submit("flood", *jobs(pool, 12))
    until(lambda: len(yard.running("flood")) == spare)
    borrowed = uids(yard.running("flood"))

    yard.run("owner", *jobs(pool, GUARANTEES[pool]))
    yard.submit("owner", *jobs(pool, 4, "more"))
    stays(lambda: launched(yard) <= maximum and uids(yard.get("Pod", "flood")) == borrowed, 4)
    assert len(yard.get("Pod", "owner")) == GUARANTEES[pool]
    hosts = {
        node["metadata"]["name"]: node["metadata"]["labels"][TEAM] for node in yard.get("Node")
    }
    for running in yard.running():
        assert running["metadata"]["namespace"] == f"team-{hosts[running['spec']['nodeName']]}"


def test_the_spare_goes_to_the_team_that_has_least_of_it(yard):
    yard.deploy(pools=POOLS, teams=TEAMS)
    yard.submit("flood", *jobs("single", 6))
    until(lambda: len(yard.running("flood")) == 2)
    yard.submit("third", *jobs("single", 2))
    stays(lambda: not yard.get("Pod", "third"), 2)

    yard.delete("Job", "flood", label(yard.running("flood"), "job-name")[0])
    until(lambda: yard.running("third"))
    assert Counter(p["metadata"]["namespace"] for p in yard.get("Pod")) == {
        "team-flood": 1,
        "team-third": 1,
    }


def test_a_team_borrows_no_more_than_its_limit(yard):
    yard.deploy(pools=POOLS, teams=TEAMS)
    yard.submit("third", *jobs("mixed", 3))
    until(yard.running)
    stays(lambda: len(yard.get("Pod")) == 1, 2)
    assert 'no pool "multi" is open' in yard.refusal("third", jobs("multi", 1, "closed")[0])


def test_only_a_low_priority_job_gives_way_and_only_within_its_team(yard):
    yard.deploy(pools=POOLS, teams=TEAMS)
    yard.run("flood", *jobs("single", 2, "lent", labels=LOW))
    yard.run("owner", *jobs("single", 1, "low", labels=LOW), *jobs("single", 1, "normal"))
    yard.submit("third", *jobs("single", 1))

    yard.run("owner", *jobs("single", 1, "urgent"))
    yard.submit("owner", *jobs("single", 1, "later"))
    stays(lambda: label(yard.running(), "job-name") == ["lent0", "lent1", "normal0", "urgent0"], 3)
    (low,) = [j for j in yard.get("Job", "owner") if j["metadata"]["name"] == "low0"]
    assert not low["status"].get("failed")


SHARED = {"pools": POOLS, "teams": TEAMS, "sharing": {"nodes": True, "idleQuota": True}}


def test_teams_that_share_nodes_share_one_and_meet_every_other_guard(yard):
    yard.deploy(**SHARED)
    yard.run("owner", *jobs("multi", 1))
    yard.run("flood", *jobs("multi", 1))
    assert len(yard.get("Node")) == 1

    (space,) = yard.get("Namespace", **{TEAM: "flood"})
    for case in cases(pod(gpus=1), space["metadata"]["annotations"], karpenter=True):
        assert case.says in yard.refusal("flood", case.refused)


@pytest.mark.parametrize(("pool", "maximum"), [("single", 4), ("multi", 8), ("sliced", 8)])
def test_lent_gpus_come_back_to_their_owner(yard, pool, maximum):
    yard.deploy(**SHARED)
    yard.run("flood", *jobs(pool, maximum))
    yard.run("owner", *jobs(pool, 2))
    assert len(yard.running("flood")) == maximum - 2
    assert launched(yard) == maximum


def test_a_lent_single_gpu_node_comes_back_without_sharing_nodes(yard):
    teams = {"owner": {"quota": {"single": 2}}, "flood": {"quota": {"single": 0}}}
    yard.deploy(pools={"single": POOLS["single"]}, teams=teams, sharing={"idleQuota": True})
    yard.run("flood", *jobs("single", 4))
    assert label(yard.run("owner", *jobs("single", 1)), TEAM) == ["owner"]
    assert len(yard.running("flood")) == 3
