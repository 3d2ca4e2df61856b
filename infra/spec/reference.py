"""The stack file's JSON Schema and its reference page, both made from the models.

`python -m gpuyard.infra.spec.reference` rewrites them in docs/.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from gpuyard.infra.model import SECONDS, seconds
from gpuyard.infra.spec.platform import LIMITS, Platform
from gpuyard.infra.stack_file import PREFIX

Schema = dict[str, Any]

PAGE, SCHEMA = "configuration.md", "stack.schema.json"
SECURE = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}
# A bound that narrows a validated type reaches the schema under Pydantic's own name for it.
BOUNDS = {"ge": "minimum", "le": "maximum"}
INTRODUCTION = f"""\
<!-- Made from the models by `python -m gpuyard.infra.spec.reference`. -->
# Configuration

Every key of a stack file, under `config:` in `Pulumi.<stack>.yaml`. Only `{PREFIX}pools` is
required. `gpuyard plan` checks a file and lists all that is wrong with it.

- Keys and names match in any case. A quoted number is a number, and a lone value is a list of one.
- A duration is a number and a unit: `90s`, `1h30m`, `2d`.
- A stack holds up to {LIMITS["pools"]} pools and {LIMITS["teams"]} teams.

For completion in an editor, save [{SCHEMA}]({SCHEMA}) or the output of
`gpuyard schema`, and begin the stack file with `# yaml-language-server: $schema={SCHEMA}`.
The schema takes keys and numbers only as they are spelled here.
"""


class _Generator(GenerateJsonSchema):
    """Adds the short forms that validators accept."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        if isinstance(dft, timedelta):
            unit = next(unit for unit, size in SECONDS.items() if seconds(dft) % size == 0)
            return f"{seconds(dft) // SECONDS[unit]}{unit}"
        return {} if isinstance(dft, BaseModel) else super().encode_default(dft)

    def model_schema(self, schema: Any) -> Schema:
        made = super().model_schema(schema)
        validators = schema["cls"].__pydantic_decorators__.model_validators
        # Every model reads its keys first. One that does more also reads a line of text.
        from_text = sum(v.info.mode == "before" for v in validators.values()) > 1
        made["type"] = ["object", *["string"] * from_text, *["null"] * ("required" not in made)]
        return made


def _tidy(node: Any, lone: bool) -> Any:
    if isinstance(node, list):
        return [_tidy(item, lone) for item in node]
    if not isinstance(node, dict):
        return node
    tidy = {key: _tidy(value, lone) for key, value in node.items() if key not in BOUNDS}
    tidy |= {BOUNDS[key]: node[key] for key in BOUNDS if key in node}
    if tidy.get("type") == "object" and "minLength" in tidy:
        tidy["minProperties"] = tidy.pop("minLength")
    if lone and tidy.get("type") == "array":
        about = {key: tidy.pop(key) for key in ("description", "default") if key in tidy}
        return about | {"anyOf": [tidy, tidy["items"]]}
    if lone and "patternProperties" in tidy:
        # YAML reads `true` and `8` as other things than text.
        for value in tidy["patternProperties"].values():
            value["type"] = ["string", "number", "boolean"]
    return tidy


def _platform(lone: bool) -> Schema:
    return dict(_tidy(Platform.model_json_schema(schema_generator=_Generator), lone))


def schema() -> Schema:
    """Of the whole file. Keys of other namespaces, such as `aws:region`, are left alone."""
    platform = _platform(lone=True)
    existing = platform["$defs"]["Existing"]["properties"]
    about = existing["kubeconfig"]["description"]
    existing["kubeconfig"] = {"description": about, "anyOf": [{"type": "string"}, SECURE]}
    config = {
        "type": "object",
        "properties": {PREFIX + key: value for key, value in platform["properties"].items()},
        "required": [PREFIX + key for key in platform["required"]],
        "patternProperties": {f"^(?!{PREFIX})": {}},
        "additionalProperties": False,
    }
    return {
        "$schema": _Generator.schema_dialect,
        "title": "A gpuyard stack file",
        "type": "object",
        "properties": {"config": config},
        "required": ["config"],
        "$defs": platform["$defs"],
    }


def _kind(node: Schema) -> str:
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in node:
        return " or ".join(_kind(one) for one in node["anyOf"] if one.get("type") != "null")
    if "enum" in node:
        return ", ".join(f"`{value}`" for value in node["enum"])
    if node.get("type") == "array":
        return f"list of {_kind(node['items'])}"
    if node.get("type") == "object":
        values = [*node.get("patternProperties", {}).values(), node.get("additionalProperties")]
        return f"map of {_kind(values[0])}" if isinstance(values[0], dict) else "map"
    word = {"string": "text", "boolean": "true or false"}.get(node["type"], node["type"])
    narrow = node.get("maximum", 1e6) < 1e6
    return f"{word}, {node['minimum']} to {node['maximum']}" if narrow else str(word)


def _prose(node: Schema) -> str:
    return " ".join(node.get("description", "").split())


def _rows(model: Schema, defs: Schema, prefix: str = "") -> Iterator[str]:
    yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
    for key, node in model["properties"].items():
        default = node.get("default")
        shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"
        shown = "required" if key in model.get("required", ()) else shown.replace('"', "")
        meaning = _prose(node) or _prose(defs[node["$ref"].rpartition("/")[2]])
        yield f"| `{prefix}{key}` | {_kind(node)} | {shown} | {meaning.replace('|', '&#124;')} |"


def _sections(model: Schema, defs: Schema, seen: set[str]) -> Iterator[str]:
    """Each model after the first that refers to it."""
    for node in model["properties"].values():
        for name in defs:
            if f'"#/$defs/{name}"' in json.dumps(node) and name not in seen:
                seen.add(name)
                yield f"## {name}\n\n{_prose(defs[name])}\n"
                yield "\n".join(_rows(defs[name], defs)) + "\n"
                yield from _sections(defs[name], defs, seen)


def page() -> str:
    platform = _platform(lone=False)
    defs = platform["$defs"]
    top = "\n".join(_rows(platform, defs, PREFIX)) + "\n"
    return "\n".join([INTRODUCTION, top, *_sections(platform, defs, set())])


def documents() -> dict[str, str]:
    """By name in docs/, each file's text."""
    return {PAGE: page(), SCHEMA: json.dumps(schema(), indent=2) + "\n"}


if __name__ == "__main__":
    for name, text in documents().items():
        (Path("docs") / name).write_text(text, encoding="utf-8")
