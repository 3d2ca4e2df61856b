"""The promises, through the same checks that `gpuyard verify` runs on any cluster."""

import os
import signal

import pytest

from gpuyard.client.cluster import Cluster
from gpuyard.client.verify import Trial, check, isolation
from tests.support.cli import Person
from tests.support.yard import until


@pytest.fixture
def trial(yard):
    yard.deploy()
    return Trial(Cluster.connect(yard.kubeconfig, "admin"), patience=120)


@pytest.mark.parametrize(
    ("name", "sees"),
    [
        ("guards", "each with an allowed twin"),
        ("quota", "12 of 13 jobs admitted for vision"),
        ("scale-from-zero", "one g4dn.2xlarge came for vision"),
        ("slice-packing", "8 slices of shared, 4 to a node, launched 2"),
    ],
)
def test_the_platform_keeps_its_promise(yard, trial, name, sees):
    result = check(trial, name)
    assert (result.verdict, sees in result.detail) == ("pass", True), result
    assert not yard.get("Job")
    assert name == "slice-packing" or not yard.get("NodeClaim")


def test_the_command_reports_each_check_and_fails_with_any(yard, trial, request):
    admin = Person(yard, "admin")
    results = admin.json("verify guards network metadata unrequested-gpus --team speech")
    assert [it["verdict"] for it in results] == ["pass", *["not applicable"] * 3]
    assert "administrator" in Person(yard, "vision")("verify", code=1).stderr

    rights = ("--clusterrole=view", "--group=gpuyard:team:speech")
    yard.kubectl("admin", "create", "clusterrolebinding", "too-much", *rights)
    request.addfinalizer(lambda: yard.kubectl("admin", "delete", "clusterrolebinding", "too-much"))
    until(lambda: yard.kubectl("speech", "get", "configmaps", "-A", check=False).returncode == 0)
    assert "reading kube-system is allowed" in admin("verify guards --team speech", code=1).stdout


def test_a_check_fails_where_the_cluster_does_not_do_what_it_publishes(trial):
    for team in trial.teams:
        team.notes["quota.gpuyard.dev/shared"] = "13"
    quota = check(trial, "quota")
    assert (quota.verdict, "with 13 slices guaranteed" in quota.detail) == ("fail", True), quota


def test_paid_nodes_take_consent(yard, trial, monkeypatch):
    monkeypatch.setattr(Trial, "simulated", False)
    assert "add --yes" in Person(yard, "admin")("verify scale-from-zero", code=1).stderr
    assert not yard.get("Job")


def test_a_member_may_submit_the_probes_and_silence_from_them_is_no_pass(trial, monkeypatch):
    monkeypatch.setattr(isolation, "METADATA", ("127.0.0.1", "0"))
    trial.simulated = False
    for name in ("metadata", "unrequested-gpus"):
        result = check(trial, name)
        assert (result.verdict, "gave no answer" in result.detail) == ("fail", True), result


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_verify_leaves_no_job(yard, trial, stop):
    with Person(yard, "admin").start("verify slice-packing", os.environ) as process:
        until(lambda: yard.get("Job"))
        process.send_signal(stop)
        process.communicate()
    assert process.returncode == 130
    assert not yard.get("Job")
