"""examples/torchrun/train.py for real: two torchrun agents, with the JobSet's own command."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from gpuyard.sandbox.tools import conda
from tests.support.addons import EXAMPLES, example
from tests.support.yard import stays, until

# torchrun's store listens on every interface, unless the process already has one on that port.
TORCHRUN = """
import os
from torch.distributed import TCPStore, run
if fd := os.environ.get("LISTENER"):
    store = TCPStore("127.0.0.1", int(os.environ["PORT"]), is_master=True, multi_tenant=True,
                     wait_for_workers=False, master_listen_fd=int(fd))
run.main()
"""
SAME = """
import sys, torch
one, other = (torch.load(path) for path in sys.argv[1:])
assert one["step"] == other["step"]
torch.testing.assert_close(one["model"], other["model"])
"""


@pytest.fixture(scope="module")
def python():
    return conda("pytorch 2.* cpu_generic*", "python=3.12") / "python"


@contextmanager
def training(python, checkpoint, steps):
    """The two nodes' agents, and a function that reads the first one's log."""
    [jobset] = example("torchrun/jobset.yaml")
    pod = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        port, agents = listener.getsockname()[1], []
        for rank in range(2):
            here = {
                "--node-rank": rank,
                "--master-addr": "127.0.0.1",
                "--master-port": port,
                "--checkpoint": checkpoint,
                "--steps": steps,
            }
            words = [
                f"{key}={here[key]}"
                if (key := word.partition("=")[0]) in here
                else word.replace("/code", str(EXAMPLES / "torchrun"))
                for word in pod["containers"][0]["command"][1:]
            ]
            env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
            env |= {} if rank else {"LISTENER": str(listener.fileno()), "PORT": str(port)}
            log = stack.enter_context(checkpoint.with_suffix(f".{rank}.log").open("w"))
            agent = subprocess.Popen(
                [python, "-c", TORCHRUN, *words],
                env=env,
                stdout=log,
                stderr=log,
                pass_fds=[] if rank else [listener.fileno()],
            )
            stack.callback(agent.wait)
            stack.callback(agent.terminate)
            agents.append(agent)
        yield agents, checkpoint.with_suffix(".0.log").read_text


def listening(agents):
    tops = [psutil.Process(agent.pid) for agent in agents]
    processes = [each for top in tops for each in (top, *top.children(recursive=True))]
    return {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"}


def test_training_resumes_after_sigterm_as_if_never_stopped(python, tmp_path):
    resumed, unbroken = tmp_path / "resumed.pt", tmp_path / "unbroken.pt"
    with training(python, resumed, 10**9) as ((first, second), log):
        until(lambda: "saved step" in log())
        assert listening([first, second]) == {"127.0.0.1"}
        second.terminate()
        assert second.wait(60) != 0
        # The node that was not signalled has saved, and waits to be restarted.
        stays(lambda: first.poll() is None, seconds=1)
    step = int(log().rpartition("saved step ")[2].partition(",")[0])

    for checkpoint in (resumed, unbroken):
        with training(python, checkpoint, step + 50) as (agents, log):
            assert [agent.wait(120) for agent in agents] == [0, 0], log()
        assert (f"resumed at step {step}\n" in log()) == (checkpoint == resumed)
    subprocess.run([python, "-c", SAME, resumed, unbroken], check=True)
