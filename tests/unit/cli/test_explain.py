"""The states that the sandbox cannot be brought into. The end-to-end tests have the others."""

import pytest

from gpuyard.client import explain, follow

OTHER_POOL = (
    "incompatible requirements, key gpuyard.dev/pool, gpuyard.dev/pool In [a10g] not in "
    "gpuyard.dev/pool In [shared]"
)


def full(name):
    return f"all available instance types exceed limits for nodepool (NodePool={name})"


@pytest.mark.parametrize(
    ("clauses", "reason"),
    [
        # A NodePool whose every type is sold out is not listed at all.
        ([OTHER_POOL, full("shared"), full("a10g.speech")], "no-capacity"),
        (["nodepool requirements filtered out all available instance types"], "no-capacity"),
        (
            [full("a10g"), "no instance type has the required offering, requirements="],
            "no-capacity",
        ),
        ([full("a10g"), full("a10g.vision"), OTHER_POOL], "pool-full"),
        ([full("a10g"), "no instance type has enough resources, requirements="], "pool-full"),
        (["unbound pvc must define a storage class"], "other"),
    ],
)
def test_only_the_pods_own_pool_explains_why_it_has_no_node(clauses, reason):
    spec = {"nodeSelector": {"gpuyard.dev/pool": "a10g"}}
    pod = {"metadata": {"namespace": "team-vision"}, "spec": spec, "status": {}}
    message = "Failed to schedule pod, " + "; ".join(clauses)
    assert explain.of_pod(pod, {"reason": "FailedScheduling", "message": message}).reason == reason


def workload(name, created, priority=0, **evicted):
    conditions = [{"type": "Evicted", "status": "True", **evicted}] if evicted else []
    return {
        "metadata": {"uid": name, "creationTimestamp": created},
        "spec": {"priority": priority},
        "status": {"conditions": conditions},
    }


def test_a_job_that_timed_out_goes_to_the_back_and_a_preempted_one_keeps_its_place():
    waiting = [
        workload("low", "1", priority=-100),
        workload("timed out", "2", reason="PodsReadyTimeout", lastTransitionTime="8"),
        workload("new", "4"),
        workload("preempted", "3", reason="Preempted", lastTransitionTime="9"),
    ]
    order = [it["metadata"]["uid"] for it in explain.in_line(waiting)]
    assert order == ["preempted", "new", "timed out", "low"]
    assert explain.of_workload(waiting[1], [], {}, "").reason == "timed-out"


def test_the_exit_status_is_that_of_the_pod_that_failed_the_job():
    def pod(code, reason="Error", **metadata):
        state = {"terminated": {"exitCode": code, "reason": reason}}
        return {"metadata": metadata, "status": {"containerStatuses": [{"state": state}]}}

    job = {"metadata": {}, "status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    assert follow.outcome(job, [pod(7), pod(143, deletionTimestamp="now")]).code == 7
    assert "--memory" in follow.outcome(job, [pod(137, "OOMKilled")]).why
    assert follow.outcome(job, []).code == 1
