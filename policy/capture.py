"""Run a Pulumi program with no engine, plugin or credentials, and list what it registers."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import gc
import json
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import mocks, set_all_config, settings
from pulumi.runtime.proto import resource_pb2
from pulumi.runtime.stack import run_in_stack

from gpuyard.infra import stack_file
from gpuyard.policy import wire
from gpuyard.policy.imaginary_aws import CLUSTER_SECURITY_GROUP, ImaginaryAws
from gpuyard.policy.kinds import STACK
from gpuyard.policy.resources import Resource

Answer = Mapping[str, Any] | Callable[[dict[str, Any]], Mapping[str, Any]]


class CaptureError(Exception):
    """The program did something that the engine would refuse, or that mocks cannot answer."""


class Capture(list[Resource]):
    """A stack's resources, each after its parent and its dependencies."""

    outputs: dict[str, Any]
    secret_outputs: frozenset[str]


def capture(
    program: Callable[[], object] | Path,
    stack: str,
    config: Mapping[str, Any] | None = None,
    *,
    project: str = "gpuyard",
    preview: bool = True,
    unknowns: bool = False,
    invokes: Mapping[str, Answer] | None = None,
) -> Capture:
    """Evaluate a function, or the Python project in a folder. Its exceptions are raised here.

    `config` is keyed as in a stack file (`aws:region`); for a folder, it is laid over the stack's
    own file. What a provider would compute is made up, or with `unknowns` left unknown, as in a
    first preview. `invokes` overrides fields of a look-up's answer, by token or by function name:
    `{"getCallerIdentity": {"accountId": "210987654321"}}`, or a function of the arguments.
    Another stack's outputs are the answer to `StackReference`.
    """
    if isinstance(program, Path):
        folder = program.resolve()
        about = yaml.safe_load((folder / "Pulumi.yaml").read_bytes())
        project, program = about["name"], partial(_run_folder, folder / about.get("main", ""))
        if (file := folder / f"Pulumi.{stack}.yaml").exists():
            config = stack_file.read(file) | dict(config or {})
    text = {
        key if ":" in key else f"{project}:{key}": _as_text(value)
        for key, value in (config or {}).items()
        if value is not None
    }
    monitor = _Monitor(f"urn:pulumi:{stack}::{project}", text, invokes or {}, preview and unknowns)

    async def run() -> None:
        asyncio.get_running_loop().set_default_executor(_Inline())
        engine = mocks.MockEngine(None)
        settings.configure(settings.Settings(project, stack, monitor, engine, dry_run=preview))
        set_all_config(text, [])
        await run_in_stack(program)  # type: ignore[arg-type]

    # The SDK keeps its state in context variables, so an empty context is a clean slate.
    with _no_collection(), asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.get_loop().set_exception_handler(lambda *_: None)  # One failure, told once.
        runner.run(run(), context=contextvars.Context())
    return monitor.captured


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """The SDK keeps every Output to the end, so looking for garbage only doubles the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _run_folder(main: Path) -> None:
    folder = main if main.is_dir() else main.parent
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        with contextlib.chdir(folder):
            runpy.run_path(str(main), run_name="__main__")
    finally:
        sys.path.remove(str(folder))
        # The project's own modules may register resources as they are imported.
        own = {path.stem for path in folder.iterdir() if path.is_dir() or path.suffix == ".py"}
        for name in set(sys.modules) - before:
            if name.partition(".")[0] in own:
                del sys.modules[name]


class _Inline(ThreadPoolExecutor):
    """The SDK hands each call to a thread. Mocks do not block, so that only costs time."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


class _Monitor(mocks.MockMonitor):
    """The stock monitor hides resource options, and can hang on an input that is a resource."""

    def __init__(
        self, prefix: str, config: dict[str, str], invokes: Mapping[str, Answer], unknowns: bool
    ) -> None:
        super().__init__(None)  # type: ignore[arg-type]
        self.prefix, self.invokes, self.unknowns = prefix, invokes, unknowns
        self.aws = ImaginaryAws(config.get("aws:region", "us-west-2"))
        self.default_providers: dict[str, dict[str, str]] = {}
        for key, value in config.items():
            package, _, setting = key.partition(":")
            self.default_providers.setdefault(package, {})[setting] = value
        self.captured = Capture()
        self.root = ""

    def make_urn(self, parent: str, type_: str, name: str) -> str:
        ancestry = f"{parent.split('::')[2]}$" if parent not in ("", self.root) else ""
        return f"{self.prefix}::{ancestry}{type_}::{name}"

    def RegisterResource(self, request: Any) -> Any:
        urn = self.make_urn(request.parent, request.type, request.name)
        if request.type == STACK:
            self.root = urn
            return resource_pb2.RegisterResourceResponse(urn=urn)
        if urn in self.resources:
            raise CaptureError(f"two resources have the URN {urn}; give one another name")
        inputs = wire.decode(request.object)
        provider = request.provider.rpartition("::")[0] or None
        sources = request.propertyDependencies.items()
        self.captured.append(
            Resource(
                type=request.type,
                name=request.name,
                urn=urn,
                inputs=inputs,
                parent=None if request.parent in ("", self.root) else request.parent,
                dependencies=tuple(sorted(request.dependencies)),
                sources={key: tuple(sorted(made.urns)) for key, made in sources if made.urns},
                provider=provider,
                provider_config=self.resources[provider].state
                if provider
                else self.default_providers.get(request.type.partition(":")[0], {}),
                custom=request.custom,
                protect=request.protect,
                retain=request.retainOnDelete,
                aliases=tuple(MessageToDict(alias) for alias in request.aliases),
                deleted_with=request.deletedWith or None,
                import_id=request.importId or None,
                secrets=wire.secret_keys(request.object),
            )
        )
        id_, computed = self._create(urn, request.type, request.name, inputs)
        response = resource_pb2.RegisterResourceResponse(urn=urn, id=id_, object=request.object)
        response.object.update(computed)
        return response

    def _create(
        self, urn: str, token: str, name: str, inputs: dict[str, Any]
    ) -> tuple[str, dict[str, Any]]:
        """A resource's ID, and the outputs that differ from its inputs."""
        id_, computed = name, dict[str, Any]()
        if self.unknowns:
            id_ = ""
        elif token.startswith("aws:"):
            id_, computed = self.aws.create(token, name, inputs)
            computed = {k: v for k, v in computed.items() if k not in inputs or k == "vpcConfig"}
        elif token == "eks:index:Cluster":
            computed = self._cluster(urn, name, inputs)
        self.resources[urn] = self.ResourceRegistration(urn, id_, inputs | computed)
        return id_, computed

    def _cluster(self, urn: str, name: str, inputs: dict[str, Any]) -> dict[str, Any]:
        """The outputs of `eks.Cluster`, whose children only its plugin can register."""
        token = "aws:eks/cluster:Cluster"
        child = self.make_urn(urn, token, f"{name}-eksCluster")
        given = {key: value for key, value in inputs.items() if key in ("name", "version")}
        id_, state = self._create(child, token, name, given)
        kubeconfig = {"clusters": [{"name": id_, "cluster": {"server": state["endpoint"]}}]}
        return {
            "eksCluster": {wire.SIGNATURE: wire.REFERENCE, "urn": child, "id": id_},
            "kubeconfig": kubeconfig,
            "kubeconfigJson": json.dumps(kubeconfig),
            "clusterSecurityGroupId": CLUSTER_SECURITY_GROUP,
            "nodeSecurityGroupId": CLUSTER_SECURITY_GROUP,
        }

    def ReadResource(self, request: Any) -> Any:
        urn = self.make_urn(request.parent, request.type, request.name)
        known = wire.decode(request.properties)
        if request.type == "pulumi:pulumi:StackReference":
            known |= {"outputs": self._answer(request.type, known), "secretOutputNames": []}
        self._create(urn, request.type, request.name, known)
        state = wire.encode(self.resources[urn].state)
        return resource_pb2.ReadResourceResponse(urn=urn, properties=state)

    def RegisterResourceOutputs(self, request: Any) -> Empty:
        if request.urn == self.root:
            self.captured.outputs = wire.decode(request.outputs)
            self.captured.secret_outputs = wire.secret_keys(request.outputs)
        return Empty()

    def Invoke(self, request: Any) -> Any:
        args = wire.decode(request.args)
        if request.tok == "pulumi:pulumi:getResource":
            answer = self.resources[args["urn"]]._asdict()
        else:
            answer = args | self._answer(request.tok, args)
        response = resource_pb2.ResourceInvokeResponse()
        getattr(response, "return").update(answer)
        return response

    def _answer(self, token: str, args: dict[str, Any]) -> dict[str, Any]:
        function = token.rpartition(":")[2]
        usual = self.aws.look_up(function, args) if token.startswith("aws:") else None
        given = self.invokes.get(token, self.invokes.get(function))
        if usual is None and given is None:
            raise CaptureError(f'no answer for {token}; pass invokes={{"{function}": {{...}}}}')
        return (usual or {}) | dict(given(args) if callable(given) else given or {})
