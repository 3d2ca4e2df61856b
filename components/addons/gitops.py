"""Delivery from teams' repositories, by Argo CD."""

from __future__ import annotations

from collections.abc import Sequence

import pulumi

from gpuyard.components import objects
from gpuyard.components.addons.tenancy import Tenancy
from gpuyard.components.objects import RBAC, Manifest, create, manifest, rule
from gpuyard.infra import names
from gpuyard.infra.spec.addons import GitOps
from gpuyard.infra.versions import PINNED, Versions

API = "argoproj.io/v1alpha1"
NAMESPACE = "argocd"
CONTROLLER = "argocd-application-controller"
# In each team's namespace, where admission takes a service account for a member.
ACCOUNT = "gitops"
THIS_CLUSTER = "https://kubernetes.default.svc"
# What a member may create, by API group.
KINDS = {
    "": "ConfigMap PersistentVolumeClaim Secret Service",
    "apps": "Deployment StatefulSet",
    "autoscaling": "HorizontalPodAutoscaler",
    "batch": "CronJob Job",
    "jobset.x-k8s.io": "JobSet",
}


class ArgoCd(pulumi.ComponentResource):
    """Argo CD, and a project and an application for each team.

    It cannot write to a team's namespace as itself, only as a service account that has the
    members' role there. So the API server confines it, whatever a repository holds.
    """

    def __init__(
        self,
        name: str,
        *,
        teams: Sequence[tuple[Tenancy, GitOps]],
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:ArgoCd", name, None, opts)
        child = f"{name}.argo-cd"
        namespace = create(self, child, objects.namespace(NAMESPACE))
        chart = objects.release(
            self,
            child,
            chart="argo-cd",
            repository="https://argoproj.github.io/argo-helm",
            version=versions.argo_cd,
            namespace=NAMESPACE,
            values=chart_values(),
            depends_on=[namespace],
        )
        for tenancy, source in teams:
            self._deliver(f"{name}.{tenancy.team}.gitops", tenancy, source, chart)
        self.register_outputs({})

    def _deliver(self, name: str, tenancy: Tenancy, source: GitOps, chart: pulumi.Resource) -> None:
        space, after = tenancy.namespace, list(tenancy.after)
        as_member = manifest(
            f"{RBAC}/v1",
            "RoleBinding",
            ACCOUNT,
            space,
            roleRef={"apiGroup": RBAC, "kind": "Role", "name": names.MEMBER_ROLE},
            subjects=[objects.service_account(ACCOUNT, space)],
        )
        needs = [
            create(self, name, manifest("v1", "ServiceAccount", ACCOUNT, space), depends_on=after),
            create(self, name, as_member, depends_on=after),
            objects.grant(
                self,
                f"{name}-impersonate",
                role=f"{ACCOUNT}-impersonate",
                namespace=space,
                rules=[rule("", "serviceaccounts", "impersonate", ACCOUNT)],
                subjects=[objects.service_account(CONTROLLER, NAMESPACE)],
                depends_on=after,
            ),
            create(self, name, project(space, source), depends_on=[chart]),
        ]
        create(self, name, application(space, source), depends_on=needs)
        objects.grant(
            self,
            f"{name}-status",
            role=space,
            namespace=NAMESPACE,
            rules=[rule("argoproj.io", "applications", "get list watch", space)],
            subjects=[
                objects.group(group) for group in (names.group(tenancy.team), *tenancy.groups)
            ],
            depends_on=[chart],
        )


def chart_values() -> Manifest:
    """Argo CD compares as itself, so it reads everything. By default it could also write it."""
    settings = {"application.sync.impersonation.enabled": True, "admin.enabled": False}
    return {
        "configs": {"cm": settings},
        "controller": {
            "serviceAccount": {"name": CONTROLLER},
            "clusterRoleRules": {"enabled": True, "rules": [rule("*", "*", "get list watch")]},
        },
        # Nobody can sign in, but the server makes the keys that the controller's settings need.
        "server": {"clusterRoleRules": {"enabled": True, "rules": [rule("", "events", "list")]}},
        "applicationSet": {"replicas": 0},
        "dex": {"enabled": False},
        "notifications": {"enabled": False},
    }


def project(space: str, source: GitOps) -> Manifest:
    destination = {"server": THIS_CLUSTER, "namespace": space}
    spec = {
        "sourceRepos": [source.repository],
        "destinations": [destination],
        "destinationServiceAccounts": [destination | {"defaultServiceAccount": ACCOUNT}],
        "clusterResourceWhitelist": [],
        "namespaceResourceWhitelist": [
            {"group": group, "kind": kind} for group in KINDS for kind in KINDS[group].split()
        ],
    }
    return manifest(API, "AppProject", space, NAMESPACE, spec=spec)


def application(space: str, source: GitOps) -> Manifest:
    """With no finalizer, so that removing it leaves what it delivered."""
    spec = {
        "project": space,
        "source": {
            "repoURL": source.repository,
            "targetRevision": source.revision,
            "path": source.path,
        },
        "destination": {"server": THIS_CLUSTER, "namespace": space},
        # Healing would run a finished Job again each time that it is cleaned up.
        "syncPolicy": {"automated": {"prune": source.prune, "selfHeal": False}},
    }
    return manifest(API, "Application", space, NAMESPACE, spec=spec)
