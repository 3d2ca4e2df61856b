"""Each rule's level and options, from a file for `--policy-pack-config`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from gpuyard.policy.rule import WORDS, Level, Option, Rule
from gpuyard.policy.rules import RULES

LEVEL = "enforcementLevel"
# The engine has one more level, for rules that rewrite resources. None of these does.
LEVELS: dict[str, Level] = {
    "mandatory": "mandatory",
    "advisory": "advisory",
    "disabled": "disabled",
    "remediate": "mandatory",
}
EXEMPT = Option(WORDS, [], "Pulumi names or URNs that the rule skips. `*` matches anything.")
TYPES: dict[str, tuple[type, ...]] = {
    "array": (list,),
    "boolean": (bool,),
    "number": (int, float),
    "object": (dict,),
    "string": (str,),
}


@dataclass(frozen=True)
class Setting:
    level: Level
    exempt: list[str]
    options: dict[str, Any]


def options_of(rule: Rule) -> dict[str, Option]:
    return {**rule.options, "exempt": EXEMPT}


def settings(config: Mapping[str, Any]) -> dict[Rule, Setting]:
    """For a configuration with no `problems`. As in the engine, `all` sets every level."""
    chosen = {}
    for rule in RULES:
        own = _entry(config.get(rule.name, {}))
        level = own.get(LEVEL) or _entry(config.get("all", {})).get(LEVEL, rule.level)
        options = {key: own.get(key, option.default) for key, option in options_of(rule).items()}
        chosen[rule] = Setting(LEVELS[level], options.pop("exempt"), options)
    return chosen


def problems(config: Mapping[str, Any]) -> Iterator[str]:
    """The engine ignores a mistyped rule or option, which would leave a limit unset."""
    schemas = {rule.name: {k: o.schema for k, o in options_of(rule).items()} for rule in RULES}
    schemas["all"] = {}
    for name, entry in config.items():
        if name == "environments":  # The engine's own key.
            continue
        if name not in schemas:
            yield f"{name}: no such rule; {_nearest(name, schemas)}"
            continue
        allowed = {**schemas[name], LEVEL: {"type": "string", "enum": list(LEVELS)}}
        for key, value in _entry(entry).items():
            if key not in allowed:
                yield f"{name}.{key}: no such option; {_nearest(key, allowed)}"
            elif not _fits(value, allowed[key]):
                yield f"{name}.{key}: {value!r} does not fit; give {_wanted(allowed[key])}"


def _entry(entry: Any) -> dict[str, Any]:
    return entry if isinstance(entry, dict) else {LEVEL: entry}


def _nearest(word: str, choices: Mapping[str, Any]) -> str:
    return f'did you mean "{get_close_matches(word, choices, n=1, cutoff=0)[0]}"?'


def _fits(value: Any, schema: Mapping[str, Any]) -> bool:
    if type(value) not in TYPES[schema["type"]]:
        return False
    if isinstance(value, list):
        return all(_fits(item, schema["items"]) for item in value)
    if isinstance(value, dict):
        return all(_fits(item, schema["additionalProperties"]) for item in value.values())
    return value in schema.get("enum", [value]) and value >= schema.get("minimum", value)


def _wanted(schema: Mapping[str, Any]) -> str:
    if "enum" in schema:
        return f"one of {', '.join(schema['enum'])}"
    return {
        "array": "a list of strings",
        "boolean": "true or false",
        "number": "a number, unquoted and not negative",
        "object": "a map of numbers",
    }[schema["type"]]
