"""A team's queues."""

from collections.abc import Mapping

from gpuyard.components import kueue
from gpuyard.components.objects import Manifest, manifest, present
from gpuyard.infra import names, quantity
from gpuyard.infra.capacity import Share
from gpuyard.infra.spec.pool import Pool

KEPT = {"borrowingLimit": "0", "lendingLimit": "0"}
# GPUs ration GPU pods, so their CPU and memory must never be what runs out.
GPU_HOSTS = {"cpu": {"nominalQuota": "1M", **KEPT}, "memory": {"nominalQuota": "16Pi", **KEPT}}


def cluster_queue(
    team: str, pools: Mapping[str, Pool], shares: Mapping[str, Share], lend: bool
) -> Manifest:
    by_flavor = {name: quotas(pools[name], share, lend) for name, share in shares.items()}
    if any(pools[name].has_gpus for name in shares):
        by_flavor[names.GPU_HOST_FLAVOR] = GPU_HOSTS
    # A guarantee that is lent out is taken back, rather than borrowed in a dearer pool.
    own_first = {"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}
    spec = {
        "cohortName": names.COHORT,
        "namespaceSelector": {"matchLabels": {names.NAMESPACE_NAME_LABEL: names.namespace(team)}},
        "queueingStrategy": "BestEffortFIFO",
        "resourceGroups": kueue.resource_groups(pools, by_flavor) or None,
        "preemption": {
            "withinClusterQueue": "LowerPriority",
            "reclaimWithinCohort": "Any" if lend else "Never",
        },
        "flavorFungibility": {
            "whenCanPreempt": "TryNextFlavor",
            **(own_first if lend else {"whenCanBorrow": "MayStopSearch"}),
        },
    }
    return manifest(kueue.API, "ClusterQueue", names.namespace(team), spec=present(spec))


def quotas(pool: Pool, share: Share, lend: bool) -> dict[str, Manifest]:
    limit = share.borrow_limit
    if lend and not pool.has_gpus:
        # Whatever is borrowed could be preempted, and freeing a few CPUs may free no node.
        cap = kueue.amounts(pool, pool.maximum if limit is None else limit)
        return {resource: {"nominalQuota": amount, **KEPT} for resource, amount in cap.items()}
    by_resource: dict[str, Manifest] = {
        resource: {"nominalQuota": amount} | ({} if lend else {"lendingLimit": "0"})
        for resource, amount in kueue.amounts(pool, share.guarantee).items()
    }
    if limit is not None:
        by_resource[pool.resource]["borrowingLimit"] = quantity.count(limit)
    return by_resource


def local_queue(team: str) -> Manifest:
    space = names.namespace(team)
    return manifest(kueue.API, "LocalQueue", names.QUEUE, space, spec={"clusterQueue": space})
