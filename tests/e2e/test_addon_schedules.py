import pytest

from gpuyard.infra.model import SpecError
from tests.support.yard import GPU, TEAM, job, label, local_config, stays, until

NIGHTLY = {"cron": "30 2 * * mon-fri", "timeZone": "asia/tokyo", "image": "trainer", "gpus": 1}
POOLS = {
    "a10g": {"instanceTypes": ["g5.2xlarge"], "maxGpus": 1, "idleTime": "5s"},
    "l4": {"instanceTypes": ["g6.2xlarge"], "maxGpus": 1, "idleTime": "5s"},
}


def config(quota, **schedules):
    return local_config(pools=POOLS, teams={"vision": {"quota": quota, "schedules": schedules}})


def test_a_run_waits_its_turn_and_gets_the_teams_node(yard):
    yard.deploy(config({"a10g": 1}))
    yard.run("vision", job("holder", gpus=1))
    yard.deploy(config({"a10g": 1}, often=NIGHTLY | {"cron": "* * * * *", "time": "2h"}))

    [run] = until(
        lambda: [j for j in yard.get("Job", "vision") if j["metadata"]["name"] != "holder"]
    )
    assert run["spec"]["activeDeadlineSeconds"] == 7200
    stays(lambda: len(yard.running("vision")) == 1, seconds=3)

    yard.delete("Job", "vision", "holder")
    ours = {"job-name": run["metadata"]["name"]}
    [pod] = until(lambda: [p for p in yard.get("Pod", "vision", **ours) if "nodeName" in p["spec"]])
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {GPU: "1"}
    assert label(yard.get("Node"), TEAM) == ["vision"]
    yard.deploy(config({"a10g": 1}))


def test_a_schedule_follows_its_teams_quota(yard):
    yard.deploy(config({"a10g": 1}))
    # With a preview, which the API server judges by the quota that the team had before.
    both = config({"a10g": 1, "l4": 1}, nightly=NIGHTLY, pinned=NIGHTLY | {"pool": "l4"})
    yard.config = None
    yard.box.up(both, quiet=True)
    yard.box.up(both, "--expect-no-changes", quiet=True)

    with pytest.raises(SpecError, match=r'teams\.vision\.schedules\.pinned: no pool "l4"'):
        yard.deploy(config({"a10g": 1}, nightly=NIGHTLY, pinned=NIGHTLY | {"pool": "l4"}))

    # Admission has added to the CronJob that stays, and an edit must not conflict with that.
    yard.box.up(config({"a10g": 1}, nightly=NIGHTLY | {"image": "trainer:2"}), quiet=True)
    yard.kubectl("vision", "create", "job", "now", "--from=cronjob/nightly")
    [pod] = until(lambda: yard.running("vision"))
    assert pod["spec"]["nodeSelector"]["gpuyard.dev/pool"] == "a10g"
    assert pod["spec"]["containers"][0]["image"] == "trainer:2"
    yard.deploy(config({"a10g": 1}))
