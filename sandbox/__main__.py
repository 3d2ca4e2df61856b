"""What `make up` and `make down` run for the `local` stack."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from gpuyard.infra import names, stack_file
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.loading import load
from gpuyard.policy import launch
from gpuyard.sandbox import tools
from gpuyard.sandbox.box import Sandbox


def up(box: Sandbox, file: Path) -> None:
    config = stack_file.read(file)
    policy = launch.config_file(file.parent, names.SANDBOX_STACK)
    box.up(config, "--suppress-outputs", policy=policy or True)

    kubectl = box.folder / "kubectl"
    kubectl.unlink(missing_ok=True)
    kubectl.symlink_to(tools.kubernetes() / "kubectl")
    platform = load(stack_file.ours(config))
    pools = {name for name, pool in platform.pools.items() if pool.resource == names.GPU}
    print("The sandbox is up.")
    for team in [name for name, team in platform.teams.items() if pools & team.quota.keys()][:1]:
        program, kubeconfig = (shlex.quote(os.path.relpath(p)) for p in (kubectl, box.kubeconfig))
        context = names.sandbox_context(team)
        print(f"Submit a first job as a member of {team}:\n")
        print(
            f"  {program} --kubeconfig {kubeconfig} --context {context} apply -f examples/job.yaml"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gpuyard.sandbox", description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("--dir", type=Path, default=".sandbox", help="where its state is kept")
    parser.add_argument("--config", type=Path, default="Pulumi.local.yaml", help="a stack file")
    args = parser.parse_args()
    try:
        if args.action == "up":
            up(Sandbox(args.dir), args.config)
        else:
            Sandbox(args.dir).down()
            print("The sandbox is down. Nothing remains.")
    except SpecError as error:
        sys.exit(f"error: {args.config}:" + "".join(f"\n  {line}" for line in error.problems))
    except tools.SandboxError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run it again to resume.")


main()
