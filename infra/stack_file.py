"""Reading `Pulumi.<stack>.yaml` without the engine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from gpuyard.infra.model import SpecError

PREFIX = "gpuyard:"
MAX_BYTES = 1 << 20


def read(path: Path) -> dict[str, Any]:
    """The file's `config`, with each key as it is written there."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SpecError([f"{path}: larger than 1 MiB; split it over several stacks"])
        document = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise SpecError([f"{path}: {error.strerror}"]) from None
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        # Shown with escapes, since the usual causes are invisible: a tab or a no-break space.
        lines = [repr(line) for line in path.read_text(errors="replace").split("\n")]
        near = " ".join(lines[max(number - 1, 0) : number + 1])
        problem = f"{path}:{number + 1}: not valid YAML: {error.problem}, near {near:.200}"
        raise SpecError([problem]) from None
    except yaml.YAMLError as error:
        raise SpecError([f"{path}: not valid YAML: {' '.join(str(error).split())}"]) from None
    if not isinstance(document, dict) or not isinstance(document.get("config"), dict):
        raise SpecError([f"{path}: has no `config:` map; put gpuyard:pools under one"])
    return {str(key): value for key, value in document["config"].items()}


def ours(config: Mapping[str, Any]) -> dict[str, Any]:
    """The keys under `gpuyard:`, without that prefix."""
    return {
        key[len(PREFIX) :]: value for key, value in config.items() if key.lower().startswith(PREFIX)
    }


class _Loader(yaml.CSafeLoader):
    """Refuses a repeated key, as Pulumi does. PyYAML would keep the last, and lose a team."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (text := str(key.value)) in seen:
                raise yaml.YAMLError(f'line {key.start_mark.line + 1} repeats the key "{text}"')
            seen.add(text)
        return super().construct_mapping(node, deep)
