"""What members can and cannot do, with their own credentials."""

import pytest
from lightkube import ApiError
from lightkube.types import PatchType

from gpuyard.client.verify.guard_cases import KINDS as BEARERS
from gpuyard.client.verify.guard_cases import bearer, cases
from tests.support.yard import KINDS, TEAM, claim, job, label, pod, until


def wrong_answers(yard, kind):
    (space,) = yard.get("Namespace", **{TEAM: "vision"})
    wrong = {}
    for case in cases(pod(gpus=1), space["metadata"]["annotations"], karpenter=True, kind=kind):
        if case.says not in (said := yard.refusal("vision", case.refused) or "allowed"):
            wrong[case.name] = said
        if said := yard.refusal("vision", case.allowed):
            wrong[f"the twin of {case.name}"] = said
    return wrong


@pytest.mark.parametrize("kind", BEARERS)
def test_each_escape_is_refused_at_submission_and_its_twin_allowed(yard, kind):
    yard.deploy()
    assert wrong_answers(yard, kind) == {}


@pytest.mark.parametrize(
    ("request_", "allowed"),
    [
        ("create jobs", True),
        ("get pods --subresource=log", True),
        ("create pods --subresource=exec", True),
        ("create pods --subresource=portforward", True),
        ("create secrets", True),
        ("create persistentvolumeclaims", True),
        ("list workloads", True),
        ("get configmaps/pools -n gpuyard-system", True),
        ("list configmaps -n gpuyard-system", False),
        ("list pods -n team-speech", False),
        ("get secrets -n team-speech", False),
        ("create jobs -n team-speech", False),
        ("create pods", False),
        ("patch pods", False),
        ("patch pods --subresource=ephemeralcontainers", False),
        ("create daemonsets", False),
        ("create replicasets", False),
        ("patch workloads", False),
        ("patch localqueues", False),
        ("patch networkpolicies", False),
        ("patch limitranges", False),
        ("patch namespaces/team-vision", False),
        ("create rolebindings", False),
        ("create serviceaccounts --subresource=token", False),
        ("impersonate serviceaccounts", False),
        ("create endpointslices", False),
        ("create ingresses", False),
        ("create persistentvolumes", False),
        ("list nodes", False),
    ],
)
def test_a_member_has_what_research_needs_and_nothing_that_escalates(
    shared_yard, request_, allowed
):
    shared_yard.deploy()
    answer = shared_yard.kubectl("vision", "auth", "can-i", *request_.split(), check=False)
    assert answer.stdout.split()[0] == ("yes" if allowed else "no")


def patch(yard, name, body):
    yard.client("speech").patch(KINDS["Job"], name, body, patch_type=PatchType.MERGE)


def test_a_job_cannot_be_edited_past_the_queue(yard):
    yard.deploy()
    yard.run("speech", job("running", gpus=4, pods=2))
    yard.submit("speech", job("waiting", gpus=1))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "running", "uid": "1"}
    for name, body in [
        ("waiting", {"spec": {"suspend": False}}),
        ("waiting", {"metadata": {"ownerReferences": [owner]}}),
        ("waiting", {"spec": {"template": {"spec": {"nodeSelector": {TEAM: "vision"}}}}}),
        ("running", {"spec": {"parallelism": 3}}),
        ("running", {"spec": {"suspend": True}}),
    ]:
        with pytest.raises(ApiError, match="gpuyard-guards"):
            patch(yard, name, body)
    patch(yard, "running", {"metadata": {"labels": {"note": "mine"}}})

    orphaning = yard.kubectl("speech", "delete", "job/running", "--cascade=orphan", check=False)
    assert "outside the quota" in orphaning.stderr
    yard.kubectl("speech", "delete", "job/running")
    until(lambda: label(yard.running(), "job-name") == ["waiting"])


def test_applying_the_same_job_again_is_harmless(yard):
    yard.deploy()
    again = ("vision", "apply", "--filename=-")
    yard.kubectl(*again, objects=[job("it", gpus=1)])
    (before,) = until(yard.running)
    yard.kubectl(*again, objects=[job("it", gpus=1)])
    assert [p["metadata"]["uid"] for p in yard.running()] == [before["metadata"]["uid"]]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "JobSet"])
def test_every_kind_of_work_is_queued_and_gets_its_teams_node(yard, kind):
    yard.deploy()
    yard.submit("vision", bearer(kind, pod(gpus=1)))
    until(yard.running)
    assert label(yard.get("Node"), TEAM) == ["vision"]
    assert yard.get("LocalQueue", "vision")[0]["status"]["admittedWorkloads"] == 1


def test_the_guards_bind_pods_that_an_admin_or_a_controller_makes(yard):
    yard.deploy()
    bare = {"apiVersion": "v1", "kind": "Pod", **pod(gpus=1)}
    bare["metadata"] |= {"name": "bare", "namespace": "team-vision"}
    assert yard.submit("admin", bare, dry_run=True)["spec"]["nodeSelector"] == {TEAM: "vision"}
    bare["spec"]["nodeSelector"] = {TEAM: "speech"}
    assert "own team's nodes" in yard.refusal("admin", bare)

    theirs = [job("theirs", gpus=1, nodeSelector={TEAM: "speech"})]
    operator = ("--as=system:some-operator", "--as-group=system:masters", "-n", "team-vision")
    made = yard.kubectl("admin", *operator, "create", "-f", "-", objects=theirs, check=False)
    assert "own team's nodes" in made.stderr

    yard.run("vision", job("it", gpus=1))
    name = yard.running()[0]["metadata"]["name"]
    debug = ("admin", "debug", "-n", "team-vision", name, "--image=busybox", "--profile=baseline")
    assert "NVIDIA" in yard.kubectl(*debug, "--env=NVIDIA_VISIBLE_DEVICES=all", check=False).stderr
    yard.kubectl(*debug)


def test_a_plain_job_gets_shared_memory_and_keeps_its_own(yard):
    yard.deploy()
    spec = yard.submit("vision", job("it", gpus=1), dry_run=True)["spec"]["template"]["spec"]
    (mount,), (volume,) = spec["containers"][0]["volumeMounts"], spec["volumes"]
    assert mount == {"name": volume["name"], "mountPath": "/dev/shm"}
    assert volume["emptyDir"] == {"medium": "Memory"}

    own = job("own", gpus=1, volumes=[{"name": "mine", "emptyDir": {"sizeLimit": "1Gi"}}])
    container = own["spec"]["template"]["spec"]["containers"][0]
    container["volumeMounts"] = [{"name": "mine", "mountPath": "/dev/shm"}]
    spec = yard.submit("vision", own, dry_run=True)["spec"]["template"]["spec"]
    assert [volume["name"] for volume in spec["volumes"]] == ["mine"]


def test_a_member_can_delete_its_own_claims_but_not_the_teams_storage(yard):
    yard.deploy()
    yard.submit("vision", claim("shared"))
    yard.submit("admin", claim("data", volumeName="bucket", storageClassName=""))
    yard.kubectl("vision", "wait", "--for=jsonpath={.status.phase}=Bound", "pvc/shared")

    yard.kubectl("vision", "delete", "pvc/shared")
    assert "team's storage" in yard.kubectl("vision", "delete", "pvc/data", check=False).stderr
