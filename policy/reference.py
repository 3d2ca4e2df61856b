"""The rule reference. `python -m gpuyard.policy.reference docs/policy.md` rewrites it."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from gpuyard.policy.rules import SUBJECTS

MARK = "<!-- The rest is generated: python -m gpuyard.policy.reference docs/policy.md -->"


def _lines() -> Iterator[str]:
    for subject, rules in SUBJECTS.items():
        yield from ("", f"### {subject}", "", "| Rule | Requires | Scope | Options |")
        yield "|---|---|---|---|"
        for rule in rules:
            options = "<br>".join(
                f"`{key}`: {option.description} Default: "
                + ("none." if option.default is None else f"`{json.dumps(option.default)}`.")
                for key, option in rule.options.items()
            )
            scope = "stack" if rule.across else "resource"
            yield f"| `{rule.name}` | {rule.description} | {scope} | {options} |"


def updated(page: str) -> str:
    return "\n".join([page[: page.index(MARK)] + MARK, *_lines(), ""])


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(updated(path.read_text()))
