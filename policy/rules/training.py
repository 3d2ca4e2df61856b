"""A training run is not interrupted by the platform."""

from __future__ import annotations

import re

from gpuyard.policy import kinds
from gpuyard.policy.readers.disruption import never
from gpuyard.policy.readers.nodes import is_gpu_pool
from gpuyard.policy.resources import Resource, at
from gpuyard.policy.rule import Faults, resource_rule
from gpuyard.policy.stack import chart_of, values_of
from gpuyard.policy.unknown import given

EXACT_VERSION = re.compile(r"=?v?\d+\.\d+\.\d+([-+][\w.+-]+)?")
# A folder or an archive, or a reference with a digest or a version in it.
PINNED_CHART = re.compile(r"^[./]|\.tgz$|@sha256:|:v?\d+\.\d+\.\d+[^/]*$")


@resource_rule(kinds.NODE_POOL)
def gpu_nodes_not_consolidated(pool: Resource) -> Faults:
    """Karpenter does not evict pods from a GPU node to pack them tighter."""
    policy = pool.get("spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized")
    if is_gpu_pool(pool) and policy != "WhenEmpty" and not never(pool, "Underutilized"):
        yield f"{policy} evicts running jobs; set spec.disruption.consolidationPolicy to WhenEmpty"


@resource_rule(kinds.NODE_POOL)
def gpu_nodes_not_expired(pool: Resource) -> Faults:
    """A GPU node is not drained for its age, and a drain waits for its jobs."""
    if not is_gpu_pool(pool):
        return
    if (age := pool.get("spec.template.spec.expireAfter", "720h")) != "Never":
        yield f"drains busy nodes at the age of {age}; set spec.template.spec.expireAfter to Never"
    if given(pool.get("spec.template.spec.terminationGracePeriod")):
        yield "terminationGracePeriod evicts even pods marked do-not-disrupt; remove it"


@resource_rule(kinds.NODE_POOL)
def gpu_nodes_not_drifted(pool: Resource) -> Faults:
    """A new image or an edited pool does not replace busy GPU nodes."""
    if is_gpu_pool(pool) and not never(pool, "Drifted"):
        yield 'any change replaces busy nodes; add the budget {nodes: "0", reasons: [Drifted]}'


@resource_rule(kinds.NODE_CLASS)
def ami_pinned(node_class: Resource) -> Faults:
    """An EC2NodeClass names one image, so that the GPU driver changes only when someone says so."""
    for term in node_class.get("spec.amiSelectorTerms", []):
        if given(term.get("id")):
            continue
        choice = term.get("alias") or term.get("name") or term.get("ssmParameter")
        if not choice or re.search(r"[@/](latest|recommended)\b|[*?]", str(choice)):
            yield (
                f"{choice or 'selecting by tags'} follows new images; "
                "use an id, or an alias with a version in place of `latest`"
            )


@resource_rule(*kinds.CHARTS)
def chart_pinned(release: Resource) -> Faults:
    """A Helm chart from a repository has an exact version."""
    version = str(release.get("version", ""))
    if EXACT_VERSION.fullmatch(version):
        return
    chart = str(release.get("chart", "."))
    if not PINNED_CHART.search(chart):
        yield f"installs whichever {chart} {version or 'version'} is newest; set an exact `version`"


@resource_rule(*kinds.CHARTS)
def karpenter_interruption_queue(release: Resource) -> Faults:
    """Karpenter has an interruption queue, so that jobs get notice before EC2 takes a node."""
    if chart_of(release) != "karpenter":
        return
    if not given(at(values_of(release), "settings.interruptionQueue")):
        yield "spot nodes vanish without a drain; set settings.interruptionQueue to an SQS queue"
