"""Which pools and nodes can hold a piece of work.

Kueue picks a pool without looking at node sizes, and Karpenter leaves a pod that fits no node
pending forever. Pools are written into the policy; a team's shares are read from its namespace,
so that adding a team changes nothing of another's.
"""

from __future__ import annotations

from collections.abc import Mapping

from gpuyard.components.admission.cel import literal, record
from gpuyard.components.admission.workload import node_terms, selector
from gpuyard.components.objects import Manifest
from gpuyard.infra import names
from gpuyard.infra.capacity import DEFAULT_MIB, DEFAULT_MILLICPUS, Allocation, cheapest_first
from gpuyard.infra.catalogue import DAEMON_PODS, InstanceType
from gpuyard.infra.spec.pool import Pool

POOL, TYPE = literal(names.POOL_LABEL), literal(names.INSTANCE_TYPE_LABEL)
DISK = "ephemeral-storage"
DEFAULTS = {"cpu": DEFAULT_MILLICPUS / 1000, "memory": DEFAULT_MIB * 2.0**20}


def _node(pool: Pool, node: InstanceType, karpenter: bool) -> Manifest:
    # The kubelet keeps a tenth of the disk, and 1 GiB more.
    disk = node.nvme_gb * 1e9 or pool.disk_gib * 2.0**30
    holds = {
        pool.resource: float(pool.units(node)),
        "cpu": node.free_millicpus / 1000,
        "memory": node.free_mib * 2.0**20,
        DISK: disk * 0.9 - 2**30 if karpenter else 1e18,
        names.EFA: float(node.efa if pool.efa or not karpenter else 0),
    }
    pods = max(node.max_pods - DAEMON_PODS, 1)
    units = pool.units(node)
    return {"name": node.name, "units": units, "price": node.price, "pods": pods, "holds": holds}


def _pool(name: str, allocation: Allocation, keys: set[str], karpenter: bool) -> Manifest:
    pool = allocation.pool
    labels = {key: list[str]() for key in sorted(keys)}
    labels |= {key: [value] for key, value in pool.selector(name).items()}
    labels |= {names.POOL_LABEL: [name], names.ARCH_LABEL: [pool.arch], names.OS_LABEL: ["linux"]}
    if karpenter:
        labels[names.CAPACITY_TYPE_LABEL] = list(pool.capacity)
    if pool.zone:
        labels[names.ZONE_LABEL] = [pool.zone]
    return {
        "name": name,
        "resource": pool.resource,
        "perGpu": pool.units_per_gpu,
        "mps": bool(pool.mps),
        "arch": pool.arch,
        "labels": labels,
        "selector": pool.selector(name),
        "spare": allocation.spare,
        "unreserved": allocation.unreserved,
        "lendable": pool.usable(allocation.unreserved) if allocation.lent else 0,
        "nodes": [_node(pool, node, karpenter) for node in pool.instance_types],
    }


def _open_pool(name: str, described: Manifest) -> str:
    """A list of the pool with the team's share of it; empty where it is closed to the team."""
    quota, reserved, limit = (
        f"variables.notes[?{literal(prefix + name)}]"
        for prefix in (names.QUOTA_PREFIX, names.RESERVED_PREFIX, names.BORROW_LIMIT_PREFIX)
    )
    guarantee = f"int({quota}.value())"
    most = described["lendable"] or f"{guarantee} + {described['spare']}"
    fields = {key: literal(value) for key, value in described.items()}
    pool = record(
        **fields,
        reserved=f"int({reserved}.orValue('0'))",
        ceiling=f"[{most}, {guarantee} + int({limit}.orValue('1000000000'))].min()",
    )
    return f"{quota}.hasValue() ? [{pool}] : []"


def _allows(pod: str, labels: str) -> str:
    """Whether a template's selector and required affinity allow one of each label's values."""
    return f"""
        {selector(pod)}.all(k, v, !(k in {labels}) || v in {labels}[k]) &&
        (size({node_terms(pod)}) == 0 ||
         {node_terms(pod)}.exists(term, term.?matchExpressions.orValue([]).all(e,
            !(e.key in {labels}) || (
                e.operator == 'In' ? {labels}[e.key].exists(v, v in e.values) :
                e.operator == 'NotIn' ? !sets.contains(e.values, {labels}[e.key]) ||
                                        size({labels}[e.key]) == 0 :
                (e.operator == 'DoesNotExist') == (size({labels}[e.key]) == 0)))))"""


_AMOUNT = f"""
    c.?resources.?requests[?r].or(c.?resources.?limits[?r])
        .optMap(q, quantity(string(dyn(q))).asApproximateFloat())
        .orValue({literal(DEFAULTS)}[?r].orValue(0.0))"""
_INIT = "p.spec.?initContainers.orValue([])"
_SIDECAR = "c.?restartPolicy.orValue('') == 'Always'"
_WANT = f"""
    ([(p.spec.containers + {_INIT}.filter(c, {_SIDECAR})).map(c, {_AMOUNT}).sum()] +
     {_INIT}.map(c, {_AMOUNT})).max()"""
_PER_NODE = """
    ([int(n.pods)] + variables.wants[i].transformList(r, want,
        int([n.holds[?r].orValue(0.0) / want + 1e-9, 1e6].min()))).min()"""
# Pods share a GPU's price only if they share the GPU; otherwise each pays for the nodes it starts.
_COST = """
    o.perGpu > 1 ? n.price * double(p.count) / double([int(fit), int(o.perGpu)].min()) :
    n.price * double(([int(p.count), 1].max() + fit - 1) / fit)"""
# How many such pods the team's own NodePool and the spare's can hold, in the pool `o`.
MOST_PODS = """
    [int(o.pool.reserved), int(o.pool.unreserved)].map(limit, ([0] + o.nodes.map(n,
        n.units <= limit,
        int((limit - limit % o.nodes.map(m, int(m.units)).min()) * n.fit / n.units)
    )).max()).sum()"""


def variables(allocations: Mapping[str, Allocation], karpenter: bool) -> dict[str, str]:
    """All but `open` are lists with one entry for each of `variables.pods`."""
    pools = {name: allocation.pool for name, allocation in allocations.items()}
    keys = {key for pool in pools.values() for key in pool.node_labels}
    by_pool = {
        f"pool_{name.replace('-', '_')}": _open_pool(
            name, _pool(name, allocations[name], keys, karpenter)
        )
        for name in cheapest_first(pools)
    }
    gpus = sorted({pool.resource for pool in pools.values() if pool.has_gpus} | {names.GPU})
    type_label = f"{{{TYPE}: [n.name]}}" if karpenter else "{'': ['']}"
    node = record(name="n.name", units="n.units", fit="fit", cost=_COST)
    return by_pool | {
        "open": " + ".join(f"variables.{name}" for name in by_pool),
        "gpus": literal(gpus),
        "known": literal(["cpu", "memory", DISK, names.EFA, *gpus]),
        # What one pod requests, by resource.
        "wants": f"""
            variables.pods.map(p, variables.known.transformMapEntry(_, r, {{r: {_WANT}}})
                .transformMap(r, want, want > 0.0, want))""",
        "resource": """
            variables.wants.map(wants, (variables.gpus.filter(r, r in wants) + ['cpu'])[0])""",
        # The team's pools of that resource which the template's own selectors allow.
        "offered": f"""
            variables.pods.transformList(i, p, variables.open.filter(o,
                o.resource == variables.resource[i] && {_allows("p", "o.labels")}))""",
        # Of those, the ones with nodes that the team can launch and that hold one pod.
        "sized": f"""
            variables.pods.transformList(i, p, variables.offered[i].map(o, {
            record(
                pool="o",
                nodes=f'''
                    o.nodes.filter(n, (n.units <= o.reserved || n.units <= o.unreserved) &&
                                      {_allows("p", type_label)})
                        .map(n, [{_PER_NODE}].map(fit, fit > 0, {node}))
                        .map(found, size(found) > 0, found[0])''',
            )
        }).filter(o, size(o.nodes) > 0))""",
        # Of those, the ones where the team can hold all the pods at once.
        "able": f"""
            variables.pods.transformList(i, p, variables.sized[i].filter(o,
                double(p.count) * variables.wants[i][?variables.resource[i]].orValue(0.0) <=
                    double(o.pool.ceiling) + 1e-9 &&
                p.count <= {MOST_PODS}))""",
    }
