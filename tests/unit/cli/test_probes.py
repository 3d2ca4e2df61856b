"""The checks that need containers, with their probe run here against loopback and a folder."""

import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gpuyard.client.verify import isolation
from gpuyard.client.verify.trial import Failed


@pytest.fixture
def ports():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        yield {True: str(server.getsockname()[1]), False: str(silent.getsockname()[1])}


class Here:
    """Stands in for a Trial. `localise(team, container, arguments)` redirects each probe."""

    simulated, image = False, "python"

    def __init__(self, localise):
        self.localise, self.made = localise, {}
        placement = SimpleNamespace(units=0, pool=SimpleNamespace(has_gpus=True))
        self.spots = [
            SimpleNamespace(team=self.team(name), pool="p", placement=placement) for name in "ab"
        ]

    def team(self, name):
        def lines(where, container):
            job = self.made[where]
            [found] = [c for c in job["containers"] if c["name"] == container]
            _, option, code, *arguments = found["command"]
            command = [sys.executable, option, code, *self.localise(name, found, arguments)]
            return [subprocess.check_output(command, text=True)]

        cluster = SimpleNamespace(lines=lines)
        return SimpleNamespace(name=name, cluster=cluster, path=lambda _, log: log.split("/")[0])

    def spot(self, suits, lacking):
        return next(filter(suits, self.spots))

    def name(self):
        return str(len(self.made))

    def job(self, spot, command, **_):
        resources = {"requests": {}, "limits": {"nvidia.com/gpu": "1"}}
        container = {"name": "main", "command": command, "resources": resources}
        return {"spec": {"template": {"spec": {"containers": [container]}}}}

    def create(self, team, body):
        self.made[name := self.name()] = body.get("spec", {}).get("template", {}).get("spec")
        return name

    def pod(self, team, job, *phases):
        status = {"podIP": "127.0.0.1"}
        return {"metadata": {"name": job}, "spec": self.made[job], "status": status}


def verdict(check, trial):
    try:
        return check(trial) and "pass"
    except Failed as failure:
        return str(failure)


@pytest.mark.parametrize(
    ("own", "other", "says"),
    [(True, False, "pass"), (True, True, "b reaches"), (False, False, "cannot reach each other")],
)
def test_the_network_passes_only_if_the_own_team_alone_gets_through(ports, own, other, says):
    def localise(team, container, arguments):
        return [arguments[0], "127.0.0.1", ports[own if team == "a" else other], "0"]

    assert says in verdict(isolation.network, Here(localise))


@pytest.mark.parametrize(("answers", "says"), [(False, "pass"), (True, "reaches")])
def test_metadata_passes_only_if_nothing_answers(ports, monkeypatch, answers, says):
    monkeypatch.setattr(isolation, "METADATA", ("127.0.0.1", ports[answers]))
    trial = Here(
        lambda team, container, arguments: [arguments[0], "127.0.0.1", ports[answers], "0"]
    )
    assert says in verdict(isolation.metadata, trial)


@pytest.mark.parametrize(("asked", "unasked"), [(1, 0), (1, 1), (4, 0), (0, 0)])
def test_gpus_pass_only_if_each_container_sees_what_it_asked_for(tmp_path, asked, unasked):
    def localise(team, container, arguments):
        (devices := tmp_path / container["name"]).mkdir()
        count = asked if "limits" in container["resources"] else unasked
        for name in ("nvidiactl", "nvidia-uvm", *(f"nvidia{i}" for i in range(count))):
            (devices / name).touch()
        return [arguments[0], str(devices)]

    passes = verdict(isolation.unrequested_gpus, Here(localise)) == "pass"
    assert passes == ((asked, unasked) == (1, 0))
