"""The `gpuyard` command, run in this process or in one of its own."""

import json
import signal
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from gpuyard.cli.main import app

COMMAND = Path(sys.executable).with_name("gpuyard")


def gpuyard(*arguments, code=0, **env):
    """Its result, once it has exited with `code`. Further keywords are environment variables."""
    result = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


class Person:
    """Someone with one context of the sandbox's kubeconfig."""

    def __init__(self, yard, context):
        self.env = {"KUBECONFIG": str(yard.kubeconfig), "GPUYARD_CONTEXT": context}

    def __call__(self, line, *more, code=0, **env):
        return gpuyard(*line.split(), *more, code=code, **self.env, **env)

    def json(self, line, *more, **options):
        return json.loads(self(f"{line} --json", *more, **options).stdout)

    def start(self, line, environment):
        """For a command that is to be interrupted."""
        return subprocess.Popen(
            [COMMAND, *line.split()],
            env=environment | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # Whatever runs the tests in the background has them ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def submit(self, name, options, run_for="1h"):
        self(f"run -d --name {name} --image trainer {options} {lasting(run_for)}")

    def jobs(self):
        return {job["name"]: job for job in self.json("status")["jobs"]}


def lasting(duration, code=0):
    """Options that steer a simulated pod."""
    steer = "--annotation sandbox.gpuyard.dev"
    return f"{steer}/run-for={duration} {steer}/exit-code={code}"
