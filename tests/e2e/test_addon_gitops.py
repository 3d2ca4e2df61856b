"""Argo CD cannot run here. Its CRDs judge our objects, and we apply manifests as it would."""

import pytest

from tests.support.addons import example, install_crds, may, on_aws, within
from tests.support.yard import TEAM, job, label, until

CONTROLLER = "system:serviceaccount:argocd:argocd-application-controller"


@pytest.fixture
def argo(yard):
    yard.deploy()
    install_crds(yard, "argo-cd")
    ours = [r.inputs for r in within(on_aws(), "ArgoCd") if "kind" in r.inputs]
    yard.kubectl("admin", "apply", "--server-side", "--validate=strict", "-f", "-", objects=ours)
    return yard


def sync(yard, *objects, namespace="team-vision"):
    """As the service account that the team's project names."""
    [target] = on_aws().one("AppProject").inputs["spec"]["destinationServiceAccounts"]
    account = f"system:serviceaccount:{target['namespace']}:{target['defaultServiceAccount']}"
    arguments = (f"--as={account}", "-n", namespace, "apply", "-f", "-")
    return yard.kubectl("admin", *arguments, objects=objects, check=False)


def test_what_is_delivered_is_queued_and_can_be_delivered_again(argo):
    objects = [job("train", gpus=1), *example("service.yaml")]
    assert sync(argo, *objects).returncode == 0
    until(lambda: len(argo.running("vision")) == 2)
    assert label(argo.get("Node"), TEAM) == ["vision", "vision"]

    before = {pod["metadata"]["uid"] for pod in argo.running("vision")}
    again = sync(argo, *objects)
    assert again.returncode == 0, again.stderr
    assert {pod["metadata"]["uid"] for pod in argo.running("vision")} == before


def test_a_repository_can_do_no_more_than_a_member(argo):
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "r"}}
    owned = job("owned", gpus=1)
    owned["metadata"]["labels"] = {"kueue.x-k8s.io/prebuilt-workload-name": "other"}
    assert "forbidden" in sync(argo, job("elsewhere", gpus=1), namespace="team-speech").stderr
    assert "forbidden" in sync(argo, role).stderr
    assert "host's namespaces" in sync(argo, job("host", gpus=1, hostNetwork=True)).stderr
    assert "for Kueue to set" in sync(argo, owned).stderr


def test_argo_cd_may_act_only_as_the_deliverer(argo):
    def impersonates(account, namespace):
        question = ("impersonate", f"serviceaccounts/{account}", "-n", namespace)
        return may(argo, "admin", *question, f"--as={CONTROLLER}")

    assert impersonates("gitops", "team-vision")
    assert not impersonates("default", "team-vision")
    assert not impersonates("gitops", "team-speech")


def test_a_team_sees_its_own_application_and_cannot_change_it(argo):
    application = ("applications.argoproj.io/team-vision", "-n", "argocd")
    assert may(argo, "vision", "get", *application)
    assert not may(argo, "vision", "patch", *application)
    assert not may(argo, "speech", "get", *application)
