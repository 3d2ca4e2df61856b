"""Work that could never run is refused, with the reason. The variables are fit.py's."""

from gpuyard.components.admission import workload
from gpuyard.components.admission.cel import literal, refuse
from gpuyard.components.admission.fit import DISK, MOST_PODS, POOL
from gpuyard.components.admission.workload import node_terms, selector, tolerations
from gpuyard.components.objects import Manifest
from gpuyard.infra import names

# Labels that Karpenter knows before a node exists, beside those that fit.py judges.
KNOWN_LABELS = r"^(topology\.kubernetes\.io|topology\.k8s\.aws|karpenter\.k8s\.aws)/"


def _first(condition: str) -> tuple[str, str]:
    """Whether any template `p`, at index `i`, meets a condition; and the first index that does."""
    found = f"variables.pods.transformList(i, p, {condition}, i)"
    return f"size({found}) > 0", f"{found}[0]"


def validations(karpenter: bool) -> list[Manifest]:
    # Karpenter cannot launch a node for huge pages.
    known = "r in variables.known" + ("" if karpenter else " || r.startsWith('hugepages-')")
    strange = f"""
        variables.pods.map(p, {workload.containers("p")}.map(c, {workload.requested("c")}
            .filter(r, !({known}))
            .join(', ')).filter(text, text != '').join(', ')).filter(text, text != '')"""
    pool_names = "variables.open.map(o, string(o.name + ' (' + o.resource + ')')).join(', ')"
    closed, closed_at = _first(
        f"{POOL} in {selector('p')} && !variables.open.exists(o, o.name == {selector('p')}[{POOL}])"
    )
    mixed, _ = _first("size(variables.gpus.filter(r, r in variables.wants[i])) > 1")
    lacking, lacking_at = _first("size(variables.offered[i]) == 0")
    large, large_at = _first("size(variables.sized[i]) == 0")
    many, many_at = _first("size(variables.able[i]) == 0")
    stray, stray_at = _first(f"""
        (variables.resource[i] != 'cpu') !=
            {tolerations("p")}.exists(t, t.?key.orValue('') == {literal(names.GPU)}) ||
        !{tolerations("p")}.exists(t, t.?key.orValue('') == {POOL}) ||
        {tolerations("p")}.exists(t, t.?key.orValue('') == {POOL} &&
            !variables.able[i].exists(o, o.pool.name == t.?value.orValue('')))""")
    return [
        refuse(
            f"size({strange}) > 0",
            "no pool has the resource %s; this team's pools are %s",
            f"{strange}[0]",
            pool_names,
        ),
        refuse(
            f"""variables.pods.exists(p, {workload.containers("p")}.exists(c,
                !(string(c.?resources.?limits[?{literal(names.SLICE)}].orValue(dyn(0)))
                  in ['0', '1'])))""",
            f"a container gets one {names.SLICE}, since more slices give it no more of the GPU; "
            f"ask for 1, or for whole GPUs with {names.GPU}",
        ),
        refuse(mixed, "no node has two kinds of GPU; ask for one kind in each pod"),
        refuse(
            closed,
            'no pool "%s" is open to this team; its pools are %s',
            f"variables.pods[{closed_at}].spec.nodeSelector[{POOL}]",
            pool_names,
        ),
        *([_unknown_label()] if karpenter else []),
        refuse(
            lacking,
            "none of this team's pools offers %s on nodes that the pod selects; its pools are %s",
            f"variables.resource[{lacking_at}]",
            pool_names,
        ),
        refuse(
            large,
            "the pod fits no node that this team can launch; lower its requests, or split it. "
            "Nodes hold: %s",
            f"""variables.offered[{large_at}].map(o, o.nodes
                .map(n, '%s %s: %s%.1f cpu, %.1fGi memory, %.0fGi disk%s'.format([
                    o.name, n.name,
                    dyn(o.resource == 'cpu' ? '' : '%d %s, '.format([n.units, o.resource])),
                    n.holds.cpu, dyn(n.holds.memory / {2.0**30}),
                    dyn(n.holds[{literal(DISK)}] / {2.0**30}),
                    dyn(n.units <= o.reserved || n.units <= o.unreserved ? '' :
                        ' (more than the quota or the spare)')]))
                .join('; ')).join('; ')""",
        ),
        refuse(
            many,
            "this team can never run %s such pods at once; use fewer or smaller ones, or ask for "
            "more quota. It can hold: %s",
            f"variables.pods[{many_at}].count",
            f"""variables.sized[{many_at}].map(o, '%d %s in %s, on nodes that fit %d such pods'
                .format([o.pool.ceiling, o.pool.resource, o.pool.name, dyn({MOST_PODS})]))
                .join('; ')""",
        ),
        refuse(
            """size(variables.pods) > 1 && variables.resource.exists(r,
                variables.pods.transformList(i, p, variables.resource[i] == r,
                    double(p.count) * variables.wants[i][?r].orValue(0.0)).sum() >
                1e-9 + double(variables.open.map(o, o.resource == r &&
                    variables.able.exists(able, able.exists(a, a.pool.name == o.name)),
                    int(o.ceiling)).sum()))""",
            "these jobs start together, and together they need more than this team can ever hold; "
            "use fewer pods, or ask for more quota",
        ),
        refuse(
            f"""variables.pods.exists(p,
                {workload.containers("p")}.exists(c, {workload.LIMIT_WITHOUT_REQUEST}))""",
            "the queue counts requests; give a request beside each limit of cpu or memory",
        ),
        refuse(
            stray,
            "the pod's tolerations must say where it runs; use tolerations: "
            f"[{{key: {names.POOL_LABEL}, value: %s}}%s]",
            f"variables.able[{stray_at}][0].pool.name",
            f"""variables.resource[{stray_at}] == 'cpu' ? '' :
                ', {{key: {names.GPU}, operator: Exists}}'""",
        ),
    ]


def _unknown_label() -> Manifest:
    """Labels that NVIDIA's discovery adds after boot cannot bring a node up from zero."""
    known = [
        names.POOL_LABEL,
        names.INSTANCE_TYPE_LABEL,
        names.CAPACITY_TYPE_LABEL,
        names.ARCH_LABEL,
        names.OS_LABEL,
    ]
    keys = f"""
        variables.pods.map(p, ({selector("p")}.map(k, string(k)) + {node_terms("p")}.map(term,
            term.?matchExpressions.orValue([]).filter(e, !(e.operator in ['NotIn', 'DoesNotExist']))
                .map(e, string(e.key))).map(keys, size(keys) > 0, keys.join(' ')))
            .join(' ')).join(' ').split(' ')
        .filter(k, !(k in {literal(["", names.TEAM_LABEL, *known])}) &&
                   !k.matches({literal(KNOWN_LABELS)}))"""
    return refuse(
        f"size({keys}) > 0",
        f"no node can be launched for the label %s; select by {', '.join(known)} or zone",
        f"{keys}[0]",
    )
