import json
import socket
from pathlib import Path

import pytest
import yaml

from gpuyard.infra import cost, stack_file
from gpuyard.infra.catalogue import instance_type
from gpuyard.infra.spec.loading import load
from tests.support.cli import gpuyard
from tests.support.stacks import captured, config_of

ROOT = Path(__file__).parents[3]
CONFIG = """
config:
  aws:region: us-west-2
  gpuyard:pools:
    a10g:   {instanceTypes: [g5.2xlarge, g5.12xlarge], maxGpus: 16, capacity: [spot, on-demand]}
    shared: {instanceTypes: [g4dn.2xlarge], maxGpus: 4, timeSlices: 4}
  gpuyard:teams:
    vision: {quota: {a10g: 6, shared: 8}}
    speech: {quota: {a10g: 0}, borrowLimit: 3}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("Pulumi.yaml").write_text("name: mine\nruntime: python\n")
    Path("__main__.py").write_text("raise SystemExit('plan ran the project')")
    return lambda text, stack="local": Path(f"Pulumi.{stack}.yaml").write_text(text)


def test_plan_gives_shares_sizes_cost_and_quotas_without_the_network(project, monkeypatch):
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, lambda *_: pytest.fail("it used the network"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it used DNS"))
    project(CONFIG, "dev")
    plan = json.loads(gpuyard("plan", "--json").stdout)

    # Six GPUs take two whole nodes of four.
    assert {p["name"]: p["spare"] for p in plan["pools"]} == {"a10g": 8, "shared": 8}
    assert [(t["team"], t["pool"], t["guarantee"], t["ceiling"]) for t in plan["teams"]] == [
        ("speech", "a10g", 0, 3),
        ("vision", "a10g", 6, 14),
        ("vision", "shared", 8, 16),
    ]
    [quarter] = plan["pools"][1]["fits"]
    assert (quarter["cpus"], quarter["memory_gib"]) == (1.9, 7.0)
    # Four g5.12xlarge and four g4dn.2xlarge, each with a disk of 200 GiB.
    nodes = 4 * 5.672 + 4 * 0.752 + 8 * 200 * 0.08 / 730
    bill = plan["cost"]
    assert bill["worst_hourly"] - bill["idle_hourly"] == pytest.approx(nodes, abs=0.001)
    assert bill["worst_monthly"] == pytest.approx(730 * bill["worst_hourly"], abs=0.1)
    assert {q["code"]: q["vcpus"] for q in plan["vcpu_quotas"]} == {
        "L-DB2E81BA": 4 * 48 + 4 * 8,
        "L-3819A6DF": 4 * 48,
        "L-1216C47A": 2 * 4,
    }
    assert plan["policy"]["passes"]


def test_the_idle_cost_is_that_of_what_is_deployed():
    stack = captured("dev")
    [group] = stack.of("eks/nodeGroup:NodeGroup")
    [template] = stack.of("LaunchTemplate")
    disk = template.inputs["blockDeviceMappings"][0]["ebs"]["volumeSize"]
    node = instance_type(group.inputs["instanceTypes"][0]).price + disk * 0.08 / 730
    deployed = (
        0.10
        + group.get("scalingConfig.desiredSize") * node
        + len(stack.of("NatGateway")) * 0.045
        + len(stack.of("Eip")) * 0.005
        + len(stack.of("kms/key:Key")) / 730
    )
    idle = cost.idle(load(stack_file.ours(config_of("dev"))))
    assert sum(idle.values()) == pytest.approx(deployed)


def test_plan_lists_every_mistake_and_fails(project):
    project(CONFIG.replace("a10g: 6", "a10: 6").replace("timeSlices", "timeSlice"))
    result = gpuyard("plan", code=1)
    assert result.stderr.splitlines() == [
        'error: pools.shared.timeSlice: unknown key; did you mean "timeSlices"?',
        'error: teams.vision.quota.a10: no such pool; did you mean "a10g"?',
    ]
    assert len(json.loads(gpuyard("plan", "--json", code=1).stdout)["errors"]) == 2


def test_plan_fails_on_the_projects_own_policy_and_writes_manifests_for_review(project):
    project(CONFIG)
    Path("policy/config").mkdir(parents=True)
    strict = {"hourly-cost-ceiling": {"enforcementLevel": "mandatory", "dollars": 5}}
    Path("policy/config/local.json").write_text(json.dumps(strict))
    shown = gpuyard("plan", "--manifests", "review.yaml", code=1).stdout
    assert "mandatory hourly-cost-ceiling" in shown
    assert shown.endswith("Policy: fails\n")
    written = yaml.load_all(Path("review.yaml").read_text(), yaml.CSafeLoader)
    names = {(it["kind"], it["metadata"]["name"]) for it in written}
    assert {("Namespace", "team-vision"), ("NodePool", "a10g.vision")} <= names


def test_plan_reads_secrets_and_project_level_keys_as_pulumi_does(project):
    pools = {"own": {"instanceTypes": "g5.2xlarge", "maxGpus": 2, "nodeLabels": {"gpu": "a10g"}}}
    about = {"name": "gpuyard", "config": {"gpuyard:pools": {"value": pools}}}
    Path("Pulumi.yaml").write_text(yaml.safe_dump(about))
    project("config: {existing: {kubeconfig: {secure: 'v1:abc'}, kubernetes: '1.36'}}", "lab")
    plan = json.loads(gpuyard("plan", "-s", "acme/gpuyard/lab", "--json").stdout)
    assert (plan["target"], plan["pools"][0]["name"]) == ("an existing cluster", "own")
    assert (plan["cost"]["idle_hourly"], plan["vcpu_quotas"]) == (0, [])


def test_plan_says_which_stacks_there_are(project):
    assert "has no Pulumi.<stack>.yaml" in gpuyard("plan", code=1).stderr
    assert "dev, local, prod" in gpuyard("plan", "-C", ROOT, code=1).stderr
    assert 'did you mean "prod"' in gpuyard("plan", "-C", ROOT, "-s", "prd", code=1).stderr
