"""The deployed rules and the dashboard's queries, under promtool."""

import json
import re
import shutil
import subprocess
from functools import cache
from http.client import HTTPConnection

import pytest
import yaml

from gpuyard.components.addons.monitoring import Monitoring
from gpuyard.infra.spec import addons
from gpuyard.infra.spec.pool import Pool
from tests.support.stacks import evaluated
from tests.support.yard import GPU, SLICE, job, until


def described(name, gpus, price):
    return {
        "name": name,
        "cpus": 8,
        "memoryGib": 32,
        "gpus": gpus,
        "gpuModel": "t4",
        "price": price,
    }


POOLS = {
    "whole": {"instanceTypes": [described("small", 1, 1.5), described("big", 4, 8)], "maxGpus": 8},
    "shared": {"instanceTypes": [described("small", 1, 1.5)], "maxGpus": 4, "timeSlices": 4},
}


@cache
def deployed(own_nodes):
    pools = {name: Pool.parse(pool) for name, pool in POOLS.items()}
    settings = addons.Monitoring()
    return evaluated(lambda: Monitoring("m", pools=pools, settings=settings, own_nodes=own_nodes))


def panels():
    board = json.loads(deployed(True).one("ConfigMap").inputs["data"]["gpuyard.json"])
    return {p["title"]: p["targets"][0]["expr"].replace("$__range", "2h") for p in board["panels"]}


def named(metric="", **labels):
    return metric + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


@pytest.fixture
def expect(tmp_path):
    """Given series, one sample a minute: each query's values by labels, after three hours."""
    # conda-forge's build of Prometheus leaves promtool out.
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, as in Debian's package prometheus")

    def check(series, answers, own_nodes=True, at="3h"):
        rules = deployed(own_nodes).one("PrometheusRule").inputs["spec"]
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
        test = {
            "interval": "1m",
            "input_series": [
                {"series": name, "values": values if isinstance(values, str) else f"{values}+0x180"}
                for name, values in series.items()
            ],
            "promql_expr_test": [
                {
                    "expr": f"round({query}, 0.125)",
                    "eval_time": at,
                    "exp_samples": [{"labels": k, "value": v} for k, v in samples.items()],
                }
                for query, samples in answers.items()
            ],
        }
        suite = {"rule_files": ["rules.yaml"], "tests": [test]}
        (tmp_path / "test.yaml").write_text(yaml.safe_dump(suite))
        command = ["promtool", "test", "rules", "test.yaml"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


def firing(alert, label, *values):
    query = f'count by ({label}) (ALERTS{{alertname="{alert}", alertstate="firing"}})'
    return {query: {named(**{label: value}): 1 for value in values}}


def dcgm(field, node, gpu=0, **labels):
    return named(f"DCGM_FI_{field}", node=node, UUID=f"GPU-{node}-{gpu}", **labels)


def kueue(metric, team, **labels):
    return named(f"kueue_{metric}", cluster_queue=f"team-{team}", **labels)


def usage(team, flavor, resource, **labels):
    return kueue("cluster_queue_resource_usage", team, flavor=flavor, resource=resource, **labels)


def test_a_node_is_idle_only_if_all_its_gpus_have_been_for_an_hour(expect):
    series = {
        dcgm("DEV_GPU_UTIL", "idle"): 0,
        dcgm("DEV_GPU_UTIL", "half", 0): 0,
        dcgm("DEV_GPU_UTIL", "half", 1): 90,
        dcgm("DEV_GPU_UTIL", "resting"): "80+0x150 0+0x30",
        dcgm("PROF_GR_ENGINE_ACTIVE", "idle-mig", GPU_I_ID=1): 0,
        dcgm("PROF_GR_ENGINE_ACTIVE", "busy-mig", GPU_I_ID=1): 0,
        dcgm("PROF_GR_ENGINE_ACTIVE", "busy-mig", GPU_I_ID=2): 0.6,
    }
    expect(series, firing("GpuNodeIdle", "node", "idle", "idle-mig"))


def test_a_node_that_never_initialises_is_reported_before_the_janitor_takes_it(expect):
    def claim(name, status, reason):
        metric = "operator_nodeclaim_status_condition_count"
        return named(metric, name=name, type="Initialized", status=status, reason=reason)

    series = {
        claim("stuck", "Unknown", "NodeNotReady"): "1+0x9 stale",
        claim("stuck", "Unknown", "ResourceNotRegistered"): "_x10 1+0x20",
        claim("booting", "Unknown", "NodeNotReady"): "_x20 1+0x10",
        claim("fine", "True", "Initialized"): 1,
    }
    expect(series, firing("NodeNeverInitialised", "name", "stuck"), at="25m")


def test_hardware_faults_alert_and_a_programs_own_do_not(expect):
    series = {
        dcgm("DEV_XID_ERRORS", "fine"): 0,
        dcgm("DEV_XID_ERRORS", "bad-pointer"): 31,
        dcgm("DEV_XID_ERRORS", "off-the-bus"): 79,
        dcgm("DEV_ROW_REMAP_FAILURE", "worn-out"): 1,
        dcgm("DEV_UNCORRECTABLE_REMAPPED_ROWS", "mended-long-ago"): 2,
        dcgm("DEV_UNCORRECTABLE_REMAPPED_ROWS", "failing"): "0+0x170 1+0x10",
    }
    expect(series, firing("GpuFault", "node", "off-the-bus", "worn-out", "failing"))


def test_a_queue_starves_below_its_guarantee_or_with_nothing(expect):
    series = {}
    for team, (guarantee, held, waiting) in {
        "short": (8, 4, 2),
        "locked-out": (0, 0, 1),
        "busy": (8, 8, 20),
        "borrowing": (0, 2, 20),
        "quiet": (8, 0, 0),
        "just-asked": (8, 0, "0+0x170 1+0x10"),
    }.items():
        series |= {
            kueue("cluster_queue_nominal_quota", team, flavor="whole", resource=GPU): guarantee,
            usage(team, "whole", GPU): held,
            kueue("cluster_queue_resource_pending", team, resource=GPU): waiting,
        }
    expect(series, firing("QueueStarved", "cluster_queue", "team-short", "team-locked-out"))


def node(name, team, pool, kind):
    return named(
        "kube_node_labels",
        node=name,
        label_gpuyard_dev_team=team,
        label_gpuyard_dev_pool=pool,
        label_node_kubernetes_io_instance_type=kind,
    )


USED = {
    usage("vision", "whole", GPU, replica_role="leader"): 3,
    usage("vision", "whole", GPU, replica_role="follower"): 3,
    usage("vision", "gpu.host", "cpu"): 20,
    usage("speech", "shared", SLICE): 2,
    node("a", "vision", "whole", "big"): 1,
    node("b", "speech", "shared", "small"): 1,
    named("kube_node_labels", node="system", label_node_kubernetes_io_instance_type="big"): 1,
}


def by_team(vision, speech):
    return {named(team="vision"): vision, named(team="speech"): speech}


def test_a_team_pays_for_its_own_nodes_and_a_slice_is_part_of_a_gpu(expect):
    query = panels()
    hours, cost = query["GPU-hours"], query["Cost at on-demand prices"]
    # Before version 3, Prometheus counts both ends of a range: 121 minutes in two hours.
    expect(USED, {hours: by_team(6, 1), f"floor({cost})": by_team(16, 3)})


def test_on_shared_nodes_a_team_pays_for_what_it_holds(expect):
    expect(USED, {panels()["Cost per hour"]: by_team(4.5, 0.75)}, own_nodes=False)


def test_every_panel_draws_something(expect):
    pod = {"namespace": "team-vision", "pod": "train"}
    series = USED | {
        dcgm("DEV_GPU_UTIL", "a", **pod): 50,
        dcgm("DEV_FB_USED", "a", **pod): 2048,
        kueue("pending_workloads", "vision", status="inadmissible"): 2,
        kueue("admission_wait_time_seconds_bucket", "vision", le=10): "0+1x180",
        kueue("admission_wait_time_seconds_bucket", "vision", le="+Inf"): "0+1x180",
        named("karpenter_nodepools_usage", nodepool="whole", resource_type="nvidia_com/gpu"): 4,
    }
    expect(series, {f"group(({query}) > 0)": {"{}": 1} for query in panels().values()})


def test_karpenter_reports_the_series_that_are_queried(yard):
    def scraped(pattern):
        connection = HTTPConnection("127.0.0.1", yard.box.cluster.ports["karpenter"])
        connection.request("GET", "/metrics")
        return re.search(pattern, connection.getresponse().read().decode(), re.MULTILINE)

    yard.deploy()
    yard.run("vision", job("train", gpus=1))
    for pattern in (
        r'^operator_nodeclaim_status_condition_count{.*karpenter_sh_nodepool="a10g.vision",'
        r'name="a10g.*status="True",type="Initialized"} 1$',
        r'^karpenter_nodepools_usage{nodepool="a10g.vision",resource_type="nvidia.+"} 1$',
    ):
        until(lambda pattern=pattern: scraped(pattern), seconds=60)
