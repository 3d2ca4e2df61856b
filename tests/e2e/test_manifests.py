"""What `dev` and `prod` would send to EKS, sent to a real API server with upstream's CRDs."""

import pytest

from gpuyard.sandbox.box import Sandbox
from tests.support.stacks import captured
from tests.support.upstream import UPSTREAM, needs_upstream

pytestmark = needs_upstream

CRDS = ["karpenter-provider-aws", "kueue/v0.19.2", "jobset", "keda", "argo-cd"]


def as_served(item):
    if item["kind"].startswith("MutatingAdmissionPolicy"):
        assert item["apiVersion"] == "admissionregistration.k8s.io/v1"
        return item | {"apiVersion": "admissionregistration.k8s.io/v1beta1"}
    return item


@pytest.mark.parametrize("stack", ["dev", "prod"])
def test_every_object_passes_strict_validation(tmp_path, stack):
    objects = [as_served(item) for item in captured(stack).manifests()]
    # test_addon_monitoring.py has the Prometheus operator's.
    objects = [item for item in objects if "monitoring.coreos.com" not in item["apiVersion"]]
    box = Sandbox(tmp_path)
    box.stop()
    try:
        box.cluster.start_api()
        box.cluster.install(*(UPSTREAM / name / "crds" for name in CRDS))
        apply = ("apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-f", "-")
        applied = box.cluster.kubectl(*apply, objects=objects)
    finally:
        box.stop()
    assert applied.stdout.count("serverside-applied") == len(objects) > 60
