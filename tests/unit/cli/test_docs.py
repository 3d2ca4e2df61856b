import re
from pathlib import Path

from tests.support.cli import gpuyard

ROOT = Path(__file__).parents[3]


def test_the_guide_shows_what_plan_prints():
    guide = (ROOT / "docs/platform-engineers.md").read_text()
    [shown] = re.findall(r"\$ gpuyard plan --stack dev\n(.*?)```", guide, re.DOTALL)
    assert gpuyard("plan", "--stack", "dev", "-C", ROOT).stdout == shown
