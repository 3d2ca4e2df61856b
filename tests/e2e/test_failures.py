"""What would otherwise hold GPUs for nothing, or waste a job's retries."""

from lightkube.types import PatchType

from gpuyard.client.verify.guard_cases import bearer
from tests.support.yard import KINDS, condition, job, local_config, pod, until


def test_a_node_that_never_initialises_is_removed(yard):
    yard.deploy()
    plugin = {"name": "device-plugin", "namespace": "gpu-operator", "patch_type": PatchType.MERGE}
    config = yard.client().get(KINDS["ConfigMap"], "device-plugin", namespace="gpu-operator")
    yard.client().patch(KINDS["ConfigMap"], obj={"data": {"whole": None}}, **plugin)
    try:
        yard.submit("vision", job("it", gpus=1))
        until(lambda: [node for node in yard.get("Node") if condition(node, "Ready")])
        yard.delete("Job", "vision", "it")
        until(lambda: not yard.get("Node"))
        assert "never initialised" in (yard.box.folder / "logs/janitor.log").read_text()
    finally:
        yard.client().patch(KINDS["ConfigMap"], obj={"data": config["data"]}, **plugin)


def test_a_job_whose_image_cannot_be_pulled_fails_and_says_why(yard):
    yard.deploy()
    yard.submit("vision", job("it", gpus=1, image="no-such-image"))
    (failed,) = until(lambda: [j for j in yard.get("Job", "vision") if condition(j, "Failed")])
    assert "cannot pull no-such-image" in failed["metadata"]["annotations"]["gpuyard.dev/stopped"]
    until(lambda: yard.get("LocalQueue", "vision")[0]["status"]["admittedWorkloads"] == 0)


def test_a_lost_node_uses_up_no_retry(yard):
    yard.deploy()
    once = job("it", gpus=1)
    once["spec"]["backoffLimit"] = 0
    (node,) = yard.run("vision", once)
    # As when EC2 takes a spot instance back.
    gone = {"metadata": {"finalizers": None}}
    yard.client().patch(KINDS["Node"], node["metadata"]["name"], gone, patch_type=PatchType.MERGE)
    yard.delete("Node", None, node["metadata"]["name"])
    until(
        lambda: [p for p in yard.running() if p["spec"]["nodeName"] != node["metadata"]["name"]],
        180,
    )
    assert not yard.get("Job", "vision")[0]["status"].get("failed")


def test_max_run_time_ends_work_in_its_pool_alone(yard):
    pools = local_config()["gpuyard:pools"]
    yard.deploy(pools=pools | {"a10g": pools["a10g"] | {"maxRunTime": "8s"}})
    yard.submit("vision", job("limited", gpus=1), job("free", slices=1))
    (failed,) = until(lambda: [j for j in yard.get("Job", "vision") if condition(j, "Failed")])
    assert failed["metadata"]["name"] == "limited"
    assert condition(failed, "Failed")["reason"] == "DeadlineExceeded"

    yard.submit("speech", bearer("Deployment", pod(gpus=1)))
    (served,) = until(lambda: yard.running("speech"))
    assert served["spec"]["activeDeadlineSeconds"] == 8
    assert len(yard.running("vision")) == 1
