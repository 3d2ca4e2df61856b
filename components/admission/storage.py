"""No team reaches another's volumes or images."""

from gpuyard.components.admission.cel import literal, refuse
from gpuyard.components.admission.workload import any_container, any_pod
from gpuyard.components.objects import Manifest
from gpuyard.infra import names

VOLUMES = "configMap downwardAPI emptyDir ephemeral persistentVolumeClaim projected secret"


def _listed(annotation: str) -> str:
    return f"variables.notes[?{literal(annotation)}].orValue('').split(',')"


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


def validations() -> list[Manifest]:
    registry = f"variables.notes[?{literal(names.REGISTRY_ANNOTATION)}]"
    repositories = _listed(names.REPOSITORIES_ANNOTATION)
    return [
        refuse(
            any_pod(f"""p.spec.?volumes.orValue([]).exists(v,
                v.exists(k, !(k in {literal(["name", *VOLUMES.split()])})))"""),
            f"volumes may be {', '.join(VOLUMES.split())}; use a claim in place of hostPath, nfs "
            "or csi",
        ),
        _refuse_claim(
            any_pod(f"""p.spec.?volumes.orValue([]).exists(v,
                has(v.ephemeral) && {_claim_escapes("v.ephemeral.volumeClaimTemplate.spec")})""")
            + f""" || variables.kind == 'StatefulSet' &&
                variables.it.spec.?volumeClaimTemplates.orValue([])
                    .exists(claim, {_claim_escapes("claim.spec")})"""
        ),
        # Nodes pull with their own role, which can read every team's repository.
        refuse(
            f"{registry}.hasValue() && "
            + any_container(f"""
                c.?image.orValue('').lowerAscii().trim().startsWith({registry}.value()) &&
                !(c.image.find('/[^:@]*').replace('/', '', 1) in {repositories})"""),
            "of this account's images, the team may run those in %s; push yours there, or ask for "
            "a grant",
            f"{repositories}.join(', ')",
        ),
    ]


def claims() -> list[Manifest]:
    """A bound claim has a volumeName, and may still be resized or labelled."""
    beta = "object.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'].hasValue()"
    unbound = "(oldObject == null || oldObject.spec.?volumeName != object.spec.?volumeName)"
    return [_refuse_claim(f"{beta} || {unbound} && {_claim_escapes('object.spec')}")]


def kept_claims() -> list[Manifest]:
    """Only an admin could bind the team's bucket or file system again."""
    ours = literal([names.BUCKET_CLAIM, names.FILE_SYSTEM_CLAIM])
    chosen = "oldObject.metadata.?annotations[?'pv.kubernetes.io/bound-by-controller'].hasValue()"
    return [
        refuse(
            f"oldObject.metadata.name in {ours} && has(oldObject.spec.volumeName) && !{chosen}",
            "this claim is the team's storage; delete files in it instead",
        )
    ]
