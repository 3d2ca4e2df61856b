"""How long people wait for Pulumi and for the command."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil
import yaml

from benchmarks import sides
from benchmarks.workloads import Work
from gpuyard.infra import stack_file
from gpuyard.infra.spec.loading import load
from gpuyard.policy import launch
from gpuyard.sandbox.box import Sandbox
from gpuyard.sandbox.settings import Settings

ROOT = Path(__file__).parents[1]
SIZES = (2, 20, 200)
NO_CHECKPOINTS = {"PULUMI_EXPERIMENTAL": "1", "PULUMI_SKIP_CHECKPOINTS": "true"}


def timed(*actions: Callable[[], object], repeat: int = 5) -> list[float]:
    """The median seconds of each, taken in turns so that noise falls on all alike."""
    samples: list[list[float]] = [[] for _ in actions]
    for _ in range(repeat):
        for action, taken in zip(actions, samples, strict=True):
            start = time.perf_counter()
            action()
            taken.append(time.perf_counter() - start)
    return list(map(median, samples))


def peak_megabytes(action: Callable[[], object]) -> int:
    """The most memory that the processes which it starts hold together."""
    me, peak = psutil.Process(), 0
    others = set(me.children(recursive=True))
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(action)
        while wait([running], 0.1).not_done:
            with suppress(psutil.NoSuchProcess):
                started = set(me.children(recursive=True)) - others
                peak = max(peak, sum(process.memory_info().rss for process in started))
        running.result()
    return peak >> 20


def run(*command: object) -> str:
    words = list(map(str, command))
    return subprocess.run(words, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def with_teams(count: int) -> dict[str, Any]:
    pools = {
        "cpu": {"instanceTypes": ["m7i.2xlarge", "m7i.4xlarge"], "maxCpus": 256},
        "a10g": {"instanceTypes": ["g5.2xlarge", "g5.12xlarge"], "maxGpus": 4 * count + 8},
        "shared": {"instanceTypes": "g4dn.2xlarge", "maxGpus": count + 2, "timeSlices": 4},
    }
    return {
        "pools": pools,
        "teams": {f"t{n}": {"quota": {"a10g": 4, "shared": 4}} for n in range(count)},
    }


def evaluate(*arguments: object) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(
        run(sys.executable, "-m", "benchmarks.evaluate", *arguments)
    )
    return result


def evaluation() -> None:
    """`dev` under mocks, in a new process each time."""
    dev = ROOT / "Pulumi.dev.yaml"
    modules = evaluate("capture", dev)["sdk"]
    pairs = [(evaluate("imports", *modules), evaluate("capture", dev)) for _ in range(7)]
    imports, whole = (median(pair[side]["seconds"] for pair in pairs) for side in (0, 1))
    print(f"SDK imports {imports:.2f} s, all of dev {whole:.2f} s: {whole / imports:.2f}x\n")

    print("| Teams | Resources on EKS | Time | Memory |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for count in SIZES:
            config = stack_file.read(dev) | sides.config(with_teams(count))
            (path := Path(folder) / "stack.yaml").write_text(yaml.safe_dump({"config": config}))
            took = evaluate("capture", path)
            print(
                "| {} | {resources} | {seconds:.1f} s | {megabytes:.0f} MB |".format(count, **took)
            )


def teams() -> None:
    print("| Teams | `pulumi up` | No-change preview | With the pack | Added | Memory |")
    print("|---|---|---|---|---|---|")
    for count in SIZES:
        with sides.sandbox() as box, patch.dict(os.environ, NO_CHECKPOINTS):
            print(f"| {count} | {_up_and_preview(box, with_teams(count))} |", flush=True)


def _up_and_preview(box: Sandbox, values: dict[str, Any]) -> str:
    box.start(load(values))
    box.engine.configure(sides.config(values))
    pulumi = partial(box.engine.run, quiet=True)
    preview = partial(pulumi, "preview", "--expect-no-changes")
    with_pack = partial(preview, *launch.arguments(box.folder / "policy"))
    [up] = timed(partial(pulumi, "up", "--yes", "--skip-preview"), repeat=1)
    memory = peak_megabytes(with_pack)
    bare, checked = timed(preview, with_pack, repeat=7 if len(values["teams"]) < 100 else 3)
    return f"{up:.1f} s | {bare:.1f} s | {checked:.1f} s | {checked / bare - 1:.0%} | {memory} MB"


def commands() -> None:
    gpuyard = Path(sys.executable).with_name("gpuyard")
    took = {}
    with sides.gpuyard(with_teams(2), Settings()) as side:
        jobs = [side.job(Work(f"job-{n}", "t0", 0, 0, 1000, 1024), 3600) for n in range(1000)]
        submit = ("--context=t0", "create", "--validate=false", "--filename=-")
        with ThreadPoolExecutor() as threads:
            list(
                threads.map(
                    lambda n: side.box.cluster.kubectl(*submit, objects=jobs[n::4]), range(4)
                )
            )
        time.sleep(30)
        status = (gpuyard, "status", "--context=t0", f"--kubeconfig={side.box.kubeconfig}")
        took["gpuyard status, 1,000 jobs"] = timed(lambda: run(*status))[0]
    took["gpuyard --help"] = timed(lambda: run(gpuyard, "--help"))[0]
    for stack in ("dev", "prod"):
        [took[f"gpuyard plan -s {stack}"]] = timed(partial(run, gpuyard, "plan", "-s", stack))
    with sides.sandbox() as box:
        up = (sys.executable, "-m", "gpuyard.sandbox", "up", "--dir", box.folder)
        took["make up, tools cached"] = timed(box.stop, lambda: run(*up), repeat=3)[1]
    print("| Command | Time |\n|---|---|")
    for command, seconds in took.items():
        print(f"| {command} | {seconds:.2f} s |")
