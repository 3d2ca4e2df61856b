"""Helm ignores a value that its chart does not have."""

import pytest
import yaml

from tests.support.stacks import captured
from tests.support.upstream import UPSTREAM, needs_upstream

pytestmark = needs_upstream

FOLDERS = {
    "karpenter": "karpenter-provider-aws/karpenter",
    "karpenter-crd": "karpenter-provider-aws/karpenter-crd",
    "kueue": "kueue/v0.19.2/chart",
    "aws-efa-k8s-device-plugin": "eks-charts/aws-efa-k8s-device-plugin",
    "aws-mountpoint-s3-csi-driver": "mountpoint-s3-csi-driver/chart",
}
# Maps whose keys are the user's, although the chart's defaults have some.
OPEN = {"resources", "configs.cm", "configs.params", "configs.rbac"}
# Values of subcharts, whose own defaults are not in ../shared/upstream.
OPEN |= {"grafana.rbac", "kube-state-metrics"}


def unknown(values, defaults, path=""):
    for key, value in values.items():
        if key not in defaults:
            yield path + key
        elif isinstance(value, dict) and defaults[key] and not {key, path + key} & OPEN:
            yield from unknown(value, defaults[key], f"{path}{key}.")


@pytest.mark.parametrize("stack", ["dev", "prod"])
def test_every_helm_value_exists_in_its_chart(stack):
    found = {}
    for release in captured(stack).of("Release"):
        chart = release.inputs["name"]
        text = (UPSTREAM / FOLDERS.get(chart, f"{chart}/chart") / "values.yaml").read_bytes()
        found[chart] = list(unknown(release.inputs["values"], yaml.load(text, yaml.CSafeLoader)))
    assert {"karpenter", "karpenter-crd", "kueue", "gpu-operator"} <= found.keys()
    assert {chart: keys for chart, keys in found.items() if keys} == {}
