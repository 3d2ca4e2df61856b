"""The CEL variables through which one rule reads every kind of object that bears pods."""

from gpuyard.components.admission.cel import literal, record
from gpuyard.infra import names

# Work that members submit. ReplicaSets are not mutated: a Deployment makes one after another
# until it has one whose template equals its own.
EDITABLE = {"apps": ["deployments", "statefulsets"], "batch": ["cronjobs"]}
OWNERS = EDITABLE | {"batch": ["jobs", "cronjobs"], "jobset.x-k8s.io": ["jobsets"]}
SUBMITTED = OWNERS | {"": ["pods"]}
POD_BEARING = OWNERS | {
    "": ["pods/ephemeralcontainers", "podtemplates", "replicationcontrollers"],
    "apps": ["deployments", "statefulsets", "replicasets", "daemonsets"],
}

# A team's service accounts are members too.
BY_CONTROLLER = f"""
    (request.userInfo.username.startsWith('system:') &&
     !request.userInfo.username.startsWith('system:serviceaccount:{names.NAMESPACE_PREFIX}'))"""
SPEC_CHANGES = "dyn(object).?spec != dyn(oldObject).?spec"

# Kubernetes gives the container `c` its limit as its request, but Kueue counts the LimitRange's.
LIMIT_WITHOUT_REQUEST = """
    ['cpu', 'memory'].exists(r,
        c.?resources.?limits[?r].hasValue() && !c.resources.?requests[?r].hasValue())"""


def owned_by(*kinds: str) -> str:
    return f"object.metadata.?ownerReferences.orValue([]).exists(r, r.kind in {literal(kinds)})"


def _template(path: str, template: str, count: str = "1", **more: str) -> str:
    return record(
        path=path,
        spec=f"{template}.spec",
        metadata=f"{template}.?metadata.orValue({{}})",
        count=count,
        **more,
    )


def _job(path: str, spec: str, copies: str = "1") -> str:
    at_once = f"int({spec}.?parallelism.orValue(1))"
    count = f"{copies} * [{at_once}, int({spec}.?completions.orValue({at_once}))].min()"
    return _template(f"{path} + '/spec/template'", f"{spec}.template", count, job=spec)


_JOB_OF_SET = _job(
    "'/spec/replicatedJobs/' + string(i) + '/template'",
    "job.template.spec",
    "int(job.?replicas.orValue(1))",
)

VARIABLES = {
    "team": f"namespaceObject.metadata.labels[{literal(names.TEAM_LABEL)}]",
    "notes": """
        has(namespaceObject.metadata.annotations) ? namespaceObject.metadata.annotations : {}""",
    "kind": "request.kind.kind",
    "it": "dyn(object)",
    # Each pod template: its JSON path, and how many of its pods must run together.
    "pods": f"""
        variables.kind == 'Job' ? [{_job("''", "variables.it.spec")}] :
        variables.kind == 'Pod' ? [{_template("''", "variables.it")}] :
        variables.kind == 'CronJob' ?
            [{_job("'/spec/jobTemplate'", "variables.it.spec.jobTemplate.spec")}] :
        variables.kind == 'JobSet' ?
            variables.it.spec.?replicatedJobs.orValue([]).transformList(i, job, {_JOB_OF_SET}) :
        variables.kind == 'PodTemplate' ? [{_template("'/template'", "variables.it.template")}] :
        [{
        _template(
            "'/spec/template'",
            "variables.it.spec.template",
            "variables.kind == 'StatefulSet' ? int(variables.it.spec.replicas) : 1",
        )
    }]""",
}


def containers(pod: str) -> str:
    """Every container of a template, of whichever list."""
    lists = ("containers", "initContainers", "ephemeralContainers")
    return "(" + " + ".join(f"dyn({pod}.spec.?{key}.orValue([]))" for key in lists) + ")"


def requested(container: str) -> str:
    """The names of the resources that a container asks for."""
    return f"""({container}.?resources.?requests.orValue({{}}).map(r, string(r)) +
                {container}.?resources.?limits.orValue({{}}).map(r, string(r)))"""


def selector(pod: str) -> str:
    return f"{pod}.spec.?nodeSelector.orValue({{}})"


def tolerations(pod: str) -> str:
    return f"{pod}.spec.?tolerations.orValue([])"


def node_terms(pod: str) -> str:
    """The alternatives of a template's required node affinity."""
    return (
        f"{pod}.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution"
        ".?nodeSelectorTerms.orValue([])"
    )


def any_pod(condition: str) -> str:
    return f"variables.pods.exists(p, {condition})"


def any_container(condition: str) -> str:
    return f"variables.containers.exists(all, all.exists(c, {condition}))"


def any_key(pattern: str) -> str:
    return f"""
        variables.metadata.exists(m,
            m.?labels.orValue({{}}).exists(k, k.matches({literal(pattern)})) ||
            m.?annotations.orValue({{}}).exists(k, k.matches({literal(pattern)})))"""


# What the guards read, beside VARIABLES.
DETAILS = {
    "containers": f"variables.pods.map(p, {containers('p')})",
    "metadata": """
        [dyn(object.metadata)] + variables.pods.map(p, p.metadata) +
        (variables.kind == 'CronJob' ? [variables.it.spec.jobTemplate.?metadata.orValue({})] : []) +
        (variables.kind == 'JobSet' ? variables.it.spec.?replicatedJobs.orValue([])
            .map(job, job.template.?metadata.orValue({})) : [])""",
    "byMember": f"!{BY_CONTROLLER}",
    "placed": f"""
        request.operation == 'UPDATE' && (variables.kind == 'Pod' || !({SPEC_CHANGES}))""",
}
