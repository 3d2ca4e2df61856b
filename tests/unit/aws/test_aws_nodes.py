"""Node classes, and what their nodes do at boot."""

import email
import json
import os
import re
import subprocess

import pytest

from tests.support.eks import id_of, small

H100 = {"instanceTypes": "p5.48xlarge", "maxGpus": 16}
EFA = H100 | {"efa": True, "zone": "us-west-2b"}
POOLS = {
    "cpu": {"instanceTypes": "m7i.2xlarge", "maxCpus": 8, "diskGib": 300},
    "whole": H100,
    "mig": H100 | {"mig": "3g.40gb"},
    "efa": EFA,
    "block": EFA | {"capacity": "reserved", "capacityReservations": "cr-0123abcd"},
}

# Two GPUs, whose state is in files. With `needs-reset`, MIG mode stays pending.
NVIDIA_SMI = """\
case "$*" in
  -L) for n in 0 1; do echo "GPU $n: NVIDIA H100"; sed 's/^/  MIG /; s/$/ Device/' parts; done ;;
  "-mig 1") [ -e needs-reset ] && exit 255; echo Enabled > mode ;;
  --query-gpu=mig.mode.current*) cat mode mode ;;
  "mig -cgi "*" -C") grep -q Enabled mode && [ ! -s parts ] && echo "$3" | tr , '\\n' > parts ;;
  *) exit 2 ;;
esac"""


@pytest.fixture(scope="module")
def stack():
    return small({"pools": POOLS})


def spec(stack, pool):
    return stack.one("EC2NodeClass", pool).inputs["spec"]


def parts(stack, pool):
    message = email.message_from_string(spec(stack, pool)["userData"])
    assert not message.defects
    return {part.get_content_type(): part.get_payload() for part in message.get_payload()}


class Node:
    """Runs user data under a folder, with stand-ins for NVIDIA's tools and systemctl."""

    def __init__(self, root, user_data):
        self.root = root
        for name, text in {"parts": "", "mode": "Disabled\n", "calls": ""}.items():
            (root / name).write_text(text)
        self.tool("nvidia-smi", NVIDIA_SMI)
        for name in ("nvidia-ctk", "systemctl"):
            self.tool(name, f'echo {name} "$@" >> calls')
        assert self.run("bash", "-c", re.sub(r"(?<=[ =])/(etc|usr)/", r"./\1/", user_data))

    def tool(self, name, script):
        (self.root / name).write_text(f"#!/bin/bash\n{script}\n")
        (self.root / name).chmod(0o755)

    def run(self, *command):
        env = {"PATH": f"{self.root}:{os.defpath}"}
        return subprocess.run(command, cwd=self.root, env=env).returncode == 0

    def kubelet_starts(self):
        (unit,) = self.root.glob("etc/systemd/system/kubelet.service.d/*.conf")
        return self.run(re.search(r"^ExecStartPre=(.*)", unit.read_text(), re.M)[1])

    def read(self, name):
        return (self.root / name).read_text()


def test_no_gpu_node_joins_with_the_visible_devices_bypass_open(stack, tmp_path):
    node = Node(tmp_path, parts(stack, "whole")["text/x-shellscript"])
    assert node.kubelet_starts()
    assert "--set accept-nvidia-visible-devices-envvar-when-unprivileged=false" in node.read(
        "calls"
    )
    assert node.read("mode") == "Disabled\n"
    node.tool("nvidia-ctk", "exit 1")
    assert not node.kubelet_starts()


def test_mig_is_partitioned_once_before_the_kubelet(stack, tmp_path):
    node = Node(tmp_path, parts(stack, "mig")["text/x-shellscript"])
    assert node.kubelet_starts()
    assert node.kubelet_starts()
    assert node.read("parts").split() == ["3g.40gb", "3g.40gb"]
    assert "reboot" not in node.read("calls")


def test_a_gpu_that_needs_a_reset_for_mig_gets_a_reboot(stack, tmp_path):
    node = Node(tmp_path, parts(stack, "mig")["text/x-shellscript"])
    (tmp_path / "needs-reset").touch()
    assert not node.kubelet_starts()
    assert "reboot" in node.read("calls")
    (tmp_path / "mode").write_text("Enabled\n")
    assert node.kubelet_starts()


def test_a_node_without_its_partitions_does_not_join(stack, tmp_path):
    node = Node(tmp_path, parts(stack, "mig")["text/x-shellscript"])
    (tmp_path / "parts").write_text("3g.40gb\n")
    assert not node.kubelet_starts()
    node.tool("nvidia-smi", "exit 9")
    assert not node.kubelet_starts()


def test_large_images_get_parallel_pulls_and_a_fast_disk(stack):
    ((kind, config),) = parts(stack, "cpu").items()
    assert kind == "application/node.eks.aws"
    assert json.loads(config)["spec"]["featureGates"] == {"FastImagePull": True}
    ebs = spec(stack, "cpu")["blockDeviceMappings"][0]["ebs"]
    assert (ebs["volumeSize"], ebs["throughput"], ebs["encrypted"]) == ("300Gi", 600, True)
    assert "instanceStorePolicy" not in spec(stack, "cpu")
    assert spec(stack, "whole")["instanceStorePolicy"] == "RAID0"


def test_an_efa_pool_has_one_zone_a_placement_group_and_a_group_open_to_itself(stack):
    efa, group = spec(stack, "efa"), id_of(stack.one("SecurityGroup", "gpuyard-efa"))
    subnet = stack.one("Subnet", "gpuyard-private-us-west-2b")
    assert efa["subnetSelectorTerms"] == [{"id": id_of(subnet)}]
    placement = stack.one("PlacementGroup", efa["placementGroupSelector"]["name"])
    assert placement.inputs["strategy"] == "cluster"
    shared = spec(stack, "whole")["securityGroupSelectorTerms"]
    assert efa["securityGroupSelectorTerms"] == [*shared, {"id": group}]
    for kind in ("SecurityGroupIngressRule", "SecurityGroupEgressRule"):
        rule = stack.one(kind, "gpuyard-efa").inputs
        assert (rule["securityGroupId"], rule["referencedSecurityGroupId"]) == (group, group)


def test_the_efa_plugin_runs_on_efa_pools_alone(stack):
    plugin = stack.one("Release", "aws-efa-k8s-device-plugin")
    assert plugin.get("values.supportedInstanceLabels.values") == ["block", "efa"]
    assert not small().of("Release", "aws-efa-k8s-device-plugin")


def test_a_reservation_is_selected_and_keeps_its_own_placement(stack):
    block = spec(stack, "block")
    assert block["capacityReservationSelectorTerms"] == [{"id": "cr-0123abcd"}]
    assert "placementGroupSelector" not in block
    gates = stack.one("Release", "karpenter").get("values.settings.featureGates")
    assert gates == {"nodeOverlay": True, "nodeRepair": True, "reservedCapacity": True}
