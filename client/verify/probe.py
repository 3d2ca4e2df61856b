"""What `verify` runs inside pods, in a stock Python image. It prints one line of JSON."""

import json
import re
import socket
import sys
import time
from pathlib import Path
from typing import NoReturn


def listen(host: str, port: str) -> NoReturn:
    with socket.create_server((host, int(port))) as server:
        while True:
            server.accept()[0].close()


def reaches(host: str, port: str, delay: str) -> bool:
    """Waits first, since a new pod is open until its network policy is programmed."""
    time.sleep(float(delay))
    try:
        socket.create_connection((host, int(port)), timeout=5).close()
    except OSError:
        return False
    return True


def gpus(devices: str) -> int:
    return sum(bool(re.fullmatch(r"nvidia\d+", path.name)) for path in Path(devices).iterdir())


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
