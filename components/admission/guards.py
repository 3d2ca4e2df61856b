"""What no team may do: reach another's node or images, the host, unrequested GPUs, or past its quota."""

from __future__ import annotations

from dataclasses import dataclass

from gpuyard.components.admission import workload
from gpuyard.components.admission.cel import literal, record, refuse
from gpuyard.components.admission.workload import BY_CONTROLLER, selector, tolerations
from gpuyard.components.objects import Manifest
from gpuyard.infra import names

TEAM = literal(names.TEAM_LABEL)
VOLUMES = "configMap downwardAPI emptyDir ephemeral persistentVolumeClaim projected secret"
# These two follow Pod Security's baseline, which judges only pods, and so too late.
CAPABILITIES = """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP
    SETGID SETPCAP SETUID SYS_CHROOT"""
SAFE_SYSCTLS = (
    r"^(kernel\.shm_rmid_forced|net\.ipv4\.(ip_local_(port_range|reserved_ports)|ping_group_range|"
    r"ip_unprivileged_port_start|tcp_(syncookies|keepalive_(time|intvl|probes)|fin_timeout|[rw]mem)))$"
)
SYSTEM_TAINTS = r"^$|^CriticalAddonsOnly$|^karpenter\.sh/|^node-role\.|/unschedulable$"
GPU_VARIABLES = r"^NVIDIA_(VISIBLE_DEVICES|MIG_(CONFIG|MONITOR)_DEVICES|IMEX_CHANNELS)$"
KUEUE_INTERNALS = (
    r"^kueue\.x-k8s\.io/(prebuilt-|elastic-|workload-|priority-boost|podset-|pod-group|multikueue|"
    r"admission|is-group|job-uid)"
)
MAX_GRACE_SECONDS = 900

_OTHER_TEAMS = record(key=TEAM, operator="'NotIn'", values="[variables.team]")
_ANY_TEAM = literal({"key": names.TEAM_LABEL, "operator": "Exists"})
# An anti-affinity term: no node that runs a pod of another team.
APART = record(
    topologyKey="'kubernetes.io/hostname'",
    labelSelector="{}",
    namespaceSelector=f"{{'matchExpressions': [dyn({_ANY_TEAM}), dyn({_OTHER_TEAMS})]}}",
)


@dataclass(frozen=True)
class Nodes:
    """Where nodes come from, and whether teams share them."""

    karpenter: bool
    shared: bool

    @property
    def owner(self) -> str:
        """CEL for the team label of the nodes that this namespace's pods run on."""
        return literal(names.ALL_TEAMS) if self.shared else "variables.team"


def _listed(annotation: str) -> str:
    return f"variables.notes[?{literal(annotation)}].orValue('').split(',')"


def _any_pod(condition: str) -> str:
    return f"variables.pods.exists(p, {condition})"


def _any_container(condition: str) -> str:
    return f"variables.containers.exists(all, all.exists(c, {condition}))"


def _any_key(pattern: str) -> str:
    return f"""
        variables.metadata.exists(m,
            m.?labels.orValue({{}}).exists(k, k.matches({literal(pattern)})) ||
            m.?annotations.orValue({{}}).exists(k, k.matches({literal(pattern)})))"""


def _any_label_outside(label: str, values: list[str]) -> str:
    value = f"m.?labels[?{literal(label)}].orValue({literal(values[0])})"
    return f"variables.metadata.exists(m, !({value} in {literal(values)}))"


VARIABLES = {
    "containers": f"variables.pods.map(p, {workload.containers('p')})",
    "metadata": """
        [dyn(object.metadata)] + variables.pods.map(p, p.metadata) +
        (variables.kind == 'CronJob' ? [variables.it.spec.jobTemplate.?metadata.orValue({})] : []) +
        (variables.kind == 'JobSet' ? variables.it.spec.?replicatedJobs.orValue([])
            .map(job, job.template.?metadata.orValue({})) : [])""",
    "byMember": f"!{BY_CONTROLLER}",
    "placed": f"""
        request.operation == 'UPDATE' && (variables.kind == 'Pod' || !({workload.SPEC_CHANGES}))""",
}


def validations(nodes: Nodes) -> list[Manifest]:
    return [*_host(), *_placement(nodes), *_gpus(), *_data(), *_quota()]


def _host() -> list[Manifest]:
    confined = """
        s.?seccompProfile.?type.orValue('') == 'Unconfined' ||
        s.?appArmorProfile.?type.orValue('') == 'Unconfined' || has(s.seLinuxOptions) ||
        s.?procMount.orValue('Default') != 'Default' || has(s.windowsOptions)"""
    return [
        refuse(
            _any_pod(
                " || ".join(f"p.spec.?host{it}.orValue(false)" for it in ("Network", "PID", "IPC"))
            ),
            "pods cannot share the host's namespaces; remove hostNetwork, hostPID and hostIPC "
            "(/dev/shm is already as large as the pod's memory)",
        ),
        refuse(
            _any_container("c.?ports.orValue([]).exists(port, port.?hostPort.orValue(0) != 0)"),
            "pods cannot listen on the host; remove hostPort, and use a Service or port-forward",
        ),
        refuse(
            _any_container(f"""has(c.securityContext) && (
                c.securityContext.?privileged.orValue(false) ||
                c.securityContext.?capabilities.?add.orValue([])
                    .exists(added, !(added in {literal(CAPABILITIES.split())})))"""),
            "containers may run as root, but no more; remove privileged and capabilities.add",
        ),
        refuse(
            _any_container(f"has(c.securityContext) && [c.securityContext].exists(s, {confined})")
            + " || "
            + _any_pod(f"""has(p.spec.securityContext) && [p.spec.securityContext].exists(s,
                {confined} ||
                s.?sysctls.orValue([]).exists(it, !it.name.matches({literal(SAFE_SYSCTLS)})))"""),
            "containers stay confined; remove Unconfined profiles, seLinuxOptions, procMount and "
            "unsafe sysctls",
        ),
    ]


def _placement(nodes: Nodes) -> list[Manifest]:
    ours = f"{selector('p')}[?{TEAM}].orValue('')"
    own_nodes = refuse(
        f"!variables.placed && {_any_pod(f'{ours} != {nodes.owner}')} && "
        # A controller copies templates that were right until `sharing` changed.
        "(variables.kind == 'Pod' || variables.byMember)",
        f"pods run on their own team's nodes; set nodeSelector {names.TEAM_LABEL}: %s",
        nodes.owner,
    )
    terms = "p.spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution"
    own_gpus = refuse(
        _any_pod(f"""{workload.containers("p")}.exists(c,
            {literal(names.SLICE)} in {workload.requested("c")}) &&
            !({APART} in {terms}.orValue([]))"""),
        "teams do not share a GPU; add this required podAntiAffinity term: "
        "{topologyKey: kubernetes.io/hostname, labelSelector: {}, namespaceSelector: "
        f"{{matchExpressions: [{{key: {names.TEAM_LABEL}, operator: Exists}}, "
        f"{{key: {names.TEAM_LABEL}, operator: NotIn, values: [%s]}}]}}}}",
        "variables.team",
    )
    return [
        *([own_nodes] if nodes.karpenter else [] if nodes.shared else [own_gpus]),
        refuse(
            "!variables.placed && " + _any_pod("p.spec.?nodeName.orValue('') != ''"),
            f"pods cannot pick a node; remove nodeName, and select a pool with {names.POOL_LABEL}",
        ),
        refuse(
            _any_pod("!(p.spec.?schedulerName.orValue('') in ['', 'default-scheduler'])"),
            "there is one scheduler; remove schedulerName",
        ),
        refuse(
            _any_pod(f"""{tolerations("p")}.exists(t,
                t.?key.orValue('').matches({literal(SYSTEM_TAINTS)}))"""),
            "pods cannot tolerate every taint, or the system's; remove that toleration",
        ),
        # Anti-affinity binds both ways: one pod could keep every other team out of a zone.
        refuse(
            _any_pod(f"""{terms}.orValue([]).exists(term,
                (has(term.namespaces) || has(term.namespaceSelector))
                {"" if nodes.karpenter else f"&& term != {APART}"})"""),
            "required podAntiAffinity applies within the team; remove namespaces and "
            "namespaceSelector from it",
        ),
        refuse(
            # The API server gives pods a cluster's default class, if it has one.
            "(variables.kind != 'Pod' || variables.byMember) && "
            + _any_pod("p.spec.?priorityClassName.orValue('') != ''")
            + " || "
            + _any_pod("p.spec.?priorityClassName.orValue('').startsWith('system-')"),
            "pods cannot outrank others; remove priorityClassName. To let a job give way to the "
            f"team's others, label it {names.PRIORITY_LABEL}: low",
        ),
    ]


def _gpus() -> list[Manifest]:
    mend = f"ask for GPUs with resources.limits {names.GPU}"
    return [
        refuse(
            _any_container(f"""c.?env.orValue([]).exists(e,
                e.name.matches({literal(GPU_VARIABLES)}) &&
                !(e.?value.orValue('') in ['none', 'void']))"""),
            f"NVIDIA_VISIBLE_DEVICES and its kin reach GPUs that are not the pod's; {mend}",
        ),
        refuse(
            _any_container("""c.?volumeMounts.orValue([])
                .exists(m, m.mountPath.contains('nvidia-container-devices'))""")
            + f" || {_any_key(r'(^|[.])cdi[.]k8s[.]io/')} || "
            + _any_pod("has(p.spec.resourceClaims)"),
            f"devices cannot be taken by mount, CDI annotation or resourceClaims; {mend}",
        ),
        refuse(
            _any_pod("!(p.spec.?runtimeClassName.orValue('') in ['', 'nvidia'])"),
            "the default runtime already serves GPUs; remove runtimeClassName",
        ),
    ]


def _claim_escapes(spec: str) -> str:
    """Whether a claim could bind to a volume that is not its own."""
    classes = _listed(names.STORAGE_CLASSES_ANNOTATION)
    return f"""(
        {spec}.?volumeName.orValue('') != '' || has({spec}.selector) ||
        {spec}.?dataSourceRef.?namespace.hasValue() ||
        has({spec}.storageClassName) &&
            ({spec}.storageClassName == '' ||
             {classes} != [''] && !({spec}.storageClassName in {classes})))"""


def _refuse_claim(when: str) -> Manifest:
    return refuse(
        when,
        "a claim gets a new volume from one of the team's storage classes (%s); set "
        "storageClassName or leave it out, and remove volumeName and selector",
        f"variables.notes[?{literal(names.STORAGE_CLASSES_ANNOTATION)}].orValue('any')",
    )


def _data() -> list[Manifest]:
    registry = f"variables.notes[?{literal(names.REGISTRY_ANNOTATION)}]"
    repositories = _listed(names.REPOSITORIES_ANNOTATION)
    return [
        refuse(
            _any_pod(f"""p.spec.?volumes.orValue([]).exists(v,
                v.exists(k, !(k in {literal(["name", *VOLUMES.split()])})))"""),
            f"volumes may be {', '.join(VOLUMES.split())}; use a claim in place of hostPath, nfs "
            "or csi",
        ),
        _refuse_claim(
            _any_pod(f"""p.spec.?volumes.orValue([]).exists(v,
                has(v.ephemeral) && {_claim_escapes("v.ephemeral.volumeClaimTemplate.spec")})""")
            + f""" || variables.kind == 'StatefulSet' &&
                variables.it.spec.?volumeClaimTemplates.orValue([])
                    .exists(claim, {_claim_escapes("claim.spec")})"""
        ),
        # Nodes pull with their own role, which can read every team's repository.
        refuse(
            f"{registry}.hasValue() && "
            + _any_container(f"""
                c.?image.orValue('').lowerAscii().trim().startsWith({registry}.value()) &&
                !(c.image.find('/[^:@]*').replace('/', '', 1) in {repositories})"""),
            "of this account's images, the team may run those in %s; push yours there, or ask for "
            "a grant",
            f"{repositories}.join(', ')",
        ),
    ]


def _quota() -> list[Manifest]:
    owners = "{}.metadata.?ownerReferences.orValue([])"
    frozen = ("parallelism", "completions", "template", "replicatedJobs", "activeDeadlineSeconds")
    changed = " || ".join(f"variables.it.spec.?{k} != dyn(oldObject).spec.?{k}" for k in frozen)
    return [
        refuse(
            _any_label_outside(names.QUEUE_LABEL, [names.QUEUE]),
            f'the team has one queue, "{names.QUEUE}"; remove the label {names.QUEUE_LABEL}',
        ),
        refuse(
            _any_label_outside(names.PRIORITY_LABEL, list(names.PRIORITIES)),
            f"no such priority; set {names.PRIORITY_LABEL} to {' or '.join(names.PRIORITIES)}",
        ),
        refuse(
            f"""variables.byMember && (variables.kind != 'Pod' || oldObject == null) &&
                {_any_key(KUEUE_INTERNALS)}""",
            "that kueue.x-k8s.io label or annotation is for Kueue to set; remove it",
        ),
        # Kueue leaves alone whatever has an owner that it manages.
        refuse(
            f"""variables.byMember && ('orphan' in object.metadata.?finalizers.orValue([]) ||
                (oldObject == null ? {owners.format("object")}.exists(r, r.kind != 'CronJob') :
                 {owners.format("object")} != {owners.format("oldObject")}))""",
            "work is queued through its owner, so it cannot choose one; remove ownerReferences "
            "and the orphan finalizer",
        ),
        refuse(
            f"""oldObject != null && variables.kind in ['Job', 'JobSet'] && ({changed} ||
                dyn(oldObject).spec.?suspend.orValue(false) &&
                !variables.it.spec.?suspend.orValue(false))""",
            "the queue starts a job, as it was submitted; to change it, delete it and submit it again",
        ),
        refuse(
            _any_pod(f"""has(p.spec.resources) ||
                p.spec.?terminationGracePeriodSeconds.orValue(0) > {MAX_GRACE_SECONDS}"""),
            "pods give back their share when told to; set resources on containers, and keep "
            f"terminationGracePeriodSeconds within {MAX_GRACE_SECONDS}",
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


def claims() -> list[Manifest]:
    """A bound claim has a volumeName, and may still be resized or labelled."""
    beta = "object.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'].hasValue()"
    unbound = "(oldObject == null || oldObject.spec.?volumeName != object.spec.?volumeName)"
    return [_refuse_claim(f"{beta} || {unbound} && {_claim_escapes('object.spec')}")]


def deletions() -> list[Manifest]:
    """Orphaned pods would run on after Kueue has released their quota."""
    return [
        refuse(
            """(dyn(request).options.?orphanDependents.orValue(false) ||
                dyn(request).options.?propagationPolicy
                    .orValue(request.kind.kind == 'Job' ? 'Orphan' : '') == 'Orphan') &&
               (request.kind.kind != 'Job' || dyn(oldObject).?status.?active.orValue(0) > 0)""",
            "its pods would run on outside the quota; delete it with propagationPolicy Background, "
            "as kubectl does",
        )
    ]
