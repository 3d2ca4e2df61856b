"""The GitHub Actions workflow."""

import subprocess

import yaml

from gpuyard.sandbox.tools import conda
from tests.support.previews import Project
from tests.support.stacks import ROOT, config_of

WORKFLOW = ROOT / ".github/workflows/ci.yml"


def test_the_workflow_passes_actionlint():
    tools = conda("actionlint", "shellcheck")
    command = [tools / "actionlint", "-shellcheck", tools / "shellcheck", WORKFLOW]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_its_preview_step_applies_the_stacks_own_ceiling(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "policy").symlink_to(ROOT / "policy")
    project.configure("dev", config_of("dev", {"pools.a10g.maxGpus": 64}))
    script = yaml.safe_load(WORKFLOW.read_text())["jobs"]["preview"]["steps"][-1]["run"]
    env = project.env | {"STACK": "dev"}
    done = subprocess.run(
        ["bash", "-e", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "over the ceiling of $50.00" in done.stdout, done.stdout + done.stderr
