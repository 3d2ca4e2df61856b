"""Background processes that outlive the command that started them."""

from __future__ import annotations

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from gpuyard.sandbox.tools import SandboxError

LOOPBACK = "127.0.0.1"
# For the Go programs: a small machine runs out of CPU long before memory.
LESS_COLLECTION = {"GOGC": "300"}


class Processes:
    """Each has a log and a record of its identity in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start(self, name: str, *command: object, env: Mapping[str, object] | None = None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        extra = {key: str(value) for key, value in (env or {}).items()}
        with (self.folder / f"{name}.log").open("ab") as log:
            child = psutil.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=os.environ | LESS_COLLECTION | extra,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.folder / f"{name}.pid").write_text(str(child.pid))

    def names(self) -> list[str]:
        return [path.stem for path in self.folder.glob("*.pid")]

    def find(self, name: str) -> psutil.Process | None:
        """The live process. Its working folder shows that its id has not passed to another."""
        with suppress(psutil.Error, FileNotFoundError, ValueError):
            process = psutil.Process(int((self.folder / f"{name}.pid").read_text()))
            if Path(process.cwd()) == self.folder:
                return process
        return None

    def stop(self, *names: str) -> None:
        """They keep nothing worth a graceful stop."""
        live = [process for name in names if (process := self.find(name))]
        for process in live:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        deadline = time.monotonic() + 30
        while any(map(self.find, names)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for name in names:
            (self.folder / f"{name}.pid").unlink(missing_ok=True)

    def wait(self, what: str, ready: Callable[[], object], seconds: float = 180) -> None:
        """Until `ready`, or until one of the processes has died."""
        deadline = time.monotonic() + seconds
        while not ready():
            for name in self.names():
                if not self.find(name):
                    log = self.folder / f"{name}.log"
                    tail = "\n".join(log.read_text().splitlines()[-5:])
                    raise SandboxError(f"{name} has stopped; {log} ends:\n{tail}")
            if time.monotonic() > deadline:
                raise SandboxError(f"gave up waiting for {what}; see the logs in {self.folder}")
            time.sleep(0.1)


def free_ports(*names: str) -> dict[str, int]:
    with ExitStack() as held:
        sockets = {name: held.enter_context(socket.create_server((LOOPBACK, 0))) for name in names}
        return {name: bound.getsockname()[1] for name, bound in sockets.items()}
