"""`run`, `logs` and `notebook`, with a member's rights."""

import json
import os
import signal
from base64 import b64decode

import boto3
import psutil
import pytest
import yaml
from moto.server import ThreadedMotoServer

from gpuyard.sandbox import tools
from tests.support.cli import Person, lasting
from tests.support.yard import GPU, TYPE, claim, label, until

OUTPUT = "This pod is simulated"


@pytest.fixture
def vision(yard):
    yard.deploy()
    return Person(yard, "vision")


def test_run_follows_a_job_from_the_queue_to_its_exit_status(yard, vision):
    yard.submit("vision", claim("data"))
    result = vision(
        f"run --gpus 2 --image trainer {lasting('1s', 3)} -- python train.py -h", code=3
    )
    assert result.stdout.count(OUTPUT) == 1
    assert "node" in result.stderr
    assert result.stderr.endswith("failed with exit status 3\n")

    [job] = yard.get("Job", "vision")
    [container] = job["spec"]["template"]["spec"]["containers"]
    assert container["command"] == ["python", "train.py", "-h"]
    assert {mount["mountPath"] for mount in container["volumeMounts"]} == {"/data", "/dev/shm"}
    assert OUTPUT in vision("logs", f"job/{job['metadata']['name']}").stdout
    vision("logs -f", job["metadata"]["name"], code=3)

    # The node is still there, and two jobs of the default size fill it.
    for name in "ab":
        vision.submit(name, "--gpus 2")
    until(lambda: len(yard.running()) == 2)
    assert label(yard.get("Node"), TYPE) == ["g5.12xlarge"]


def test_run_ends_with_0_or_at_its_time_limit(vision):
    lines = vision(f"run --image trainer --json {lasting('1s')}").stdout.splitlines()
    events = [json.loads(line) for line in lines]
    assert any(OUTPUT in event.get("text", "") for event in events)
    assert events[-1]["code"] == 0
    assert "ran out of time" in vision(f"run --image a --time 3s {lasting('1h')}", code=124).stderr


def test_a_job_goes_on_when_run_is_interrupted(yard, vision):
    with vision.start(f"run --name long --image trainer {lasting('1h')}", os.environ) as process:
        assert OUTPUT in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "gpuyard logs -f long" in process.communicate()[1]
    assert process.returncode == 130
    assert len(yard.running()) == 1


def test_nodes_gives_torchrun_its_rendezvous_and_takes_the_service_with_the_job(yard, vision):
    vision.submit("ddp", "--gpus 4 --nodes 2 --env PET_MASTER_PORT=1234")
    pods = until(lambda: len(running := yard.running()) == 2 and running)
    assert sorted((p["spec"]["hostname"], p["spec"]["subdomain"]) for p in pods) == [
        ("ddp-0", "ddp"),
        ("ddp-1", "ddp"),
    ]
    env = {v["name"]: v.get("value") for v in pods[0]["spec"]["containers"][0]["env"]}
    assert (env["PET_NNODES"], env["PET_NPROC_PER_NODE"], env["PET_MASTER_PORT"]) == (
        "2",
        "4",
        "1234",
    )
    assert env["PET_MASTER_ADDR"] == "$(JOB_NAME)-0.ddp"
    [service] = yard.get("Service", "vision")
    assert service["spec"]["selector"].items() <= pods[0]["metadata"]["labels"].items()
    yard.delete("Job", "vision", "ddp")
    until(lambda: not yard.get("Service", "vision"))


def test_a_scheduled_run_queues_like_any_job(yard, vision):
    when = ("--schedule", "0 2 * * *", "--time-zone", "europe/paris")
    made = vision.json("run --name nightly --slice --priority LOW --image trainer", *when)
    assert made["kind"] == "CronJob"
    [cron] = yard.get("CronJob", "vision")
    assert (cron["spec"]["schedule"], cron["spec"]["timeZone"]) == ("0 2 * * *", "Europe/Paris")
    yard.kubectl("vision", "create", "job", "now", "--from=cronjob/nightly")
    job = until(lambda: (job := vision.jobs().get("now")) and job["pool"] and job)
    assert (job["pool"], job["priority"]) == ("shared", "low")


def test_a_dry_run_prints_what_kubectl_can_apply_and_a_refusal_says_why(yard, vision):
    [job] = yaml.safe_load_all(vision("run --name dry --gpus 1 --image a --dry-run").stdout)
    assert job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] == {GPU: "1"}
    assert not yard.get("Job", "vision")
    yard.kubectl("vision", "create", "-f", "-", objects=[job])

    theirs = "111122223333.dkr.ecr.us-west-2.amazonaws.com/sandbox/speech"
    for options, says in {
        "--name dry --image a": "error: dry already exists",
        f"--image {theirs}": "error: of this account's images",
        "--image a --secret wandb": "has no Secret wandb",
        "--image a --team speech": "or you are not in it",
    }.items():
        assert says in vision(f"run {options}", code=1).stderr


@pytest.fixture
def aws(monkeypatch, tmp_path):
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    for key in [key for key in os.environ if key.startswith("AWS_")]:
        monkeypatch.delenv(key)
    for key, value in {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "CONFIG_FILE": tmp_path / "none",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{key}", str(value))
    yield
    server.stop()


def test_logs_come_from_the_teams_log_group_once_the_node_has_gone(yard, vision, aws, request):
    vision(f"run --name train --image trainer {lasting('1s')}")
    [pod] = [it["metadata"]["name"] for it in yard.get("Pod", "vision")]
    yard.delete("NodeClaim", None, *(it["metadata"]["name"] for it in yard.get("NodeClaim")))
    until(lambda: not yard.get("Node"))
    assert "keeps no logs" in vision("logs train", code=1).stderr

    role = "arn:aws:iam::111122223333:role/member"
    notes = {"log-group": "/gpuyard/test/team-vision", "region": "us-west-2", "role": role}
    annotate = ("admin", "annotate", "namespace", "team-vision")
    yard.kubectl(*annotate, *(f"gpuyard.dev/{key}={value}" for key, value in notes.items()))
    request.addfinalizer(lambda: yard.kubectl(*annotate, *(f"gpuyard.dev/{k}-" for k in notes)))
    # The group is in the role's account, which is not the caller's.
    sts = boto3.Session(region_name="us-west-2").client("sts")
    keys = sts.assume_role(RoleArn=role, RoleSessionName="shipper")["Credentials"]
    session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
    logs, group = session.client("logs", "us-west-2"), {"logGroupName": notes["log-group"]}
    logs.create_log_group(**group)
    now = int(keys["Expiration"].timestamp() - 3600) * 1000
    for stream, count in {pod: 10_001, "train-2-abcde": 1}.items():
        where = group | {"logStreamName": f"{stream}.main"}
        logs.create_log_stream(**where)
        events = [{"timestamp": now + i, "message": f"{stream} {i}"} for i in range(count)]
        for start in range(0, count, 5000):
            logs.put_log_events(**where, logEvents=events[start : start + 5000])

    assert vision("logs train").stdout.splitlines() == [f"{pod} {i}" for i in range(10_001)]
    assert vision.json("logs train-2")["text"] == "train-2-abcde 0"
    assert "no logs of other" in vision("logs other", code=1).stderr


def test_a_notebook_has_a_slice_a_token_and_a_home_that_outlasts_it(yard, vision):
    assert vision.json("notebook start Ada -d")["new"]
    assert not vision.json("notebook start ada -d")["new"]
    [pod] = until(yard.running)
    assert pod["spec"]["nodeSelector"]["gpuyard.dev/pool"] == "shared"
    assert yard.get("Job", "vision")[0]["spec"]["activeDeadlineSeconds"] == 12 * 3600

    path = f"{tools.kubernetes()}{os.pathsep}{os.environ['PATH']}"
    with vision.start("notebook connect ada --port 28888", os.environ | {"PATH": path}) as process:
        url = process.stdout.readline()
        # Simulated pods have no port, so kubectl is only seen to start.
        [kubectl] = until(lambda: psutil.Process(process.pid).children())
        until(lambda: f"pod/{pod['metadata']['name']}" in kubectl.cmdline())
        process.send_signal(signal.SIGINT)
        assert "notebook stop ada" in process.communicate()[1]
    [secret] = yard.get("Secret", "vision", **{"gpuyard.dev/run": "notebook-ada"})
    token = b64decode(secret["data"]["token"]).decode()
    assert url == f"http://127.0.0.1:28888/lab?token={token}\n"

    vision("notebook stop ada")
    until(lambda: not yard.get("Pod", "vision") and not yard.get("Secret", "vision"))
    homes = yard.get("PersistentVolumeClaim", "vision", **{"gpuyard.dev/run": "notebook-ada"})
    assert [home["status"]["phase"] for home in homes] == ["Bound"]
    assert "no notebook" in vision("notebook stop ada", code=1).stderr
