"""gpuyard as others get it: installed into a new environment, and used from their own projects."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from gpuyard.infra import stack_file
from gpuyard.infra.spec.loading import load
from gpuyard.sandbox import tools
from gpuyard.sandbox.box import Sandbox
from gpuyard.stacks.local import NODE_CLASS
from tests.support.yard import POOL, ROOT, TEAM, Yard, job, label, local_config, until


def run(*command, code=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert bool(done.returncode) == bool(code), done.stdout + done.stderr
    return done.stdout + done.stderr if code else done.stdout


def install(venv, *arguments):
    run(venv / "bin/pip", "install", "--no-compile", *arguments, cwd=venv)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("consumer")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    run(sys.executable, "-m", "venv", folder / "venv")
    [wheel] = folder.glob("*.whl")
    install(folder / "venv", f"{wheel}[cli]")
    return folder / "venv"


@pytest.fixture
def bare(tmp_path):
    """A sandbox whose controllers run, with nothing deployed."""
    box = Sandbox(tmp_path / "sandbox")
    box.start(load(stack_file.ours(local_config(teams={"vision": {}, "robotics": {}}))))
    box.engine.configure({})
    yield Yard(box)
    box.stop()


class Project:
    """A copy of an example, with the new environment and nothing of the checkout's on its path."""

    def __init__(self, example, yard, venv, **config):
        self.folder = yard.box.folder.parent / example
        shutil.copytree(ROOT / "examples/library" / example, self.folder)
        (self.folder / ".venv").symlink_to(venv)
        path = os.pathsep.join(map(str, [venv / "bin", tools.pulumi(), os.defpath]))
        self.env = yard.box.engine.env | {"PATH": path}
        del self.env["PULUMI_PYTHON_CMD"]
        self("pulumi stack init local")
        for key, value in config.items():
            self("pulumi config set --plaintext", key, value)

    def __call__(self, line, *more, code=0):
        return run(*line.split(), *more, code=code, cwd=self.folder, env=self.env)

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))


def test_single_components_join_a_stack_that_has_its_own_cluster(bare, venv):
    kind = {"apiVersion": f"{NODE_CLASS['group']}/v1alpha1", "kind": NODE_CLASS["kind"]}
    theirs = kind | {"metadata": {"name": NODE_CLASS["name"]}}
    bare.kubectl("admin", "create", "-f", "-", objects=[theirs])
    settings = {"nodeClass": json.dumps(NODE_CLASS), "installOperator": "false"}
    project = Project("components", bare, venv, kubeconfig=bare.kubeconfig, **settings)
    (project.folder / "components").mkdir()
    (project.folder / "components/__init__.py").write_text("raise ImportError('their own')")
    project("pulumi up --yes --skip-preview")

    tolerations = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    bare.submit("admin", job("four", slices=1, pods=4, tolerations=tolerations))
    until(lambda: len(bare.running()) == 4)
    assert label(bare.get("Node"), POOL) == ["sliced"]


def test_a_platform_from_the_wheel_takes_a_guest_and_is_the_same_from_git(bare, venv):
    platform = Project("platform", bare, venv)
    assert len((platform.folder / "__main__.py").read_text().splitlines()) <= 10
    assert str(venv) in platform("python -c", "import gpuyard; print(gpuyard.__file__)")
    assert json.loads(platform("gpuyard plan --json"))["policy"]["passes"]
    policy = f"--policy-pack={platform('gpuyard policy-pack').strip()}"

    (strict := platform.folder / "strict.json").write_text(
        '{"hourly-cost-ceiling": {"dollars": 1}}'
    )
    refusal = platform("pulumi preview", policy, f"--policy-pack-config={strict}", code=1)
    assert "hourly-cost-ceiling" in refusal
    platform("pulumi up --yes", policy)
    until(lambda: bare.refusal("vision", job("huge", gpus=9)))
    assert "simulated" in platform(
        "gpuyard run --gpus 1 --image a --context vision", "--kubeconfig", bare.kubeconfig
    )

    guest = Project("guest-team", bare, venv, platform="organization/ml-platform/local")
    guest("pulumi up --yes")
    assert guest("pulumi stack output namespace").strip() == "team-robotics"
    assert label(bare.run("robotics", job("borrowed", gpus=1)), TEAM) == ["robotics"]
    assert "can never run 3" in bare.refusal("robotics", job("more", gpus=1, pods=3))
    theirs = "111122223333.dkr.ecr.us-west-2.amazonaws.com/sandbox/vision"
    assert "this account's images" in bare.refusal("robotics", job("theirs", gpus=1, image=theirs))
    guest.edit("__main__.py", '"a10g": 0', '"a10g": 1')
    refusal = guest("pulumi preview", code=1)
    assert "can only borrow" in refusal
    assert "Traceback" not in refusal

    # A commit of the work tree, so that both installs have the same code.
    source = venv.parent / "source"
    tracked = run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines()
    for name in filter(lambda name: os.path.lexists(ROOT / name), tracked):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *step)
    install(venv, "--force-reinstall", "--no-deps", f"git+{source.as_uri()}")
    assert "git+file" in platform("pip freeze")
    assert (
        "gpuyard" in platform("pulumi up --yes --expect-no-changes", policy).partition("Polic")[2]
    )
