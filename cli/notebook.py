"""`gpuyard notebook`."""

from __future__ import annotations

import getpass
import re
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from gpuyard.cli import options, output

if TYPE_CHECKING:
    from gpuyard.client.team import Team

app = typer.Typer(help="Start, connect to and stop a Jupyter server.", no_args_is_help=True)

Name = Annotated[str | None, typer.Argument(metavar="NAME", help="By default your login name.")]
Port = Annotated[int, Option(metavar="N", min=1, max=65535, help="The port on this machine.")]


def _named(name: str | None) -> str:
    words = re.findall("[a-z0-9]+", (name or getpass.getuser()).lower())
    return "-".join(words).removeprefix("notebook-")


@app.command()
def start(
    name: Name = None,
    image: Annotated[
        str | None,
        Option("--image", metavar="IMAGE", help="Any with JupyterLab; by default PyTorch's."),
    ] = None,
    gpus: options.Gpus = 0,
    pool: options.Pool = None,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    disk: Annotated[str, Option(metavar="SIZE", help="Of its home, when that is made.")] = "20Gi",
    time: Annotated[str, Option(metavar="DURATION", help="Stop it after this long.")] = "12h",
    env: options.Env = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Do not wait or connect.")] = False,
    port: Port = 8888,
    as_json: options.Json = False,
    team: options.TeamName = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Start a notebook, by default on one slice, and connect to it."""
    from math import ceil

    from gpuyard.client import notebook

    with output.errors():
        wanted = notebook.Notebook.parse(
            {
                "name": _named(name),
                "image": image or notebook.IMAGE,
                "gpus": gpus,
                "pool": pool,
                "cpus": cpus,
                "memoryGib": options.gibibytes(memory),
                "diskGib": ceil(options.gibibytes(disk, "--disk") or 0),
                "time": time,
                "env": options.variables(env),
            }
        )
        own = options.open_team(kubeconfig, context, team)
        new = notebook.start(own, wanted)
    name = notebook.object_name(wanted.name)
    output.say(f"{name} stops after {time}, or once idle" if new else f"{name} is already there")
    if not detach:
        _connect(own, wanted.name, port, as_json)
    elif as_json:
        output.print_json({"name": name, "new": new})


@app.command()
def connect(
    name: Name = None,
    port: Port = 8888,
    as_json: options.Json = False,
    team: options.TeamName = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Wait for a notebook, print its address, and forward a port to it with kubectl."""
    with output.errors():
        _connect(options.open_team(kubeconfig, context, team), _named(name), port, as_json)


@app.command()
def stop(
    name: Name = None,
    team: options.TeamName = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Stop a notebook and free its GPU. Its home is kept."""
    from gpuyard.client import notebook

    with output.errors():
        stopped = notebook.stop(options.open_team(kubeconfig, context, team), name := _named(name))
    if not stopped:
        raise output.fail(f'there is no notebook "{name}"; `gpuyard status` lists those that run')
    print(f"Stopped. Its files stay in the claim {notebook.object_name(name)}.")


def _connect(team: Team, name: str, port: int, as_json: bool) -> None:
    import shutil
    import socket
    import subprocess

    from gpuyard.client import notebook

    if not shutil.which("kubectl"):
        raise output.fail("connecting takes kubectl; install it, then `gpuyard notebook connect`")
    # Whatever else listens there would be handed the token.
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise output.fail(
            f"port {port} is taken; `gpuyard notebook connect --port` another"
        ) from None
    with output.errors(interrupted=f"It goes on until `gpuyard notebook stop {name}`."):
        with output.progress() as step:
            for event in notebook.await_server(team, name):
                if isinstance(event, notebook.Server):
                    server = event
                else:
                    step(f"{event.stage}: {event.why or 'Jupyter is starting'}")
        url = f"http://127.0.0.1:{port}/lab?token={server.token}"
        if as_json:
            output.print_json({"url": url, "pod": server.pod}, indent=None)
        else:
            print(url, flush=True)
        command = notebook.port_forward(team, server, port)
        raise typer.Exit(subprocess.call(command, stdout=subprocess.DEVNULL))
