"""The sandbox's programs: installed or built once, into a cache outside the checkout."""

from __future__ import annotations

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from gpuyard.infra.versions import SANDBOX_KUBERNETES

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuyard"
MODULES = Path(__file__).resolve().parent / "go"

CONTROLLERS = {
    "etcd": "go.etcd.io/etcd/server/v3",
    "kueue": "sigs.k8s.io/kueue/cmd/kueue",
    "jobset": "sigs.k8s.io/jobset",
    "karpenter": "sigs.k8s.io/karpenter/kwok",
    "kwok": "sigs.k8s.io/kwok/cmd/kwok",
}
# By Go module: the manifests that it carries, and the folder that each is copied to.
MANIFESTS = {
    "sigs.k8s.io/kueue": {
        "config/components/crd/bases/*.yaml": "crds",
        "config/components/webhook/manifests.yaml": "webhooks/kueue",
    },
    "sigs.k8s.io/jobset": {
        "config/components/crd/bases/*.yaml": "crds",
        "config/components/webhook/manifests.yaml": "webhooks/jobset",
    },
    "sigs.k8s.io/karpenter": {"kwok/charts/crds/*.yaml": "crds", "kwok/apis/crds/*.yaml": "crds"},
}
PROVIDER = "pulumi-resource-kubernetes"
PROVIDER_VERSION = "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version=4.25.0"


class SandboxError(Exception):
    """Something that the user can mend; shown without a traceback."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _cached(name: str, recipe: bytes, make: Callable[[Path], None]) -> Path:
    """A folder that `make` has filled. One that was interrupted is filled again."""
    folder = CACHE / f"{name}-{hashlib.sha256(recipe).hexdigest()[:12]}"
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            folder.mkdir(parents=True, exist_ok=True)
            make(folder)
            (folder / ".complete").touch()
    return folder


def conda(*specs: str) -> Path:
    """The `bin` folder of an environment with these conda-forge packages."""

    async def install(prefix: Path) -> None:
        import rattler

        say(f"Installing {', '.join(specs)} from conda-forge")
        host = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=host)
        await rattler.install(records, prefix, show_progress=False)

    return _cached("conda", " ".join(specs).encode(), lambda p: asyncio.run(install(p))) / "bin"


def kubernetes(version: str = SANDBOX_KUBERNETES) -> Path:
    return conda(f"kubernetes-server={version}", f"kubernetes-client={version}")


def pulumi() -> Path:
    return conda("pulumi-core=3.125", "pulumi-sdk-python=3.125")


def _go(module: str, *arguments: str) -> str:
    # Go fetches a newer toolchain by itself, if the module needs one.
    go = shutil.which("go") or conda("go-nocgo") / "go"
    env = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "auto", "GOWORK": "off"}
    # The compiler spends much of its time collecting garbage.
    env.setdefault("GOGC", "400")
    done = subprocess.run(
        [go, *arguments], cwd=MODULES / module, env=env, capture_output=True, text=True
    )
    if done.returncode:
        raise SandboxError(
            f"go {arguments[0]} failed in {MODULES / module}:\n{done.stderr[-2000:]}"
        )
    return done.stdout.strip()


def _build(module: str, package: str, output: Path, compiler: str = "", linker: str = "") -> None:
    say(f"Building {output.name}, once. If interrupted, it resumes.")
    start = time.monotonic()
    # Inlining lengthens a build. The standard library, which is small, keeps it.
    flags = [
        f"-gcflags=all=-l -dwarf=false {compiler}",
        "-gcflags=std=-dwarf=false",
        f"-ldflags=-s -w {linker}",
    ]
    _go(module, "build", "-buildvcs=false", *flags, "-o", str(output), package)
    say(f"Built {output.name} in {time.monotonic() - start:.0f} s")


def _recipe(module: str) -> bytes:
    return b"".join(path.read_bytes() for path in sorted((MODULES / module).rglob("*.*")))


def controllers() -> Path:
    """A folder with the controllers, their `crds` and their `webhooks`."""

    def make(folder: Path) -> None:
        for name, package in CONTROLLERS.items():
            _build("controllers", package, folder / name)
        for module, patterns in MANIFESTS.items():
            source = Path(_go("controllers", "list", "-m", "-f", "{{.Dir}}", module))
            for pattern, target in patterns.items():
                (folder / target).mkdir(parents=True, exist_ok=True)
                for path in source.glob(pattern):
                    shutil.copyfile(path, folder / target / path.name)

    return _cached("controllers", _recipe("controllers") + repr(MANIFESTS).encode(), make)


def provider(version: str) -> Path:
    """Pulumi's Kubernetes plugin: the user's own of this version, or else one built here."""
    home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
    if (installed := home / f"plugins/resource-kubernetes-v{version}" / PROVIDER).exists():
        return installed

    def make(folder: Path) -> None:
        # It mostly waits for the API server, so optimising it would only lengthen the build.
        _build("provider", ".", folder / PROVIDER, "-N", f"-X {PROVIDER_VERSION}")

    return _cached("provider", _recipe("provider"), make) / PROVIDER


def prepare(kubernetes_version: str, provider_version: str) -> None:
    """Get them all, so that one downloads or links while another compiles."""
    with ThreadPoolExecutor() as threads:
        builds = threads.submit(controllers), threads.submit(provider, provider_version)
        kubernetes(kubernetes_version)
        pulumi()
        for build in builds:
            build.result()
