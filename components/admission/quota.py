"""No work runs outside its team's queue."""

from gpuyard.components.admission.cel import literal, refuse
from gpuyard.components.admission.workload import any_key, any_pod
from gpuyard.components.objects import Manifest
from gpuyard.infra import names

KUEUE_INTERNALS = (
    r"^kueue\.x-k8s\.io/(prebuilt-|elastic-|workload-|priority-boost|podset-|pod-group|multikueue|"
    r"admission|is-group|job-uid)"
)
MAX_GRACE_SECONDS = 900


def _any_label_outside(label: str, values: list[str]) -> str:
    value = f"m.?labels[?{literal(label)}].orValue({literal(values[0])})"
    return f"variables.metadata.exists(m, !({value} in {literal(values)}))"


def validations() -> list[Manifest]:
    owners = "{}.metadata.?ownerReferences.orValue([])"
    # Suspending a Job and letting Kueue resume it would also restart its deadline.
    frozen = "suspend parallelism completions template replicatedJobs activeDeadlineSeconds"
    changed = " || ".join(
        f"variables.it.spec.?{k} != dyn(oldObject).spec.?{k}" for k in frozen.split()
    )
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
                {any_key(KUEUE_INTERNALS)}""",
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
            f"oldObject != null && variables.kind in ['Job', 'JobSet'] && ({changed})",
            "the queue starts a job as it was submitted; to change it, delete and resubmit it",
        ),
        refuse(
            any_pod(f"""has(p.spec.resources) ||
                p.spec.?terminationGracePeriodSeconds.orValue(0) > {MAX_GRACE_SECONDS}"""),
            "pods give back their share when told to; set resources on containers, and keep "
            f"terminationGracePeriodSeconds within {MAX_GRACE_SECONDS}",
        ),
    ]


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
