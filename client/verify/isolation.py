"""The checks that take real containers."""

from __future__ import annotations

import json
from importlib.resources import files
from typing import Any

from gpuyard.client.cluster import Object
from gpuyard.client.verify.trial import Failed, NotApplicable, Spot, Trial

PROBE = files(__package__) / "probe.py"
PORT = "8080"
METADATA = ("169.254.169.254", "80")
# The VPC CNI leaves a new pod open for a second or two.
POLICY_SECONDS = "10"


def _needs_containers(trial: Trial) -> None:
    if trial.simulated:
        raise NotApplicable("the sandbox runs no containers")


def _probe(trial: Trial, spot: Spot, *arguments: str) -> Object:
    return trial.job(spot, ["python", "-c", PROBE.read_text(), *arguments])


def _answers(trial: Trial, spot: Spot, job: Object) -> list[Any]:
    """What the probe printed in each of a job's containers."""
    team = spot.team
    pod = trial.pod(team, trial.create(team, job), "Succeeded")
    log = team.path("pods", f"{pod['metadata']['name']}/log")
    texts = (
        "".join(team.cluster.lines(log, container=c["name"])) for c in pod["spec"]["containers"]
    )
    try:
        return [json.loads(text) for text in texts]
    except ValueError:
        raise Failed(
            f"the probe gave no answer in {trial.image}; use an image with python"
        ) from None


def _reaches(trial: Trial, spot: Spot, host: str, port: str) -> bool:
    [answer] = _answers(trial, spot, _probe(trial, spot, "reaches", host, port, POLICY_SECONDS))
    return bool(answer)


def network(trial: Trial) -> str:
    """A pod answers its own team, and no other."""
    _needs_containers(trial)
    own = trial.spot(bool, "no team can run a job")
    other = trial.spot(
        lambda s: s.team.name != own.team.name, "it takes two teams that can run a job"
    )
    if own.placement.units and own.ceiling < 2:
        raise NotApplicable(f"{own.team.name} cannot run two jobs at once")
    server = trial.create(own.team, _probe(trial, own, "listen", "", PORT))
    address = trial.pod(own.team, server, "Running")["status"]["podIP"]
    leaks = _reaches(trial, other, address, PORT)
    if leaks:
        raise Failed(
            f"{other.team.name} reaches a pod of {own.team.name}; enforce network policies"
        )
    # Last, to show that the server was there to be reached all along.
    if not _reaches(trial, own, address, PORT):
        raise Failed(f"pods of {own.team.name} cannot reach each other")
    return f"a pod of {own.team.name} answers its own team, and not {other.team.name}"


def metadata(trial: Trial) -> str:
    """A pod cannot ask the instance metadata service for its node's credentials."""
    _needs_containers(trial)
    spot = trial.spot(bool, "no team can run a job")
    if _reaches(trial, spot, *METADATA):
        raise Failed(f"a pod of {spot.team.name} reaches {METADATA[0]}; enforce network policies")
    return f"a pod of {spot.team.name} cannot reach {METADATA[0]}"


def unrequested_gpus(trial: Trial) -> str:
    """A container sees the GPUs that it asked for, whatever its environment says."""
    _needs_containers(trial)
    spot = trial.spot(lambda s: s.placement.pool.has_gpus, "no team can use a GPU pool")
    # CUDA images set this. Admission cannot see it there, or in a ConfigMap.
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": trial.name()}}
    name = trial.create(spot.team, settings | {"data": {"NVIDIA_VISIBLE_DEVICES": "all"}})
    job = _probe(trial, spot, "gpus", "/dev")
    containers = job["spec"]["template"]["spec"]["containers"]
    containers[0]["envFrom"] = [{"configMapRef": {"name": name}}]
    requests = containers[0]["resources"]["requests"]
    containers.append(containers[0] | {"name": "without", "resources": {"requests": requests}})
    one, none = _answers(trial, spot, job)
    seen = f"in {spot.pool}, a container that asks for one GPU sees {one}, and for none sees {none}"
    if (one, none) != (1, 0):
        raise Failed(seen)
    return seen
