"""No role gives more than it says, and no tenant can undo its own confinement."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from gpuyard.policy.readers.tenants import in_namespace, tenants
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.rule import Faults, resource_rule, stack_rule
from gpuyard.policy.stack import Stack, name_of, named, once

RBAC = "rbac.authorization.k8s.io"
ROLE, CLUSTER_ROLE = f"{RBAC}/Role", f"{RBAC}/ClusterRole"
BINDING, CLUSTER_BINDING = f"{ROLE}Binding", f"{CLUSTER_ROLE}Binding"
ROLES = (ROLE, CLUSTER_ROLE, f"{ROLE}Patch", f"{CLUSTER_ROLE}Patch")

# By verbs and API group, resources; each separated by spaces.
Rights = Mapping[str, Mapping[str, str]]
WRITE = "create update patch delete deletecollection"
ESCALATING: Rights = {
    "bind escalate": {RBAC: "roles clusterroles"},
    "impersonate": {"": "users groups serviceaccounts"},
    "get create": {"": "nodes/proxy"},
    WRITE: {
        "": "serviceaccounts/token",
        RBAC: "roles rolebindings clusterroles clusterrolebindings",
        "certificates.k8s.io": "certificatesigningrequests/approval",
        "admissionregistration.k8s.io": """
            mutatingwebhookconfigurations validatingwebhookconfigurations
            mutatingadmissionpolicies mutatingadmissionpolicybindings
            validatingadmissionpolicies validatingadmissionpolicybindings""",
    },
}
UNCONFINING: Rights = {
    WRITE: {
        "": "namespaces limitranges resourcequotas",
        "apps": "daemonsets",
        "networking.k8s.io": "networkpolicies",
        "kueue.x-k8s.io": "localqueues workloads workloads/status",
        # KEDA acts on these with its own AWS identity, and Argo CD with its own rights.
        "keda.sh": "scaledjobs scaledobjects triggerauthentications",
        "argoproj.io": "appprojects",
    }
}
PRYING: Rights = {
    f"get list watch {WRITE}": {
        "": "configmaps secrets pods pods/log pods/exec pods/attach pods/portforward",
        "apps": "deployments statefulsets",
        "batch": "jobs cronjobs",
    },
    WRITE: {
        "": "namespaces nodes persistentvolumes",
        "karpenter.sh": "nodepools nodeclaims nodeoverlays",
        "kueue.x-k8s.io": "clusterqueues cohorts resourceflavors localqueues workloads",
    },
}
BROAD_ROLES = ("cluster-admin", "admin", "edit", "kueue-batch-admin-role")
EVERYONE = ("system:anonymous", "system:unauthenticated", "system:authenticated")


def _granted(role: Resource, rights: Rights) -> Iterator[str]:
    """Which of these rights a role gives, in words."""
    for rule in role.get("rules", []):
        if _steps_down(role, rule):
            continue
        own = {key: set(at(rule, key, [])) for key in ("verbs", "apiGroups", "resources")}
        for verbs, groups in rights.items():
            if not (verb := _first(own["verbs"], verbs)):
                continue
            for group, resources in groups.items():
                if own["apiGroups"] & {group, "*"} and (it := _first(own["resources"], resources)):
                    yield f"{verb} {it}"


def _steps_down(role: Resource, rule: Any) -> bool:
    """Acting as a named account of one namespace is how a controller keeps to a tenant's rights."""
    return (
        role.kind == "Role"
        and (rule.get("verbs"), rule.get("resources")) == (["impersonate"], ["serviceaccounts"])
        and bool(rule.get("resourceNames"))
    )


def _first(own: set[str], words: str) -> str | None:
    return next((word for word in words.split() if word in own or "*" in own), None)


@resource_rule(*ROLES)
def rbac_no_wildcards(role: Resource) -> Faults:
    """A role lists its verbs, resources and API groups."""
    for rule in role.get("rules", []):
        for key in ("verbs", "resources", "apiGroups"):
            if any("*" in value for value in at(rule, key, [])):
                yield f"has a wildcard among its {key}; list what it needs"


@resource_rule(*ROLES, BINDING, CLUSTER_BINDING)
def rbac_no_escalation(resource: Resource) -> Faults:
    """No role can be used to gain more rights, and nobody is bound to cluster-admin."""
    for right in _granted(resource, ESCALATING):
        yield f"whoever may {right} can gain further rights; remove that"
    if resource.get("roleRef.name") == "cluster-admin":
        yield "gives every right; bind a role that lists what is needed"
    for subject in resource.get("subjects", []):
        if subject["name"] in EVERYONE[:2]:
            yield f"gives rights to {subject['name']}; name a group of people who sign in"


def _identity(subject: Any, binding: Resource) -> tuple[str, ...]:
    if subject["kind"] == "ServiceAccount":
        return "ServiceAccount", at(subject, "namespace", binding.get("metadata.namespace"))
    return subject["kind"], subject["name"]


@once
def _tenant_identities(stack: Stack) -> set[tuple[str, ...]]:
    """Tenants' service accounts, whoever is bound in their namespaces, and groups that hold all."""
    found: set[tuple[str, ...]] = set()
    for namespace in tenants(stack):
        groups = (*EVERYONE, "system:serviceaccounts", f"system:serviceaccounts:{namespace}")
        found |= {("ServiceAccount", namespace), *(("Group", group) for group in groups)}
        for binding in in_namespace(stack, BINDING, namespace):
            people = [it for it in binding.get("subjects", []) if it["kind"] != "ServiceAccount"]
            found |= {_identity(subject, binding) for subject in people}
    return found


@stack_rule(BINDING, CLUSTER_BINDING)
def tenant_rbac_confined(binding: Resource, stack: Stack) -> Faults:
    """A tenant cannot edit its own network policies, queue, limits or scalers, and has no rights
    to workloads or secrets outside tenants' namespaces."""
    namespace, role = binding.get("metadata.namespace"), binding.get("roleRef.name")
    subjects = {_identity(subject, binding) for subject in binding.get("subjects", [])}
    if subjects.isdisjoint(_tenant_identities(stack)):
        return
    at_home = binding.kind == "RoleBinding" and namespace in tenants(stack)
    if binding.get("roleRef.kind") == "Role":
        roles = [it for it in in_namespace(stack, ROLE, namespace) if name_of(it) == role]
    elif role in BROAD_ROLES or (role == "view" and not at_home):
        yield f"the role {role} is too broad for a tenant; bind one that lists what it needs"
        return
    else:
        roles = [found] if (found := named(stack, CLUSTER_ROLE).get(role)) else []
    for found in roles:
        if at_home:
            for right in _granted(found, UNCONFINING):
                yield f"lets a tenant {right}, and so leave its bounds; remove that from {role}"
        # What is published for all tenants to read may be a ConfigMap in one namespace.
        elif rights := [it for it in _granted(found, PRYING) if not _is_notice(binding, it)]:
            yield f"lets a tenant {rights[0]} beyond its namespace; bind {role} only within it"


def _is_notice(binding: Resource, right: str) -> bool:
    return binding.kind == "RoleBinding" and right == "get configmaps"
