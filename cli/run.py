"""`gpuyard run`."""

from typing import Annotated

import typer
from typer import Option

from gpuyard.cli import logs, options, output
from gpuyard.cli.options import SIZE

WHEN = "When"


def run(
    image: Annotated[str, Option("--image", metavar="IMAGE", help="The container's image.")],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND", help="By default the image's.")
    ] = None,
    gpus: options.Gpus = 0,
    slice_: Annotated[
        bool, Option("--slice", help="One slice of a shared GPU.", rich_help_panel=SIZE)
    ] = False,
    pool: options.Pool = None,
    nodes: Annotated[
        int,
        Option(metavar="N", help="Pods of that size, joined for torchrun.", rich_help_panel=SIZE),
    ] = 1,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    priority: Annotated[
        str,
        Option(
            metavar="normal|low", help="Low gives way to the team's others.", rich_help_panel=WHEN
        ),
    ] = "normal",
    time: Annotated[
        str | None,
        Option(metavar="DURATION", help="Stop it after this long: 90m, 2d.", rich_help_panel=WHEN),
    ] = None,
    retries: Annotated[
        int, Option(metavar="N", help="Run a failed pod again.", rich_help_panel=WHEN)
    ] = 0,
    schedule: Annotated[
        str | None,
        Option(metavar="CRON", help='Run at set times: "0 2 * * *", @daily.', rich_help_panel=WHEN),
    ] = None,
    time_zone: Annotated[
        str, Option(metavar="ZONE", help="The zone of those times.", rich_help_panel=WHEN)
    ] = "UTC",
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="By default after the script.")
    ] = None,
    env: options.Env = None,
    secret: Annotated[
        list[str] | None, Option(metavar="NAME", help="A Secret whose keys become variables.")
    ] = None,
    annotation: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="An annotation for its pods.")
    ] = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Print its name and return.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Have the cluster check it, and print its manifest.")
    ] = False,
    as_json: options.Json = False,
    team: options.TeamName = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Run a job, follow its output, and exit with its status.

    For example: gpuyard run --gpus 2 --image IMAGE -- python train.py
    """
    import yaml

    from gpuyard.client import submit

    with output.errors():
        work = submit.Run.parse(
            {
                "image": image,
                # A whole line in quotes is no program's name.
                "command": command[0] if command and len(command) == 1 else command,
                "gpus": gpus,
                "slice": slice_,
                "pool": pool,
                "nodes": nodes,
                "cpus": cpus,
                "memoryGib": options.gibibytes(memory),
                "priority": priority,
                "time": time,
                "retries": retries,
                "schedule": schedule,
                "timeZone": time_zone,
                "name": name,
                "env": options.variables(env),
                "secrets": secret,
                "annotation": dict(pair.partition("=")[::2] for pair in annotation or ()),
            }
        )
        own = options.open_team(kubeconfig, context, team)
        placement, objects = submit.prepare(own, work)
        if not dry_run:
            submit.submit(own, objects)

    name = objects[0]["metadata"]["name"]
    size = [
        *[output.counted(placement.units, placement.pool.unit)] * placement.pool.has_gpus,
        output.counted(placement.millicpus // 10 / 100, "vCPUs"),
        f"{placement.mib / 1024:.1f} GiB",
    ]
    output.say(f"{name}: {f'{nodes} pods of ' * (nodes > 1)}{', '.join(size)}")
    if dry_run and as_json:
        output.print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    elif dry_run:
        print(yaml.safe_dump_all(objects, sort_keys=False), end="")
    elif not (detach or work.schedule):
        raise typer.Exit(logs.watch(own, name, as_json))
    elif as_json:
        output.print_json({"name": name, "kind": objects[0]["kind"], "namespace": own.namespace})
    else:
        print(name)
    if work.schedule and not dry_run:
        output.say(
            f"Runs at {work.schedule} ({work.time_zone}), until `kubectl delete cronjob {name}`."
        )
