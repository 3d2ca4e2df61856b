"""From a stack file's values to a Platform, or to every error in them at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from gpuyard.infra.model import SpecError, explain, fold
from gpuyard.infra.spec import agreement
from gpuyard.infra.spec.platform import Platform
from gpuyard.infra.spec.team import Team

Path = Sequence[int | str]


def load(values: Mapping[str, Any]) -> Platform:
    """Read the keys under `gpuyard:`, given without that prefix."""
    try:
        platform = Platform.model_validate(values)
    except ValidationError as error:
        rest = _check_the_rest(values, [e["loc"] for e in error.errors()])
        raise SpecError([*map(explain, error.errors()), *rest]) from None
    if problems := list(agreement.problems(platform, platform.pools)):
        raise SpecError(problems)
    return platform


def _check_the_rest(values: Mapping[str, Any], broken: Sequence[Path]) -> list[str]:
    """Pydantic stops at bad fields. Leave those out, and check that what remains agrees."""
    heads = {tuple(path[: 3 if path[:1] == ("teams",) else 2]) for path in broken}
    if heads & {(), ("pools",)} or any(path[0] in ("sharing", "existing") for path in heads):
        return []
    rest = {Platform.spell(key): value for key, value in values.items()}
    pools = {fold(name): pool for name, pool in rest["pools"].items()}
    teams = {} if ("teams",) in heads else rest.get("teams") or {}
    rest = {key: value for key, value in rest.items() if key not in {path[0] for path in heads}}
    rest["pools"] = {name: pool for name, pool in pools.items() if ("pools", name) not in heads}
    rest["teams"] = {}
    for name, team in teams.items():
        head = ("teams", fold(name))
        if not {head, (*head, "[key]")} & heads:
            keys = [key for key in team or {} if (*head, Team.spell(key)) not in heads]
            rest["teams"][name] = {key: team[key] for key in keys}
    try:
        return list(agreement.problems(Platform.model_validate(rest), pools))
    except ValidationError:
        return []
