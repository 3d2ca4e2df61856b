"""The example manifests, applied by a member."""

import yaml
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.core_v1 import Pod

from tests.support.addons import EXAMPLES, example
from tests.support.yard import SLICE, TEAM, TYPE, claim, condition, job, label, stays, until

RUN_FOR = "sandbox.gpuyard.dev/run-for"


def apply(yard, team, objects):
    yard.kubectl(team, "apply", "--validate=strict", "-f", "-", objects=objects)


def test_four_notebooks_share_a_gpu_and_give_it_back(yard):
    yard.deploy()
    for person in ("ana", "bo", "cy", "di"):
        text = (EXAMPLES / "notebook.yaml").read_text().replace("my-lab", person)
        home, server = yaml.safe_load_all(text)
        server["spec"]["template"]["metadata"] = {"annotations": {RUN_FOR: "1h"}}
        apply(yard, "vision", [home, server])

    until(lambda: len(yard.running("vision")) == 4)
    assert label(yard.get("Node"), TYPE) == ["g4dn.2xlarge"]
    assert all(server["spec"]["activeDeadlineSeconds"] for server in yard.get("Job", "vision"))

    # Jupyter exits with 0 when it has been idle, and nothing may start it again.
    yard.kubectl(
        "admin", "-n", "team-vision", "annotate", "pod", "--all", "--overwrite", f"{RUN_FOR}=1s"
    )
    until(lambda: not yard.get("Node"))
    claims = {kept["metadata"]["name"] for kept in yard.get("PersistentVolumeClaim", "vision")}
    assert claims >= {"ana-home", "bo-home", "cy-home", "di-home"}


def test_a_notebook_of_kubeflows_shape_is_admitted(yard):
    """Its controller makes a StatefulSet of one, owned by a Notebook."""
    yard.deploy()
    controller = "system:serviceaccount:kubeflow:notebook-controller-service-account"
    for command in (
        "create role kubeflow --verb=create --resource=statefulsets",
        f"create rolebinding kubeflow --role=kubeflow --user={controller}",
    ):
        yard.kubectl("admin", "-n", "team-vision", *command.split())
    container = {
        "name": "lab",
        "image": "jupyter",
        "workingDir": "/home/jovyan",
        "env": [{"name": "NB_PREFIX", "value": "/notebook/team-vision/lab"}],
        "ports": [{"name": "notebook-port", "containerPort": 8888}],
        "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {SLICE: 1}},
        "volumeMounts": [{"name": "dshm", "mountPath": "/dev/shm"}],
    }
    template = {
        "metadata": {"labels": {"statefulset": "lab", "notebook-name": "lab"}},
        "spec": {
            "containers": [container],
            "securityContext": {"fsGroup": 100},
            "volumes": [{"name": "dshm", "emptyDir": {"medium": "Memory"}}],
        },
    }
    owner = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Notebook", "name": "lab", "uid": "1"}
    notebook = {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {
            "name": "lab",
            "namespace": "team-vision",
            "ownerReferences": [owner | {"controller": True}],
        },
        "spec": {"selector": {"matchLabels": {"statefulset": "lab"}}, "template": template},
    }
    yard.kubectl("admin", f"--as={controller}", "create", "-f", "-", objects=[notebook])
    until(lambda: yard.running("vision"))
    assert any(condition(w, "Admitted") for w in yard.get("Workload", "vision"))
    assert label(yard.get("Node"), TEAM) == ["vision"]


def test_an_autoscaled_service_stays_within_quota(yard):
    yard.deploy(teams={"vision": {"quota": {"shared": 2}, "borrowLimit": 0}})
    apply(yard, "vision", example("service.yaml"))
    until(lambda: yard.running("vision"))

    # There is no load here to measure, so a higher minimum makes the autoscaler add replicas.
    yard.kubectl("vision", "patch", "hpa", "norm", "-p", '{"spec": {"minReplicas": 4}}')
    until(lambda: len(yard.get("Pod", "vision")) == 4 and len(yard.running("vision")) == 2)
    stays(lambda: len(yard.running("vision")) == 2 and len(yard.get("Node")) == 1, seconds=4)


def test_training_starts_all_together_and_an_interruption_is_no_retry(yard):
    yard.deploy(teams={"vision": {"quota": {"a10g": 2}, "borrowLimit": 0}})
    yard.submit("vision", claim("shared"))
    yard.run("vision", job("holder", gpus=1))

    built = yard.kubectl("vision", "kustomize", str(EXAMPLES / "torchrun")).stdout
    code, jobset = yaml.safe_load_all(built)
    template = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    template["metadata"] = {"annotations": {RUN_FOR: "20s"}}
    apply(yard, "vision", [code, jobset])
    stays(lambda: len(yard.get("Pod", "vision")) == 1, seconds=4)

    yard.delete("Job", "vision", "holder")
    until(lambda: len(yard.running("vision")) == 2)
    first = min(yard.running("vision"), key=lambda pod: pod["metadata"]["name"])
    [address] = [w for w in first["spec"]["containers"][0]["command"] if "--master-addr" in w]
    assert address == f"--master-addr={first['spec']['hostname']}.{first['spec']['subdomain']}"

    name = first["metadata"]["name"]
    yard.client().create(
        Pod.Eviction(metadata=ObjectMeta(name=name)), name, namespace="team-vision"
    )
    [done] = until(lambda: [j for j in yard.get("JobSet", "vision") if condition(j, "Completed")])
    assert done["status"]["restarts"] == 1
    assert not done["status"].get("restartsCountTowardsMax")


def test_training_whose_image_cannot_be_pulled_is_not_restarted(yard):
    yard.deploy(teams={"vision": {"quota": {"a10g": 2}, "borrowLimit": 0}})
    yard.submit("vision", claim("shared"))
    [jobset] = example("torchrun/jobset.yaml")
    pod = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    pod["containers"][0]["image"] = "no-such-image"
    apply(yard, "vision", [jobset])
    [failed] = until(lambda: [j for j in yard.get("JobSet", "vision") if condition(j, "Failed")])
    assert not failed["status"].get("restarts")
