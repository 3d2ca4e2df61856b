"""For `plan`: a project's stack file, through the program under mocks, to the policy verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gpuyard.infra import names, stack_file
from gpuyard.infra.model import SpecError, suggest
from gpuyard.infra.spec.loading import load
from gpuyard.infra.summary import Summary, summarise
from gpuyard.policy.capture import capture
from gpuyard.policy.launch import config_file
from gpuyard.policy.resources import Resource
from gpuyard.policy.verdict import Violation, judge
from gpuyard.stacks.program import deploy

HIDDEN = "[secret]"


@dataclass(frozen=True)
class Plan:
    stack: str
    target: str
    region: str | None
    summary: Summary
    violations: list[Violation]
    resources: Sequence[Resource]

    @property
    def passes(self) -> bool:
        return all(violation.level != "mandatory" for violation in self.violations)


def evaluate(folder: Path, stack: str | None, file: Path | None, policy: Path | None) -> Plan:
    """The platform alone is evaluated: the project's own code is never run. Raises SpecError."""
    stack = _stack(folder, stack, file)
    config = _without_secrets(_config(folder, file or folder / f"Pulumi.{stack}.yaml"))
    platform = load(stack_file.ours(config))
    on_aws = not platform.existing and stack != names.SANDBOX_STACK
    resources = capture(lambda: deploy(platform), stack, config)
    return Plan(
        stack=stack,
        target="EKS" if on_aws else "an existing cluster" if platform.existing else "the sandbox",
        region=config.get("aws:region") if on_aws else None,
        summary=summarise(platform, on_aws=on_aws),
        violations=judge(resources, policy or config_file(folder, stack)),
        resources=resources,
    )


def _stack(folder: Path, name: str | None, file: Path | None) -> str:
    """Pulumi also takes `organisation/project/stack`."""
    paths = [file] if file else folder.glob("Pulumi.*.yaml")
    known = sorted(path.stem.removeprefix("Pulumi.") for path in paths)
    name = name and name.strip().rpartition("/")[2]
    if not known:
        raise SpecError([f"{folder.resolve()} has no Pulumi.<stack>.yaml; name its folder with -C"])
    if not name and len(known) > 1:
        raise SpecError([f"there are several stacks; add --stack with one of {', '.join(known)}"])
    if name and name not in known and not file:
        raise SpecError([f"there is no Pulumi.{name}.yaml; {suggest(name, known)}"])
    return name or known[0]


def _config(folder: Path, file: Path) -> dict[str, Any]:
    """As Pulumi reads it: over Pulumi.yaml's own, and with bare keys in the project's namespace."""
    project = folder / "Pulumi.yaml"
    try:
        about = yaml.safe_load(project.read_bytes()) if project.exists() else {}
        name, defaults = about.get("name", ""), about.get("config") or {}
    except (yaml.YAMLError, AttributeError):
        raise SpecError(
            [f"{project}: not a Pulumi project; it needs a name and a runtime"]
        ) from None
    config = {
        key: value.get("value", value.get("default")) if isinstance(value, dict) else value
        for key, value in defaults.items()
    }
    return {
        key if ":" in key else f"{name}:{key}": value
        for key, value in (*config.items(), *stack_file.read(file).items())
    }


def _without_secrets(value: Any) -> Any:
    """Only the engine can decrypt `secure:` values."""
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"secure"} and isinstance(value["secure"], str):
        return HIDDEN
    return {key: _without_secrets(item) for key, item in value.items()}


def manifests(resources: Sequence[Resource]) -> str:
    """Each Kubernetes object, and as a comment each chart with its values, in a stable order."""
    documents = []
    for resource in sorted(resources, key=lambda resource: resource.urn):
        inputs = resource.inputs | dict.fromkeys(resource.secrets, HIDDEN)
        if resource.type.startswith("kubernetes:"):
            text = yaml.dump(inputs, Dumper=yaml.CSafeDumper, width=100)
            if "kind" not in inputs:
                text = "".join(f"# {line}\n" for line in ["Helm release", *text.splitlines()])
            documents.append(text)
    return "---\n".join(documents)
