"""The admission policies of every team's namespace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from gpuyard.components import objects
from gpuyard.components.admission import defaults, fit, guards, quota, refusals, storage, workload
from gpuyard.components.admission.cel import named
from gpuyard.components.admission.workload import BY_CONTROLLER, SPEC_CHANGES, owned_by
from gpuyard.components.kueue import TENANT_NAMESPACES
from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.infra import names
from gpuyard.infra.capacity import Allocation

GROUP = "admissionregistration.k8s.io"
MUTATING_VERSIONS = ("v1", "v1beta1", "v1alpha1")
WRITES = ("CREATE", "UPDATE")


class Admission(pulumi.ComponentResource):
    """Fills in what a plain Job leaves out, and refuses what would leak or could never run.

    Whatever is filled in is also checked, so a cluster that does not mutate refuses rather
    than leaks. By default it mutates wherever there is Karpenter, and elsewhere from 1.36.
    """

    namespace: pulumi.Resource
    """gpuyard's own, where members can read how the pools are divided."""
    bindings: list[pulumi.Resource]

    def __init__(
        self,
        name: str,
        *,
        allocations: Mapping[str, Allocation],
        kubernetes: str,
        shared_nodes: bool = False,
        karpenter: bool = True,
        mutate: bool | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Admission", name, None, opts)
        nodes = guards.Nodes(karpenter, shared_nodes)
        fitting = workload.VARIABLES | fit.variables(allocations, karpenter)
        minor = int(kubernetes.split(".")[1])

        self.bindings = [
            self._policy(name, key, "Validating", "v1", spec, validationActions=["Deny"])
            for key, spec in validating(nodes, fitting).items()
        ]
        if mutate or (mutate is None and (karpenter or minor >= 36)):
            version = "v1" if minor >= 36 else "v1beta1" if minor >= 34 else "v1alpha1"
            self.bindings += [
                self._policy(name, key, "Mutating", version, spec | {"reinvocationPolicy": "Never"})
                for key, spec in mutating(nodes, fitting, allocations).items()
            ]
        self.namespace = self._publish(name, allocations)
        self.register_outputs({})

    def _policy(
        self, name: str, key: str, mode: str, version: str, spec: Manifest, **binding: Any
    ) -> pulumi.Resource:
        """A policy and then its binding, which is returned."""
        title, kind = f"gpuyard-{key}", f"{mode}AdmissionPolicy"
        created: list[pulumi.Resource] = []
        for body in (
            manifest(f"{GROUP}/{version}", kind, title, spec=spec),
            manifest(
                f"{GROUP}/{version}",
                f"{kind}Binding",
                title,
                spec={"policyName": title} | binding,
            ),
        ):
            # The same object, after an upgrade of the cluster.
            aliases = [
                pulumi.Alias(type_=objects.token(f"{GROUP}/{other}", body["kind"]))
                for other in MUTATING_VERSIONS
                if mode == "Mutating" and other != version
            ]
            created = [create(self, f"{name}-{key}", body, depends_on=created, aliases=aliases)]
        return created[0]

    def _publish(self, name: str, allocations: Mapping[str, Allocation]) -> pulumi.Resource:
        space, pools = names.SYSTEM_NAMESPACE, names.POOLS_CONFIG_MAP
        namespace = create(self, name, objects.namespace(space))
        data = {
            key: value.model_dump_json(exclude_defaults=True) for key, value in allocations.items()
        }
        body = manifest("v1", "ConfigMap", pools, space, data=data)
        objects.grant(
            self,
            name,
            role="read-pools",
            namespace=space,
            rules=[objects.rule("", "configmaps", "get", pools)],
            subjects=[objects.group("system:authenticated")],
            depends_on=[create(self, name, body, depends_on=[namespace])],
        )
        return namespace


def on(resources: Mapping[str, Sequence[str]], *operations: str) -> list[Manifest]:
    return [
        {"apiGroups": [group], "apiVersions": ["*"], "operations": operations, "resources": kinds}
        for group, kinds in resources.items()
    ]


def policy(
    rules: list[Manifest],
    when: str | None = None,
    variables: Mapping[str, str] | None = None,
    **fields: Any,
) -> Manifest:
    """A policy of either kind, for teams' namespaces."""
    return objects.present(
        {
            "failurePolicy": "Fail",
            "matchConstraints": {"namespaceSelector": TENANT_NAMESPACES, "resourceRules": rules},
            "matchConditions": when and named({"applies": when}),
            "variables": variables and named(variables),
            **fields,
        }
    )


# The API server copies each object that a rule matches, so controllers' many updates of Jobs and
# pods are left out wherever they can be.
NEW_TEMPLATES = on(workload.SUBMITTED, "CREATE") + on(workload.EDITABLE, "UPDATE")
CLAIMS = {"": ["persistentvolumeclaims"]}


def validating(nodes: guards.Nodes, fitting: Mapping[str, str]) -> dict[str, Manifest]:
    # What is running was judged once. After a quota is lowered, it must still be able to finish.
    submitted = f"""
        request.operation == 'CREATE' ?
            !{BY_CONTROLLER} || request.kind.kind != 'Pod' && !{owned_by("JobSet")} :
            !{BY_CONTROLLER} && dyn(object).spec.?replicas.orValue(1) > 0 && {SPEC_CHANGES}"""
    not_an_admin = "!authorizer.group('').resource('persistentvolumes').check('update').allowed()"
    return {
        "guards": policy(
            on(workload.POD_BEARING, *WRITES) + on({"": ["pods"]}, "CREATE"),
            f"request.operation == 'CREATE' && !{nodes.settled} || !{BY_CONTROLLER}",
            workload.VARIABLES | workload.DETAILS,
            validations=[*guards.validations(nodes), *storage.validations(), *quota.validations()],
        ),
        "fit": policy(
            NEW_TEMPLATES, submitted, fitting, validations=refusals.validations(nodes.karpenter)
        ),
        "services": policy(on({"": ["services"]}, *WRITES), validations=guards.services()),
        "claims": policy(
            on(CLAIMS, *WRITES),
            not_an_admin,
            {"notes": workload.VARIABLES["notes"]},
            validations=storage.claims(),
        ),
        "kept-claims": policy(
            on(CLAIMS, "DELETE"),
            f"!{BY_CONTROLLER} && {not_an_admin}",
            validations=storage.kept_claims(),
        ),
        "deletions": policy(
            on(workload.OWNERS, "DELETE"), f"!{BY_CONTROLLER}", validations=quota.deletions()
        ),
    }


def mutating(
    nodes: guards.Nodes, fitting: Mapping[str, str], allocations: Mapping[str, Allocation]
) -> dict[str, Manifest]:
    policies = {
        "defaults": policy(
            NEW_TEMPLATES,
            f"request.operation == 'CREATE' ? !{nodes.settled} : {SPEC_CHANGES}",
            {**fitting, **defaults.VARIABLES},
            mutations=[defaults.mutation(nodes)],
            # A malformed object then gets the API server's own message. The checks stay closed.
            failurePolicy="Ignore",
        )
    }
    if deadline := defaults.deadline({key: value.pool for key, value in allocations.items()}):
        policies["deadline"] = policy(
            on({"": ["pods"], "batch": ["jobs"]}, *WRITES),
            f"{BY_CONTROLLER} && !{owned_by('Job')}",
            workload.VARIABLES,
            mutations=[deadline],
        )
    return policies
