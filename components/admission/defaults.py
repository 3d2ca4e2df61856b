"""What is filled in so that a plain Job works."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gpuyard.components.admission import workload
from gpuyard.components.admission.cel import literal, record, squeeze
from gpuyard.components.admission.fit import POOL, TYPE
from gpuyard.components.admission.guards import APART, Nodes
from gpuyard.components.admission.workload import selector, tolerations
from gpuyard.components.kueue import TENANT_NAMESPACES
from gpuyard.components.objects import Manifest
from gpuyard.infra import names
from gpuyard.infra.jobs import IGNORE_LOST_PODS
from gpuyard.infra.model import seconds
from gpuyard.infra.spec.pool import Pool

SHM = "gpuyard-shm"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

VARIABLES = {
    # An image built for x86 crashes on Arm, so Arm pools are used only where nothing else is left.
    "native": """
        variables.able.map(able, able.exists(o, o.pool.arch == 'amd64') ?
            able.filter(o, o.pool.arch == 'amd64') : able)""",
    "costs": "variables.native.map(pools, pools.map(o, o.nodes.map(n, double(n.cost)).min()))",
    # Kueue tries pools in one fixed order. Dropping those before the cheapest puts that one first.
    "chosen": """
        variables.native.transformList(i, pools, pools.transformList(j, o,
            j >= variables.costs[i].indexOf(variables.costs[i].min()), o))""",
}


class Fill(NamedTuple):
    """Sets `path`, within each template `p` at index `i`, to `value` where `when` holds."""

    path: str
    value: str
    when: str = "true"


def _escaped(key: str) -> str:
    return key.replace("/", "~1")


def _ensure(path: str, empty: str = "{}") -> Fill:
    """JSON Patch creates no parents."""
    return Fill(path, empty, f"!p{path.replace('/', '.?')}.hasValue()")


def _merged(under: str, over: str) -> str:
    """Two maps as one."""
    return f"""
        ({under}.map(k, !(k in {over}), string(k)) + {over}.map(k, string(k)))
            .transformMapEntry(_, k, {{k: k in {over} ? dyn({over}[k]) : dyn({under}[k])}})"""


def _each_container(when: str, key: str, value: str) -> str:
    """Follows a list of containers `c`, and sets one field of some."""
    changed = _merged("c", "field")
    return f".map(c, {when} ? dyn([{{'{key}': {value}}}].map(field, {changed})[0]) : c)"


def _pools() -> list[Fill]:
    """Tolerations choose among Kueue's flavors, and leave the pod's own affinity as it is."""
    ours = literal([names.POOL_LABEL, names.GPU])
    gpu = literal({**names.GPU_TAINT, "operator": "Exists"})
    value = f"""
        dyn({tolerations("p")}.filter(t, !(t.?key.orValue('') in {ours}))) +
        dyn(variables.resource[i] == 'cpu' ? [] : [{gpu}]) +
        dyn(variables.chosen[i].map(o, {{
            'key': {POOL}, 'operator': 'Equal', 'value': string(o.pool.name), 'effect': 'NoSchedule'
        }}))"""
    return [Fill("/spec/tolerations", value, "size(variables.chosen[i]) > 0")]


def _containers() -> list[Fill]:
    """Requests where there are only limits, and /dev/shm.

    Its usual 64 MB is too little for data loaders and NCCL. MPS mounts its own.
    """
    requests = _merged("c.resources.limits", "c.resources.?requests.orValue({})")
    resources = _merged("c.resources", f"{{'requests': {requests}}}")
    requesting = _each_container(workload.LIMIT_WITHOUT_REQUEST, "resources", resources)

    mounts, volumes = "c.?volumeMounts.orValue([])", "p.spec.?volumes.orValue([])"
    lacks = f"!{mounts}.exists(m, m.mountPath in ['/dev/shm', '/dev/shm/'])"
    wanted = f"""
        !{volumes}.exists(v, v.name == '{SHM}') && !variables.chosen[i].exists(o, o.pool.mps)"""
    volume = literal({"name": SHM, "emptyDir": {"medium": "Memory"}})
    mount = literal({"name": SHM, "mountPath": "/dev/shm"})
    mounting = _each_container(f"{lacks} && {wanted}", "volumeMounts", f"dyn({mounts}) + [{mount}]")
    return [
        Fill(
            "/spec/volumes",
            f"dyn({volumes}) + [{volume}]",
            f"p.spec.containers.exists(c, {lacks}) && {wanted}",
        ),
        Fill("/spec/containers", f"p.spec.containers{requesting}{mounting}"),
        Fill(
            "/spec/initContainers",
            f"p.spec.initContainers{requesting}",
            "has(p.spec.initContainers)",
        ),
    ]


def _packing(nodes: Nodes) -> list[Fill]:
    """The scheduler spreads pods, which keeps every shared GPU part-used and none free to go."""
    neighbours = {"namespaceSelector": TENANT_NAMESPACES} if nodes.shared else {}
    term = {"topologyKey": names.HOSTNAME_LABEL, "labelSelector": {}, **neighbours}
    together = literal({PREFERRED: [{"weight": 100, "podAffinityTerm": term}]})
    when = """
        variables.chosen[i].exists(o, o.pool.perGpu > 1) &&
        !p.spec.?affinity.?podAffinity.hasValue()"""
    return [Fill("/spec/affinity/podAffinity", together, when)]


def _karpenter(nodes: Nodes) -> list[Fill]:
    team = literal(names.TEAM_LABEL)
    preferred = f"p.spec.?affinity.?nodeAffinity.?{PREFERRED}.orValue([])"
    cheapest = """
        variables.chosen[i].map(o, o.nodes.filter(n,
            n.cost <= o.nodes.map(m, double(m.cost)).min() + 1e-9)[0].name)"""
    term = record(key=TYPE, operator="'In'", values=cheapest)
    preference = record(weight="50", preference=f"{{'matchExpressions': [{term}]}}")
    return [
        _ensure("/spec/nodeSelector"),
        Fill(
            f"/spec/nodeSelector/{_escaped(names.TEAM_LABEL)}",
            nodes.owner,
            # Another team's name is left for the guard to refuse.
            f"{selector('p')}[?{team}].orValue('') in ['', variables.team, '{names.ALL_TEAMS}']",
        ),
        Fill("/metadata", "{}", "size(p.metadata) == 0"),
        _ensure("/metadata/annotations"),
        Fill(f"/metadata/annotations/{_escaped(names.DO_NOT_DISRUPT)}", "'true'"),
        # Karpenter minimises nodes, not price: two one-GPU pods would get one four-GPU node.
        _ensure("/spec/affinity/nodeAffinity"),
        Fill(
            f"/spec/affinity/nodeAffinity/{PREFERRED}",
            f"dyn({preferred}) + [{preference}]",
            f"""variables.chosen[i].exists(o, size(o.pool.nodes) > 1) &&
                !{preferred}.exists(t, t.preference.?matchExpressions.orValue([])
                    .exists(e, e.key == {TYPE}))""",
        ),
    ]


def _existing(nodes: Nodes) -> list[Fill]:
    """These nodes have neither a pool's label nor a team's."""
    own = f"{selector('p')}.transformMap(k, v, k != {POOL}, v)"
    theirs = "variables.chosen[i][0].pool.selector"
    translated = Fill(
        "/spec/nodeSelector",
        _merged(own, theirs),
        f"{POOL} in {selector('p')} && size(variables.chosen[i]) > 0 && !({POOL} in {theirs})",
    )
    if nodes.shared:
        return [translated]
    terms = f"p.spec.?affinity.?podAntiAffinity.?{REQUIRED}.orValue([])"
    when = f"variables.resource[i] == {literal(names.SLICE)} && !({APART} in {terms})"
    parent = _ensure("/spec/affinity/podAntiAffinity")
    return [
        translated,
        parent._replace(when=f"{when} && {parent.when}"),
        Fill(f"/spec/affinity/podAntiAffinity/{REQUIRED}", f"dyn({terms}) + [{APART}]", when),
    ]


def _retries() -> list[Fill]:
    when = """
        'job' in p && !has(p.job.podFailurePolicy) &&
        p.spec.?restartPolicy.orValue('') == 'Never'"""
    return [
        Fill("../podFailurePolicy", literal(IGNORE_LOST_PODS), when),
        # The policy requires it. It also keeps two pods from writing one checkpoint.
        Fill("../podReplacementPolicy", "'Failed'", when),
    ]


def _patch(fill: Fill) -> str:
    beside = fill.path.removeprefix("..")
    base = "p.path" if beside == fill.path else "p.path.substring(0, p.path.lastIndexOf('/'))"
    patch = f"JSONPatch{{op: 'add', path: {base} + '{beside}', value: {fill.value}}}"
    return f"variables.pods.transformList(i, p, {fill.when}, {patch})"


def _mutation(expression: str) -> Manifest:
    return {"patchType": "JSONPatch", "jsonPatch": {"expression": squeeze(expression)}}


def mutation(nodes: Nodes) -> Manifest:
    """One for all: the API server copies the object, and evaluates the variables, for each."""
    placement = _karpenter(nodes) if nodes.karpenter else _existing(nodes)
    fills = [
        _ensure("/spec/affinity"),
        *_pools(),
        *placement,
        *_packing(nodes),
        *_containers(),
        *_retries(),
    ]
    return _mutation(" + ".join(map(_patch, fills)))


def deadline(pools: Mapping[str, Pool]) -> Manifest | None:
    """Applies `maxRunTime` to a Job, or to any other pod, once Kueue has chosen its pool."""
    limits = [
        {"selector": pool.selector(name), "seconds": seconds(pool.max_run_time)}
        for name, pool in pools.items()
        if pool.max_run_time
    ]
    if not limits:
        return None
    return _mutation(f"""
        {literal(limits)}.map(limit,
            limit.selector.all(k, v, {selector("variables.pods[0]")}[?k].orValue('') == v) &&
            variables.it.spec.?activeDeadlineSeconds.orValue(limit.seconds + 1) > limit.seconds,
            JSONPatch{{op: 'add', path: '/spec/activeDeadlineSeconds', value: limit.seconds}})""")
