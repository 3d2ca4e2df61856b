import pytest

from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.loading import load

POOLS = {
    "a10g": {"instanceTypes": "g5.2xlarge", "maxGpus": 2},
    "h100": {"instanceTypes": "p5.48xlarge", "maxGpus": 8},
}
WORK = {"image": "trainer", "gpus": 1}
NIGHTLY = WORK | {"cron": "@daily"}


def platform(quota=1, other=0, addons=None, **team):
    teams = {"vision": {"quota": {"a10g": quota}, **team}, "speech": {"quota": {"a10g": other}}}
    return load({"pools": POOLS, "teams": teams, "addons": addons})


def refusal(**arguments):
    with pytest.raises(SpecError) as error:
        platform(**arguments)
    [problem] = error.value.problems
    return problem


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pool": "h100"}, 'no pool "h100" is open'),
        ({"gpus": 2}, "fits no node"),
        ({"memoryGib": 64}, "fits no node"),
        ({"gpus": 0, "slice": True}, "offers slices"),
    ],
)
@pytest.mark.parametrize(("kind", "task"), [("schedules", NIGHTLY), ("workers", WORK)])
def test_work_that_could_never_run_is_refused_with_the_stack_file(kind, task, change, cause):
    problem = refusal(**{kind: {"it": task | change}})
    assert problem.startswith(f"teams.vision.{kind}.it: ")
    assert cause in problem


def test_a_quota_may_fall_as_long_as_the_schedule_can_borrow():
    assert platform(quota=0, other=1, schedules={"nightly": NIGHTLY})
    problem = refusal(quota=0, other=2, schedules={"nightly": NIGHTLY})
    assert problem.startswith("teams.vision.schedules.nightly: ")


def test_an_overbooked_pool_is_not_blamed_on_a_schedule():
    assert refusal(quota=2, other=2, schedules={"nightly": NIGHTLY}).startswith("pools.a10g")


@pytest.mark.parametrize(
    ("change", "key"),
    [({"time": "13h"}, "time"), ({"env": {"QUEUE_URL": "x"}}, "env"), ({"maxJobs": 0}, "maxJobs")],
)
def test_a_worker_that_would_misuse_its_queue_is_refused(change, key):
    assert refusal(workers={"w": WORK | change}).startswith(f"teams.vision.workers.w.{key}: ")


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/org/repo.git",
        " https://git.example.com:8443/a/b/c ",
        "git@github.com:org/repo.git",
        "ssh://git@git.example.com:2222/org/repo.git",
    ],
)
def test_a_repository_may_be_written_in_any_usual_way(address):
    assert (
        platform(gitops={"repository": address}).teams["vision"].gitops.repository
        == address.strip()
    )


@pytest.mark.parametrize(
    "address",
    ["*", "https://github.com/org/*", "!https://a.b/c", "http://a.b/c", "https://me:hunter2@a.b/c"],
)
def test_a_repository_is_no_pattern_and_holds_no_password(address):
    problem = refusal(gitops={"repository": address})
    assert problem.startswith("teams.vision.gitops.repository: ")
    assert "hunter2" not in problem


def test_a_path_stays_in_its_repository():
    assert "remove the .." in refusal(gitops={"repository": "https://a.b/c", "path": "a/../.."})


@pytest.mark.parametrize(
    ("typed", "on"), [(True, True), (" True", True), ({}, True), (False, False), ("no", False)]
)
def test_monitoring_is_a_switch_or_a_map(typed, on):
    assert bool(platform(addons={"monitoring": typed}).addons.monitoring) == on
