"""`make up` and `make down`, as a user runs them."""

import os
import shlex
import signal
import subprocess
import sys

import psutil

from gpuyard.sandbox.box import Sandbox
from tests.support.yard import ROOT, Yard, job, until


def command(action, folder):
    return [sys.executable, "-m", "gpuyard.sandbox", action, f"--dir={folder}"]


def run(*words):
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_killed_up_resumes_and_down_with_jobs_running_leaves_nothing(tmp_path):
    box = Sandbox(tmp_path)
    try:
        with subprocess.Popen(
            command("up", tmp_path),
            cwd=ROOT,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as first:
            assert any("ResourceFlavor" in line and "created" in line for line in first.stdout)
            started = psutil.Process(first.pid).children(recursive=True)
            kept = [box.cluster.processes.find(name) for name in box.cluster.processes.names()]
            os.killpg(first.pid, signal.SIGKILL)
            for plugin in set(started) - set(kept):
                if plugin.is_running():
                    plugin.kill()

        output = run(*command("up", tmp_path))
        assert "warning" not in output
        assert "gpuyard@" in output, "the policy pack ran"
        run(*shlex.split(output.splitlines()[-1]))
        yard = Yard(box)
        until(yard.running)
        yard.run("speech", job("long", slices=1))

        listening = {
            (process.name(), connection.laddr.ip)
            for process in kept
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        assert {name for name, ip in listening if not ip.endswith("127.0.0.1")} == {"karpenter"}

        assert "deleted" in run(*command("down", tmp_path))
        assert not [p for p in kept if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
        assert not box.kubeconfig.exists()
    finally:
        box.stop()


def test_a_folder_of_other_files_is_not_taken_for_a_sandbox(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    done = subprocess.run(command("down", tmp_path), capture_output=True, text=True)
    assert "not a sandbox's" in done.stderr
    assert (tmp_path / "thesis.tex").exists()


def test_pulumi_lists_a_stack_files_mistakes_without_a_traceback(yard):
    yard.deploy()
    engine = yard.box.engine
    engine.configure(
        yard.config | {"gpuyard:team": {}, "gpuyard:teams": {"t": {"quota": {"a10": 1}}}}
    )
    try:
        done = subprocess.run(
            ["pulumi", "preview", "--stack=local"],
            cwd=engine.folder,
            env=engine.env,
            capture_output=True,
            text=True,
        )
    finally:
        engine.configure(yard.config)
    assert done.returncode
    assert 'team: unknown key; did you mean "teams"?' in done.stdout
    assert 'teams.t.quota.a10: no such pool; did you mean "a10g"?' in done.stdout
    assert "Traceback" not in done.stdout + done.stderr
