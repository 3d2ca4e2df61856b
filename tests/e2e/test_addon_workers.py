"""KEDA cannot run here. Its CRDs judge our objects, and we create the Job that it would."""

import copy
import json

from tests.support.addons import install_crds, may, on_aws, within
from tests.support.yard import TEAM, claim, condition, label, until

KEDA = "system:serviceaccount:keda:keda-operator"


def deploy(yard):
    yard.deploy()
    install_crds(yard, "keda")
    ours = [r.inputs for r in within(on_aws(), "Workers") if "keda.sh" in r.type]
    yard.kubectl("admin", "apply", "--server-side", "--validate=strict", "-f", "-", objects=ours)


def job_of(scaled):
    """As generateJobs does, in KEDA's pkg/scaling/executor/scale_jobs.go."""
    meta, spec = scaled["metadata"], copy.deepcopy(scaled["spec"]["jobTargetRef"])
    mark = {"scaledjob.keda.sh/name": meta["name"]}
    spec["template"]["metadata"] = {"generateName": f"{meta['name']}-", "labels": mark}
    owner = {key: scaled[key] for key in ("apiVersion", "kind")}
    owner |= {"name": meta["name"], "uid": meta["uid"], "controller": True}
    metadata = {
        "generateName": f"{meta['name']}-",
        "namespace": meta["namespace"],
        "labels": meta["labels"] | mark,
        "ownerReferences": [owner],
    }
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def test_a_workers_job_is_queued_and_its_node_goes_after_it(yard):
    deploy(yard)
    for name in ("data", "shared"):
        yard.submit("vision", claim(name))
    for command in (
        "create role keda --verb=create --resource=jobs",
        f"create rolebinding keda --role=keda --user={KEDA}",
    ):
        yard.kubectl("admin", "-n", "team-vision", *command.split())
    found = yard.kubectl("admin", "-n", "team-vision", "get", "scaledjob", "embed", "-o", "json")
    assert not yard.get("Node")

    made = job_of(json.loads(found.stdout))
    yard.kubectl("admin", f"--as={KEDA}", "create", "-f", "-", objects=[made])
    until(lambda: yard.running("vision"))
    assert any(condition(w, "Admitted") for w in yard.get("Workload", "vision"))
    assert label(yard.get("Node"), TEAM) == ["vision"]
    until(lambda: condition(yard.get("Job", "vision")[0], "Complete"))
    until(lambda: not yard.get("Node"))


def test_a_member_cannot_point_keda_anywhere(yard):
    deploy(yard)
    assert may(yard, "vision", "create", "jobs")
    for kind in ("scaledjobs", "scaledobjects", "triggerauthentications"):
        for verb in ("create", "patch", "update"):
            assert not may(yard, "vision", verb, f"{kind}.keda.sh")
