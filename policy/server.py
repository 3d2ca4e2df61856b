"""Serves the rules to Pulumi's engine, over CrossGuard's analyzer protocol.

`pulumi_policy.PolicyPack` decodes every resource again for every rule, which for this many rules
costs about as much as the preview. It also shows stack rules only outputs, which a first preview
lacks. Here each resource's inputs are decoded once, and kept.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import analyzer_pb2 as proto
from pulumi.runtime.proto import analyzer_pb2_grpc, plugin_pb2

from gpuyard.policy import wire
from gpuyard.policy.resources import Resource
from gpuyard.policy.rules import RULES
from gpuyard.policy.settings import LEVEL, options_of, problems
from gpuyard.policy.verdict import Review, Violation

NAME = "gpuyard"
DESCRIPTIONS = {rule.name: rule.description for rule in RULES}


class Analyzer(analyzer_pb2_grpc.AnalyzerServicer):
    def __init__(self) -> None:
        self.review = Review({})

    def Handshake(self, request: Any, context: Any) -> proto.AnalyzerHandshakeResponse:
        return proto.AnalyzerHandshakeResponse()

    def ConfigureStack(self, request: Any, context: Any) -> proto.AnalyzerStackConfigureResponse:
        return proto.AnalyzerStackConfigureResponse()

    def Cancel(self, request: Any, context: Any) -> Empty:
        return Empty()

    def GetPluginInfo(self, request: Any, context: Any) -> plugin_pb2.PluginInfo:
        return plugin_pb2.PluginInfo()

    def GetAnalyzerInfo(self, request: Any, context: Any) -> proto.AnalyzerInfo:
        """The engine takes the version from PulumiPolicy.yaml."""
        info = proto.AnalyzerInfo(name=NAME, supportsConfig=True)
        for rule in RULES:
            policy = info.policies.add(
                name=rule.name,
                description=rule.description,
                enforcementLevel=rule.level.upper(),
                policy_type=proto.POLICY_TYPE_STACK if rule.across else proto.POLICY_TYPE_RESOURCE,
            )
            for key, option in options_of(rule).items():
                schema = {**option.schema, "description": option.description}
                policy.configSchema.properties[key] = schema
        return info

    def Configure(self, request: Any, context: Any) -> Empty:
        config = {
            name: wire.decode(entry.properties)
            | {LEVEL: proto.EnforcementLevel.Name(entry.enforcementLevel).lower()}
            for name, entry in request.policyConfig.items()
        }
        if found := list(problems(config)):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "\n".join(found))
        self.review = Review(config)
        return Empty()

    def Remediate(self, request: Any, context: Any) -> proto.RemediateResponse:
        return proto.RemediateResponse()

    def Analyze(self, request: Any, context: Any) -> proto.AnalyzeResponse:
        return _response(self.review.add(_resource(request)))

    def AnalyzeStack(self, request: Any, context: Any) -> proto.AnalyzeResponse:
        seen = self.review.resources
        for entry in request.resources:
            if entry.urn in seen:
                sources = {key: tuple(it.urns) for key, it in entry.propertyDependencies.items()}
                seen[entry.urn] = replace(seen[entry.urn], sources=sources)
        return _response(self.review.finish())


def _resource(request: Any) -> Resource:
    # Rules read only the settings of the AWS provider. A kubeconfig is large.
    config = wire.decode(request.provider.properties) if request.type.startswith("aws:") else {}
    return Resource(
        request.type,
        request.name,
        request.urn,
        wire.decode(request.properties),
        provider=request.provider.urn or None,
        provider_config=config,
    )


def _response(violations: Iterable[Violation]) -> proto.AnalyzeResponse:
    response = proto.AnalyzeResponse()
    for violation in violations:
        response.diagnostics.add(
            policyName=violation.rule,
            policyPackName=NAME,
            description=DESCRIPTIONS[violation.rule],
            message=violation.message,
            enforcementLevel=violation.level.upper(),
            urn=violation.urn,
        )
    return response


def serve() -> None:
    """Answer on loopback until the engine ends the process. It reads the port from stdout."""
    gc.set_threshold(200_000)  # Every resource is kept, so there is little garbage to look for.
    server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.max_receive_message_length", -1)])
    analyzer_pb2_grpc.add_AnalyzerServicer_to_server(Analyzer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    # The slowest import happens while the engine starts the program.
    import_module("gpuyard.infra.catalogue").catalogue()
    server.wait_for_termination()
