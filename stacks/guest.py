"""A team that another stack adds to a platform."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pulumi

from gpuyard.components import objects
from gpuyard.components.tenant import Surroundings, Tenant
from gpuyard.infra import names
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.agreement import team_problems
from gpuyard.infra.spec.platform import Platform
from gpuyard.infra.spec.team import Team

OUTPUTS = ("platform", "teams", "guests", "cluster_name")
KEYS = {"quota", "borrow_limit", "groups", "egress"}


class GuestTeam(pulumi.ComponentResource):
    """A namespace and a queue that borrow from the spare of the platform in `stack`.

    It has no guarantee, which would shrink the spare, and no AWS resources: the platform's stack
    owns both. `repositories` are the ECR repositories of that account whose images it may run.
    """

    namespace: pulumi.Output[str]
    """Resolves once the team can submit."""
    group: str
    """The Kubernetes group of its members, for an access entry."""

    def __init__(
        self,
        name: str,
        team: Team,
        *,
        stack: pulumi.StackReference,
        repositories: Sequence[str] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:GuestTeam", name, None, opts)
        kubeconfig = stack.require_output("kubeconfig")

        # A reference's outputs are known in a preview, so what is made here is shown in one.
        def create(outputs: dict[str, Any]) -> pulumi.Output[str]:
            values = json.loads(outputs["platform"])
            try:
                platform = Platform.parse(values | {"teams": {name: team}})
                if problems := [*_problems(platform, name, team, outputs["teams"])]:
                    raise SpecError(problems)
            except SpecError as error:
                raise pulumi.RunError(str(error)) from None
            around = outputs["guests"]
            provider = objects.provider(
                name,
                kubeconfig,
                cluster=outputs["cluster_name"],
                context=around.get("context"),
                opts=pulumi.ResourceOptions(parent=self),
            )
            allowed = {names.REPOSITORIES_ANNOTATION: ",".join(repositories) or "none"}
            tenant = Tenant(
                name,
                team=name,
                pools=platform.pools,
                shares=platform.shares(team),
                groups=team.groups,
                egress=team.egress,
                lend=platform.sharing.idle_quota,
                surroundings=Surroundings(
                    around["annotations"] | allowed, around.get("private_ranges", ())
                ),
                opts=pulumi.ResourceOptions(parent=self, providers=[provider]),
            )
            return tenant.ready.urn.apply(lambda _: tenant.namespace_name)

        self.group = names.group(name)
        wanted = {key: stack.require_output(key) for key in OUTPUTS}
        self.namespace = pulumi.Output.all(**wanted).apply(create)
        self.register_outputs({"namespace": self.namespace})


def _problems(platform: Platform, name: str, team: Team, taken: dict[str, Any]) -> Iterator[str]:
    there = "list the team in the platform's stack file"
    if name not in platform.teams:
        yield f"teams.{name}: not a name in Kubernetes; write it in lower case, with no spaces"
    if name in taken:
        yield f"teams.{name}: the platform has a team of that name; choose another"
    yield from team_problems(platform, name, team, platform.pools)
    for pool, share in platform.shares(team).items():
        if share.guarantee:
            yield (
                f"teams.{name}.quota.{pool}: a team in a separate stack can only borrow, since a "
                f"guarantee comes out of the platform's spare; set it to 0, or {there}"
            )
    for key in team.model_dump(exclude=KEYS, exclude_defaults=True):
        mend = "bind them to its Kubernetes group" if key == "members" else "remove it"
        yield f"teams.{name}.{key}: only the platform's stack can make this; {mend}, or {there}"
