"""Editing the stack file while jobs run."""

import re

from tests.support.yard import TEAM, job, label, local_config, stays, until


def teams(**quotas):
    return {"teams": {team: {"quota": quota} for team, quota in quotas.items()}}


def changed(output):
    """The names of the resources that an update touched."""
    return set(
        re.findall(
            r"^ +\S+ +kubernetes:\S+ (\S+) (?:created|updated|deleted|replaced)", output, re.M
        )
    )


def test_a_second_up_changes_nothing_even_after_a_refresh(yard):
    yard.deploy()
    yard.run("vision", job("it", gpus=1))
    yard.box.engine.run("refresh", "--yes", "--skip-preview", quiet=True)
    assert "unchanged" in yard.box.up(local_config(), "--expect-no-changes", quiet=True)


def test_adding_a_team_touches_nothing_of_the_others(yard):
    yard.deploy()
    everyone = local_config()["gpuyard:teams"]
    touched = changed(yard.deploy(teams={"audio": {"quota": {"a10g": 4}}, **everyone}))
    assert {"gpuyard-audio", "gpuyard-a10g.audio", "gpuyard-a10g"} <= touched
    assert not [name for name in touched if "vision" in name or "speech" in name]
    assert label(yard.run("audio", job("it", gpus=1)), TEAM) == ["audio"]


def test_no_edit_of_quotas_or_sharing_evicts_a_job(yard):
    yard.deploy()
    yard.run("vision", job("big", gpus=4), job("small", gpus=1), job("slice", slices=1))
    yard.run("speech", job("borrowed", gpus=1), job("slice", slices=1), job("cpu"))

    def pods():
        return {p["metadata"]["uid"] for p in yard.running()}

    before = pods()
    for edit in [
        teams(vision={"a10g": 2, "shared": 8}, speech={"a10g": 0, "shared": 4}),
        teams(vision={"a10g": 0, "shared": 0}, speech={"a10g": 16, "shared": 4, "cpu": 0}),
        teams(vision={"shared": 4}, speech={"a10g": 16}),
        {"sharing": {"nodes": True, "idleQuota": True}},
        {},
    ]:
        yard.deploy(**edit)
        stays(lambda: pods() == before, 3)


def test_a_job_that_waited_while_sharing_changed_runs_under_the_new_rule(yard):
    yard.deploy(sharing={"nodes": True})
    yard.run("speech", job("first", gpus=4, pods=2))
    yard.submit("speech", job("waiting", gpus=1))
    yard.deploy()
    yard.delete("Job", "speech", "first")
    (running,) = until(lambda: label(yard.running(), "job-name") == ["waiting"] and yard.running())
    assert running["spec"]["nodeSelector"][TEAM] == "speech"
