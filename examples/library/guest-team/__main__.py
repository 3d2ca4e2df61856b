"""A team that borrows from the spare of a platform in another stack."""

import pulumi

from gpuyard.infra.spec.team import Team
from gpuyard.stacks.guest import GuestTeam

config = pulumi.Config()

team = GuestTeam(
    "robotics",
    Team.parse({"quota": {"a10g": 0}, "borrowLimit": 2}),
    # Such as organization/ml-platform/prod.
    stack=pulumi.StackReference(config.require("platform")),
)

pulumi.export("namespace", team.namespace)
pulumi.export("group", team.group)
