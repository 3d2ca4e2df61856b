"""The manual's links lead somewhere, and the README shows what really happens."""

import re

import pytest
import yaml

from gpuyard.infra import stack_file
from gpuyard.infra.spec.loading import load
from tests.support.stacks import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
README = PAGES[0].read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere_and_the_readme_to_every_page(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert page == PAGES[0] or f"(docs/{page.name})" in README


def test_the_readmes_stack_file_is_complete():
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", README, re.S)[1])["config"]
    assert load(stack_file.ours(config)).allocations["a10g"].spare == 8


def test_the_readme_quotes_the_plan_that_the_guide_is_tested_to_show():
    quoted = re.search(r"\$ gpuyard plan.*?(?=```)", README, re.S)[0].splitlines()
    guide = (ROOT / "docs/platform-engineers.md").read_text().splitlines()
    assert set(quoted) - set(guide) == {"..."}
