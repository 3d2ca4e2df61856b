"""Kubernetes objects and Helm charts, as children of a component."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.metadata import version as installed_version
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from gpuyard.infra import names

Manifest = dict[str, Any]

RBAC = "rbac.authorization.k8s.io"
PLUGIN_VERSION = installed_version("pulumi_kubernetes")


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None = None,
    *,
    labels: Mapping[str, Any] | None = None,
    annotations: Mapping[str, Any] | None = None,
    **fields: Any,
) -> Manifest:
    """An object, with its fields spelled as Kubernetes spells them."""
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": present(metadata), **fields}


def present(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Without the fields that are None."""
    return {key: value for key, value in fields.items() if value is not None}


def token(api_version: str, kind: str) -> str:
    return f"kubernetes:{'core/v1' if api_version == 'v1' else api_version}:{kind}"


def create(parent: pulumi.Resource, name: str, body: Manifest, **options: Any) -> pulumi.Resource:
    """Register a manifest under the type that the SDK's own class for it has.

    One way serves built-in and custom kinds alike, including those with fields beside `spec`,
    which `apiextensions.CustomResource` cannot carry. `options` are ResourceOptions' arguments.
    """
    opts = pulumi.ResourceOptions(parent=parent, version=PLUGIN_VERSION, **options)
    return pulumi.CustomResource(token(body["apiVersion"], body["kind"]), name, body, opts)


def release(
    parent: pulumi.Resource,
    name: str,
    *,
    chart: str,
    version: str,
    namespace: str,
    values: Mapping[str, Any],
    repository: str | None = None,
    skip_crds: bool = False,
    validate: bool = True,
    depends_on: Sequence[pulumi.Resource] = (),
) -> k8s.helm.v3.Release:
    """Install a chart under its own name, and wait for it."""
    return k8s.helm.v3.Release(
        name,
        name=chart.rpartition("/")[2],
        chart=chart,
        version=version,
        namespace=namespace,
        repository_opts={"repo": repository} if repository else None,
        values=values,
        skip_crds=skip_crds,
        disable_openapi_validation=not validate,
        # A failed install that is left behind blocks the next one: "cannot re-use a name".
        atomic=True,
        timeout=900,
        max_history=10,
        opts=pulumi.ResourceOptions(parent=parent, depends_on=list(depends_on)),
    )


def provider(
    name: str,
    kubeconfig: pulumi.Input[str],
    *,
    cluster: str,
    context: str | None = None,
    opts: pulumi.ResourceOptions | None = None,
) -> k8s.Provider:
    """A provider with which no edit to a ConfigMap or to the kubeconfig replaces anything."""
    return k8s.Provider(
        name,
        kubeconfig=kubeconfig,
        context=context,
        cluster_identifier=cluster,
        enable_config_map_mutable=True,
        kube_client_settings={"qps": 200, "burst": 400},
        opts=opts,
    )


def rule(group: str, resources: str, verbs: str, *named: str) -> Manifest:
    """An RBAC rule. Resources and verbs are separated by spaces."""
    only = {"resourceNames": list(named)} if named else {}
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(), **only}


def grant(
    parent: pulumi.Resource,
    name: str,
    *,
    role: str,
    namespace: str | None,
    rules: Sequence[Manifest],
    subjects: Sequence[Manifest],
    **options: Any,
) -> pulumi.Resource:
    """A role and its binding, in a namespace or across the cluster. Returns the binding."""
    kind = "Role" if namespace else "ClusterRole"
    body = manifest(f"{RBAC}/v1", kind, role, namespace, rules=rules)
    created = create(parent, name, body, **options)
    ref = {"apiGroup": RBAC, "kind": kind, "name": role}
    body = manifest(f"{RBAC}/v1", f"{kind}Binding", role, namespace, roleRef=ref, subjects=subjects)
    return create(parent, name, body, **options | {"depends_on": [created]})


def group(name: str) -> Manifest:
    return {"apiGroup": RBAC, "kind": "Group", "name": name}


def service_account(name: str, namespace: str) -> Manifest:
    return {"kind": "ServiceAccount", "name": name, "namespace": namespace}


def namespace(name: str, pod_security: str = "restricted") -> Manifest:
    return manifest("v1", "Namespace", name, labels={names.POD_SECURITY_LABEL: pod_security})


def chore_pod(account: str, image: str, config_map: str, command: Sequence[str]) -> Manifest:
    """The template of a small, unprivileged pod that runs once, with a ConfigMap at /files."""
    container = {
        "name": "main",
        "image": image,
        "command": list(command),
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "volumeMounts": [{"name": "files", "mountPath": "/files"}],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
            "runAsNonRoot": True,
            "runAsUser": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    spec = {
        "serviceAccountName": account,
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": "files", "configMap": {"name": config_map}}],
    }
    return {"spec": spec}
