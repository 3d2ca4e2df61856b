"""Newer engines make calls that the sandbox's does not, so this plays the engine."""

import subprocess
import sys

import grpc
from google.protobuf.message_factory import GetMessageClass
from pulumi.runtime.proto import analyzer_pb2, analyzer_pb2_grpc

from gpuyard.policy import wire
from tests.support.stacks import ROOT


def test_the_pack_answers_every_call_of_the_protocol_quietly():
    command = [sys.executable, "-u", "-m", "pulumi.policy", "unused", "."]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT / "policy", **pipes) as pack:
        try:
            with grpc.insecure_channel(f"127.0.0.1:{int(pack.stdout.readline())}") as channel:
                stub = analyzer_pb2_grpc.AnalyzerStub(channel)
                for method in analyzer_pb2.DESCRIPTOR.services_by_name["Analyzer"].methods:
                    getattr(stub, method.name)(GetMessageClass(method.input_type)(), timeout=60)
                secret = {wire.SIGNATURE: wire.SECRET, "value": False}
                volume = analyzer_pb2.AnalyzeRequest(
                    type="aws:ebs/volume:Volume", properties=wire.encode({"encrypted": secret})
                )
                [found] = stub.Analyze(volume, timeout=60).diagnostics
        finally:
            pack.terminate()
        assert pack.communicate() == (b"", b"")
    assert (found.policyName, found.enforcementLevel) == ("disks-encrypted", analyzer_pb2.MANDATORY)
