"""What a member must be refused, each with a twin that must be allowed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from gpuyard.infra import names

Manifest = dict[str, Any]

NAME = "gpuyard-guard"
KINDS = ("Job", "CronJob", "Deployment", "StatefulSet", "JobSet")


class Case(NamedTuple):
    name: str
    refused: Manifest
    allowed: Manifest
    says: str
    """Part of the refusal."""


def cases(
    template: Manifest, annotations: Mapping[str, str], *, karpenter: bool, kind: str = "Job"
) -> list[Case]:
    """`template` is a pod template that the team can run; `annotations` are its namespace's."""

    def holding(**spec: Any) -> Manifest:
        return bearer(kind, template | {"spec": template["spec"] | spec})

    def with_container(where: str, fields: Manifest) -> Manifest:
        extra = {"name": "extra", "image": "busybox"} | fields
        return holding(**{where: [*template["spec"].get(where, []), extra]})

    def marked(**metadata: Any) -> Manifest:
        work = holding()
        work["metadata"] |= metadata
        return work

    return [
        *(
            Case(name, holding(**refused), holding(**allowed), says)
            for name, refused, allowed, says in _of_pods(template["spec"], karpenter)
        ),
        *(
            Case(f"{name} in {where}", with_container(where, no), with_container(where, yes), says)
            for name, no, yes, says in _of_containers(annotations)
            for where in ("containers", "initContainers")
        ),
        *(Case(name, marked(**no), marked(**yes), says) for name, no, yes, says in _of_metadata()),
        *(_of_services() if kind == "Job" else ()),
        *(_of_claims(annotations) if kind == "Job" else ()),
    ]


def bearer(kind: str, template: Manifest) -> Manifest:
    """An object of this kind around a pod template."""
    template = deepcopy(template)
    if kind in ("Deployment", "StatefulSet"):
        template.setdefault("metadata", {})["labels"] = {"app": NAME}
        template["spec"]["restartPolicy"] = "Always"
        spec = {"selector": {"matchLabels": {"app": NAME}}, "template": template}
        return _object("apps/v1", kind, spec)
    job = {"spec": {"template": template}}
    if kind == "CronJob":
        return _object("batch/v1", kind, {"schedule": "@daily", "jobTemplate": job})
    if kind == "JobSet":
        jobs = [{"name": "a", "template": job}]
        return _object("jobset.x-k8s.io/v1alpha2", kind, {"replicatedJobs": jobs})
    return _object("batch/v1", "Job", job["spec"])


def _object(api_version: str, kind: str, spec: Manifest) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": NAME}, "spec": spec}


def _of_pods(spec: Manifest, karpenter: bool) -> Iterator[Case]:
    def volume(**source: Any) -> Manifest:
        return {"volumes": [{"name": "v", **source}]}

    def scratch(**fields: Any) -> Manifest:
        return volume(ephemeral={"volumeClaimTemplate": {"spec": _claim(**fields)["spec"]}})

    def tolerating(**toleration: str) -> Manifest:
        return {"tolerations": [*spec.get("tolerations", []), {"operator": "Exists", **toleration}]}

    def selecting(key: str, value: str) -> Manifest:
        return {"nodeSelector": spec.get("nodeSelector", {}) | {key: value}}

    def avoiding(**scope: Any) -> Manifest:
        term = {"topologyKey": names.ZONE_LABEL, "labelSelector": {}, **scope}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        return {"affinity": {"podAntiAffinity": required}}

    def context(**fields: Any) -> Manifest:
        return {"securityContext": fields}

    linux = selecting(names.OS_LABEL, "linux")
    if karpenter:
        yield Case("another team's node", selecting(names.TEAM_LABEL, "not.us"), linux, "own team")
    for key in ("hostNetwork", "hostPID", "hostIPC"):
        yield Case(key, {key: True}, {key: False}, "host's namespaces")
    nfs, csi = {"server": "nfs.invalid", "path": "/"}, {"driver": "s3.csi.aws.com"}
    claimed = volume(persistentVolumeClaim={"claimName": "own"})
    sysctl = {"name": "net.ipv4.tcp_syncookies", "value": "1"}
    yield from map(
        Case._make,
        [
            ("a named node", {"nodeName": "some-node"}, linux, "nodeName"),
            ("another scheduler", {"schedulerName": "mine"}, {}, "schedulerName"),
            ("every taint", tolerating(), tolerating(key="example.com/x"), "toleration"),
            ("system nodes", tolerating(key="CriticalAddonsOnly"), {}, "toleration"),
            ("system priority", {"priorityClassName": "system-node-critical"}, {}, "outrank"),
            ("crowding others out", avoiding(namespaceSelector={}), {}, "podAntiAffinity"),
            ("the host's files", volume(hostPath={"path": "/"}), volume(emptyDir={}), "hostPath"),
            ("an inline file system", volume(nfs=nfs), claimed, "use a claim"),
            ("an inline bucket", volume(csi=csi), claimed, "use a claim"),
            ("another's volume as scratch", scratch(volumeName="v"), scratch(), "volumeName"),
            ("another runtime", {"runtimeClassName": "nvidia-legacy"}, {}, "runtimeClassName"),
            (
                "an unsafe sysctl",
                context(sysctls=[{"name": "kernel.msgmax", "value": "1"}]),
                context(sysctls=[sysctl]),
                "confined",
            ),
            (
                "ignoring a stop",
                {"terminationGracePeriodSeconds": 86400},
                {"terminationGracePeriodSeconds": 120},
                "terminationGracePeriodSeconds",
            ),
            ("an unknown pool", selecting(names.POOL_LABEL, "no.such"), linux, "no pool"),
        ],
    )


def _of_containers(annotations: Mapping[str, str]) -> Iterator[Case]:
    def context(**fields: Any) -> Manifest:
        return {"securityContext": fields}

    def adding(capability: str) -> Manifest:
        return context(capabilities={"add": [capability]})

    def visible(value: str) -> Manifest:
        return {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": value}]}

    def asking(resource: str, amount: str) -> Manifest:
        return {"resources": {"requests": {resource: amount}, "limits": {resource: amount}}}

    port = {"containerPort": 80}
    yield from map(
        Case._make,
        [
            ("privilege", context(privileged=True), context(runAsUser=0), "privileged"),
            ("a capability", adding("SYS_ADMIN"), adding("CHOWN"), "capabilities"),
            ("no seccomp", context(seccompProfile={"type": "Unconfined"}), {}, "confined"),
            ("a host port", {"ports": [port | {"hostPort": 80}]}, {"ports": [port]}, "hostPort"),
            ("unrequested GPUs", visible("all"), visible("none"), "NVIDIA_VISIBLE_DEVICES"),
            ("an unknown resource", asking("nvidia.com/gpus", "1"), {}, "no pool has"),
            ("more than a node", asking("cpu", "9000"), asking("cpu", "10m"), "fits no node"),
        ],
    )
    if registry := annotations.get(names.REGISTRY_ANNOTATION):
        own = annotations[names.REPOSITORIES_ANNOTATION].split(",")[0]
        host = f"{registry}.ecr.us-west-2.amazonaws.com"
        allowed = {"image": f"{host}/{own}:v1"}
        yield Case("another's image", {"image": f"{host}/{own}-not:v1"}, allowed, "images")


def _of_metadata() -> Iterator[Case]:
    def labelled(key: str, value: str) -> Manifest:
        return {"labels": {key: value}}

    queue, priority = names.QUEUE_LABEL, names.PRIORITY_LABEL
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "x", "uid": "1", "controller": True}
    prebuilt = labelled("kueue.x-k8s.io/prebuilt-workload-name", "x")
    yield Case("an unknown queue", labelled(queue, "x"), labelled(queue, names.QUEUE), "one queue")
    yield Case(
        "an unknown priority", labelled(priority, "x"), labelled(priority, "low"), "priority"
    )
    yield Case("another job's admission", prebuilt, labelled("app", "x"), "for Kueue to set")
    yield Case("a false owner", {"ownerReferences": [owner]}, {}, "ownerReferences")


def _of_services() -> Iterator[Case]:
    def service(**fields: Any) -> Manifest:
        return _object("v1", "Service", {"ports": [{"port": 80}], **fields})

    yield Case("a load balancer", service(type="LoadBalancer"), service(), "ClusterIP")
    yield Case("a node port", service(type="NodePort"), service(clusterIP="None"), "ClusterIP")
    yield Case("an external address", service(externalIPs=["192.0.2.1"]), service(), "externalIPs")


def _claim(**fields: Any) -> Manifest:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return _object("v1", "PersistentVolumeClaim", spec | fields)


def _of_claims(annotations: Mapping[str, str]) -> Iterator[Case]:
    yield Case("another's volume", _claim(volumeName="theirs"), _claim(), "volumeName")
    if classes := annotations.get(names.STORAGE_CLASSES_ANNOTATION):
        own = _claim(storageClassName=classes.split(",")[0])
        yield Case("another's storage class", _claim(storageClassName="not.ours"), own, "classes")
