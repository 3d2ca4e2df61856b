from functools import cache

import pulumi
import pytest

from gpuyard.infra.spec.team import Team
from gpuyard.stacks.guest import GuestTeam
from gpuyard.stacks.program import main
from tests.support.stacks import config_of, evaluated


@cache
def outputs(stack):
    return evaluated(main, config_of(stack), stack).outputs


class Reference:
    def __init__(self, values):
        self.require_output = lambda key: pulumi.Output.from_input(values[key])


def guest(values, name="robotics", stack="local", **options):
    team, reference = Team.parse(values), Reference(outputs(stack))
    return evaluated(lambda: GuestTeam(name, team, stack=reference, **options))


@pytest.mark.parametrize("stack", ["local", "dev"])
def test_a_guest_borrows_and_is_kept_from_the_other_teams_images_and_volumes(stack):
    made = guest({"quota": {"a10g": 0}, "borrowLimit": 2}, stack=stack, repositories=["base/cuda"])
    notes = made.one("Namespace").get("metadata.annotations")
    assert notes["gpuyard.dev/registry"].endswith(".dkr")
    assert notes["gpuyard.dev/repositories"] == "base/cuda"
    assert "gp3" in notes["gpuyard.dev/storage-classes"]
    assert (notes["quota.gpuyard.dev/a10g"], notes["borrow-limit.gpuyard.dev/a10g"]) == ("0", "2")
    assert "quota.gpuyard.dev/shared" not in notes
    assert not made.of("NodePool")


@pytest.mark.parametrize(
    ("name", "values", "says"),
    [
        ("robotics", {"quota": {"a10g": 2}}, "teams.robotics.quota.a10g: .* can only borrow"),
        ("robotics", {"quota": {"a10": 0}}, 'did you mean "a10g"'),
        ("robotics", {"fileSystem": True}, "teams.robotics.fileSystem: only the platform's stack"),
        ("vision", {}, "has a team of that name"),
        ("Vision", {}, "lower case"),
        ("a_b", {}, "not a valid name"),
    ],
)
def test_a_guest_is_refused_what_only_the_platforms_stack_can_give(name, values, says):
    with pytest.raises(pulumi.RunError, match=says):
        guest(values, name)
