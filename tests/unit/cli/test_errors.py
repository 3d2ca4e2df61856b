"""What goes wrong before a cluster answers is told in one line."""

import json
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.support.cli import gpuyard


@pytest.fixture
def kubeconfig(tmp_path):
    def write(port, user=None, namespace="team-vision"):
        context = {"cluster": "c", "user": "u", "namespace": namespace}
        config = {
            "current-context": "vision",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "users": [{"name": "u", "user": user or {"token": "old"}}],
            "contexts": [{"name": "vision", "context": context}],
        }
        (file := tmp_path / "kubeconfig").write_text(json.dumps(config))
        return str(file)

    return write


@pytest.fixture
def closed():
    """A port that is ours, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def error(*arguments, file):
    env = {"KUBECONFIG": file, "GPUYARD_CONTEXT": None, "GPUYARD_TEAM": None}
    [line] = gpuyard(*arguments or ["status"], code=1, **env).stderr.splitlines()
    return line


@pytest.mark.parametrize(
    "command",
    ["status", "logs a", "run --image a", "notebook start a", "notebook stop a", "verify"],
)
def test_a_missing_kubeconfig(command, tmp_path):
    assert "no kubeconfig at" in error(*command.split(), file=str(tmp_path / "none"))


@pytest.mark.parametrize("text", ["", "[", "clusters: 3", "just text"])
def test_a_file_that_is_no_kubeconfig(text, tmp_path):
    (file := tmp_path / "kubeconfig").write_text(text)
    assert "not a usable kubeconfig" in error(file=str(file))


def test_an_unreachable_cluster_among_several_kubeconfigs(kubeconfig, closed, tmp_path):
    files = f"{tmp_path}/none:{kubeconfig(closed)}"
    assert f"cannot reach http://127.0.0.1:{closed}" in error(file=files)


def test_a_wrong_context(kubeconfig, closed):
    assert 'did you mean "vision"' in error("status", "--context=visio", file=kubeconfig(closed))
    assert "add --team" in error(file=kubeconfig(closed, namespace="default"))


def test_a_login_that_the_cluster_no_longer_takes(kubeconfig):
    class Unauthorised(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Unauthorised) as server:
        Thread(target=server.handle_request, daemon=True).start()
        assert "login has expired" in error(file=kubeconfig(server.server_port))


def test_a_login_command_that_fails_or_is_missing(kubeconfig, closed):
    def running(command, *args):
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": args}
        return error(file=kubeconfig(closed, {"exec": plugin}))

    expired = running(sys.executable, "-c", "raise SystemExit('\\nToken has expired\\n')")
    assert "Token has expired" in expired and "aws sso login" in expired
    assert "runs no-such-cli; install it" in running("no-such-cli")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("--time 90", '--time: "90" is not a duration'),
        ("--priority high", '--priority: "high" is not known'),
        ("--gpus 1 --slice", "gpus and slice exclude each other"),
        ("--name 2fast", "--name: "),
        ("-- a&&b", "command: no shell reads this line"),
        ("--nodes 0", "--nodes: "),
        ("--memory 0", "--memory: "),
        ("--secret a/b", "--secret: "),
        ("--schedule daily", '--schedule: "daily" is not a cron line'),
        ("--time-zone Europe/Pariss", '--time-zone: no such time zone "Europe/Pariss"; did you'),
        ("--env NVIDIA_VISIBLE_DEVICES=all", "--env NVIDIA_VISIBLE_DEVICES: reaches GPUs"),
    ],
)
def test_a_bad_option_is_named(options, says, tmp_path):
    line = error("run", "--image", "a", *options.split(), file=str(tmp_path / "none"))
    assert line.startswith(f"error: {says}")


def test_help_loads_neither_pulumi_nor_a_kubernetes_client():
    code = "import sys, gpuyard.cli.main; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "typer" in loaded
    assert not {"pulumi", "pydantic", "lightkube", "boto3", "yaml"} & set(loaded)
