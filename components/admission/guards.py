"""No team reaches another's node, the host, unrequested GPUs or the outside."""

from __future__ import annotations

import json
from dataclasses import dataclass

from gpuyard.components.admission import workload
from gpuyard.components.admission.cel import Expression, literal, refuse
from gpuyard.components.admission.workload import (
    any_container,
    any_key,
    any_pod,
    selector,
    tolerations,
)
from gpuyard.components.objects import Manifest
from gpuyard.infra import names
from gpuyard.infra.jobs import apart_from_others

TEAM = literal(names.TEAM_LABEL)
# These two follow Pod Security's baseline, which judges only pods, and so too late.
CAPABILITIES = """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP
    SETGID SETPCAP SETUID SYS_CHROOT"""
SAFE_SYSCTLS = (
    r"^(kernel\.shm_rmid_forced|net\.ipv4\.(ip_local_(port_range|reserved_ports)|ping_group_range|"
    r"ip_unprivileged_port_start|tcp_(syncookies|keepalive_(time|intvl|probes)|fin_timeout|[rw]mem)))$"
)
SYSTEM_TAINTS = r"^$|^CriticalAddonsOnly$|^karpenter\.sh/|^node-role\.|/unschedulable$"
GPU_VARIABLES = r"^NVIDIA_(VISIBLE_DEVICES|MIG_(CONFIG|MONITOR)_DEVICES|IMEX_CHANNELS)$"

APART = literal(apart_from_others(Expression("variables.team")))


@dataclass(frozen=True)
class Nodes:
    """Where nodes come from, and whether teams share them."""

    karpenter: bool
    shared: bool

    @property
    def owner(self) -> str:
        """CEL for the team label of the nodes that this namespace's pods run on."""
        return literal(names.ALL_TEAMS) if self.shared else "variables.team"

    @property
    def settled(self) -> str:
        """CEL for a Job's pod whose template, judged when it was submitted, still holds."""
        team = f"dyn(object).spec.?nodeSelector[?{TEAM}].orValue('')"
        shared = f"({team} == '{names.ALL_TEAMS}') == {literal(self.shared)}"
        return f"""(
            request.kind.kind == 'Pod' && {workload.BY_CONTROLLER} && {workload.owned_by("Job")}
            {f"&& {team} != '' && {shared}" if self.karpenter else ""})"""


def validations(nodes: Nodes) -> list[Manifest]:
    return [*_host(), *_placement(nodes), *_gpus()]


def _host() -> list[Manifest]:
    confined = """
        s.?seccompProfile.?type.orValue('') == 'Unconfined' ||
        s.?appArmorProfile.?type.orValue('') == 'Unconfined' || has(s.seLinuxOptions) ||
        s.?procMount.orValue('Default') != 'Default' || has(s.windowsOptions)"""
    return [
        refuse(
            any_pod(
                " || ".join(f"p.spec.?host{it}.orValue(false)" for it in ("Network", "PID", "IPC"))
            ),
            "pods cannot share the host's namespaces; remove hostNetwork, hostPID and hostIPC "
            "(/dev/shm is already as large as the pod's memory)",
        ),
        refuse(
            any_container("c.?ports.orValue([]).exists(port, port.?hostPort.orValue(0) != 0)"),
            "pods cannot listen on the host; remove hostPort, and use a Service or port-forward",
        ),
        refuse(
            any_container(f"""has(c.securityContext) && (
                c.securityContext.?privileged.orValue(false) ||
                c.securityContext.?capabilities.?add.orValue([])
                    .exists(added, !(added in {literal(CAPABILITIES.split())})))"""),
            "containers may run as root, but no more; remove privileged and capabilities.add",
        ),
        refuse(
            any_container(f"has(c.securityContext) && [c.securityContext].exists(s, {confined})")
            + " || "
            + any_pod(f"""has(p.spec.securityContext) && [p.spec.securityContext].exists(s,
                {confined} ||
                s.?sysctls.orValue([]).exists(it, !it.name.matches({literal(SAFE_SYSCTLS)})))"""),
            "containers stay confined; remove Unconfined profiles, seLinuxOptions, procMount and "
            "unsafe sysctls",
        ),
    ]


def _placement(nodes: Nodes) -> list[Manifest]:
    ours = f"{selector('p')}[?{TEAM}].orValue('')"
    own_nodes = refuse(
        f"!variables.placed && {any_pod(f'{ours} != {nodes.owner}')} && "
        # It copies a template that was right until `sharing` changed. Its pods are judged.
        "variables.kind != 'ReplicaSet'",
        f"pods run on their own team's nodes; set nodeSelector {names.TEAM_LABEL}: %s",
        nodes.owner,
    )
    terms = "p.spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution"
    own_gpus = refuse(
        any_pod(f"""{workload.containers("p")}.exists(c,
            {literal(names.SLICE)} in {workload.requested("c")}) &&
            !({APART} in {terms}.orValue([]))"""),
        "teams do not share a GPU; add this required podAntiAffinity term: "
        + json.dumps(apart_from_others("%s")),
        "variables.team",
    )
    return [
        *([own_nodes] if nodes.karpenter else [] if nodes.shared else [own_gpus]),
        refuse(
            "!variables.placed && " + any_pod("p.spec.?nodeName.orValue('') != ''"),
            f"pods cannot pick a node; remove nodeName, and select a pool with {names.POOL_LABEL}",
        ),
        refuse(
            any_pod("!(p.spec.?schedulerName.orValue('') in ['', 'default-scheduler'])"),
            "there is one scheduler; remove schedulerName",
        ),
        refuse(
            any_pod(f"""{tolerations("p")}.exists(t,
                t.?key.orValue('').matches({literal(SYSTEM_TAINTS)}))"""),
            "pods cannot tolerate every taint, or the system's; remove that toleration",
        ),
        # Anti-affinity binds both ways: one pod could keep every other team out of a zone.
        refuse(
            any_pod(f"""{terms}.orValue([]).exists(term,
                (has(term.namespaces) || has(term.namespaceSelector))
                {"" if nodes.karpenter else f"&& term != {APART}"})"""),
            "required podAntiAffinity applies within the team; remove namespaces and "
            "namespaceSelector from it",
        ),
        refuse(
            # The API server gives pods a cluster's default class, if it has one.
            "(variables.kind != 'Pod' || variables.byMember) && "
            + any_pod("p.spec.?priorityClassName.orValue('') != ''")
            + " || "
            + any_pod("p.spec.?priorityClassName.orValue('').startsWith('system-')"),
            "pods cannot outrank others; remove priorityClassName. To let a job give way to the "
            f"team's others, label it {names.PRIORITY_LABEL}: low",
        ),
    ]


def _gpus() -> list[Manifest]:
    mend = f"ask for GPUs with resources.limits {names.GPU}"
    return [
        refuse(
            any_container(f"""c.?env.orValue([]).exists(e,
                e.name.matches({literal(GPU_VARIABLES)}) &&
                !(e.?value.orValue('') in ['none', 'void']))"""),
            f"NVIDIA_VISIBLE_DEVICES and its kin reach GPUs that are not the pod's; {mend}",
        ),
        refuse(
            any_container("""c.?volumeMounts.orValue([])
                .exists(m, m.mountPath.contains('nvidia-container-devices'))""")
            + f" || {any_key(r'(^|[.])cdi[.]k8s[.]io/')} || "
            + any_pod("has(p.spec.resourceClaims)"),
            f"devices cannot be taken by mount, CDI annotation or resourceClaims; {mend}",
        ),
        refuse(
            any_pod("!(p.spec.?runtimeClassName.orValue('') in ['', 'nvidia'])"),
            "the default runtime already serves GPUs; remove runtimeClassName",
        ),
    ]


def services() -> list[Manifest]:
    return [
        refuse(
            "object.spec.type in ['LoadBalancer', 'NodePort'] || has(object.spec.externalIPs)",
            "services stay inside the team; use type ClusterIP without externalIPs, and reach it "
            "with kubectl port-forward",
        )
    ]
