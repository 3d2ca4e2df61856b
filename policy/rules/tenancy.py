"""Each tenant has a namespace, a network and a queue of its own."""

from __future__ import annotations

import json
from ipaddress import ip_address, ip_network
from typing import Any

from gpuyard.infra.names import NAMESPACE_NAME_LABEL, POD_SECURITY_LABEL
from gpuyard.policy import kinds
from gpuyard.policy.readers.selectors import requirements
from gpuyard.policy.readers.tenants import in_namespace, namespaces, served_by, tenants
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.rule import Faults, Option, stack_rule
from gpuyard.policy.stack import Stack, grouped, name_of, releases

STANDARDS = ["baseline", "restricted"]
METADATA_SERVICE = ip_address("169.254.169.254")


@stack_rule(
    kinds.NAMESPACE,
    standard=Option({"type": "string", "enum": STANDARDS}, "baseline", "Or `restricted`."),
)
def tenant_pod_security(namespace: Resource, stack: Stack, standard: str) -> Faults:
    """A tenant's namespace enforces a Pod Security standard."""
    name, enough = name_of(namespace), STANDARDS[STANDARDS.index(standard) :]
    if name in tenants(stack) and namespaces(stack)[name].get(POD_SECURITY_LABEL) not in enough:
        mend = f"label it {POD_SECURITY_LABEL}: {standard}"
        yield f"its pods are not held to the {standard} standard; {mend}"


@stack_rule(kinds.NAMESPACE)
def tenant_default_deny(namespace: Resource, stack: Stack) -> Faults:
    """In a tenant's namespace, traffic in both directions is denied unless a policy allows it."""
    if (name := name_of(namespace)) not in tenants(stack):
        return
    closed: set[str] = set()
    for policy in in_namespace(stack, kinds.NETWORK_POLICY, name):
        if not requirements(policy.get("spec.podSelector", {})):
            implied = ["Ingress", "Egress"] if policy.get("spec.egress") else ["Ingress"]
            closed.update(policy.get("spec.policyTypes") or implied)
    if missing := [way for way in ("Ingress", "Egress") if way not in closed]:
        yield (
            f"{' and '.join(missing).lower()} is open; add a NetworkPolicy with "
            "podSelector: {} and policyTypes: [Ingress, Egress]"
        )


@stack_rule(kinds.NETWORK_POLICY)
def tenant_network_closed(policy: Resource, stack: Stack) -> Faults:
    """No policy opens a tenant to every namespace or address, or to instance metadata."""
    if policy.get("metadata.namespace") not in tenants(stack):
        return
    for rule in policy.get("spec.ingress", []):
        if not rule.get("from") or any(map(_is_everyone, rule["from"])):
            yield "lets other tenants in; name the namespaces or pods under `from`"
    for rule in policy.get("spec.egress", []):
        if _opens_http(rule) and (not rule.get("to") or any(map(_has_metadata, rule["to"]))):
            yield "reaches instance metadata; use an ipBlock with 169.254.0.0/16 under `except`"


def _is_everyone(peer: Any) -> bool:
    if block := peer.get("ipBlock"):
        return str(block["cidr"]).endswith("/0") and not block.get("except")
    # Any tenant can give its pods the labels that a podSelector asks for.
    selector = peer.get("namespaceSelector")
    return selector is not None and not requirements(selector)


def _opens_http(rule: Any) -> bool:
    return not rule.get("ports") or any(
        at(it, "protocol", "TCP") == "TCP"
        and str(port := at(it, "port", 80)).isdigit()
        and int(port) <= 80 <= int(at(it, "endPort", port))
        for it in rule["ports"]
    )


def _has_metadata(peer: Any) -> bool:
    def holds(cidr: Any) -> bool:
        return METADATA_SERVICE in ip_network(str(cidr), strict=False)

    block = peer.get("ipBlock")
    return bool(block) and holds(block["cidr"]) and not any(map(holds, at(block, "except", [])))


@stack_rule("aws:eks/addon:Addon", kinds.EKS_CLUSTER)
def network_policy_enforced(resource: Resource, stack: Stack) -> Faults:
    """Where there are NetworkPolicies, the VPC CNI enforces them, unless Calico or Cilium does."""
    if resource.type == kinds.EKS_CLUSTER and not resource.get("useDefaultVpcCni"):
        options, where = resource.get("vpcCniOptions", {}), "vpcCniOptions"
    elif resource.get("addonName") == "vpc-cni":
        options, where = resource.inputs, "configurationValues"
    else:
        return
    others = releases(stack, "cilium") + releases(stack, "tigera-operator")
    if stack.of(kinds.NETWORK_POLICY) and not others:
        values = options.get("configurationValues") or {}
        values = json.loads(values) if isinstance(values, str) else values
        enabled = at(values, "enableNetworkPolicy", options.get("enableNetworkPolicy"))
        if str(enabled).lower() != "true":
            yield f"NetworkPolicies have no effect; set enableNetworkPolicy in {where}"


@stack_rule(kinds.CLUSTER_QUEUE)
def tenant_queue_exclusive(queue: Resource, stack: Stack) -> Faults:
    """A ClusterQueue admits one namespace: the one whose LocalQueue points to it."""
    mend = f"set spec.namespaceSelector.matchLabels to {NAMESPACE_NAME_LABEL}: <its tenant>"
    selector = queue.get("spec.namespaceSelector")
    served = served_by(stack, queue)
    if selector is not None and not any(it["operator"] == "In" for it in requirements(selector)):
        yield f"any number of namespaces can spend its quota; {mend}"
    elif len(served) > 1:
        yield f"{served[0]} and {served[1]} both spend its quota; {mend}"
    for local in grouped(stack, kinds.LOCAL_QUEUE, "spec.clusterQueue").get(name_of(queue), []):
        namespace = local.get("metadata.namespace")
        if namespace in namespaces(stack) and namespace not in served:
            yield f"does not admit {namespace}, whose jobs would wait for it forever; {mend}"


@stack_rule(kinds.NAMESPACE)
def tenant_has_queue(namespace: Resource, stack: Stack) -> Faults:
    """A namespace that a ClusterQueue selects has a LocalQueue."""
    name = name_of(namespace)
    if name in tenants(stack) and not in_namespace(stack, kinds.LOCAL_QUEUE, name):
        yield "its jobs have no way to its ClusterQueue; add a LocalQueue named default"
