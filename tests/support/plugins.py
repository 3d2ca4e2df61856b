"""Stand-ins for Pulumi's aws and eks plugins, with which the real engine can preview a stack.

They answer look-ups as a capture does, and compute nothing: every ID and ARN is unknown, as in a
first preview. They refuse to create anything.
"""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import grpc
from pulumi.runtime.proto import (
    plugin_pb2,
    provider_pb2,
    provider_pb2_grpc,
    resource_pb2,
    resource_pb2_grpc,
)
from pulumi.runtime.rpc import UNKNOWN

from gpuyard.policy import wire
from gpuyard.policy.imaginary_aws import ImaginaryAws


def install(pulumi_home):
    """Put both where the engine looks for the versions that the SDKs ask for."""
    for package in ("aws", "eks"):
        folder = pulumi_home / f"plugins/resource-{package}-v{version(f'pulumi_{package}')}"
        folder.mkdir(parents=True, exist_ok=True)
        script = folder / f"pulumi-resource-{package}"
        script.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, __file__, package])}\n")
        script.chmod(0o755)


class StandIn(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, package):
        self.package, self.aws = package, None

    def GetPluginInfo(self, request, context):
        return plugin_pb2.PluginInfo(version=version(f"pulumi_{self.package}"))

    def CheckConfig(self, request, context):
        return provider_pb2.CheckResponse(inputs=request.news)

    Check = CheckConfig

    def Configure(self, request, context):
        self.aws = ImaginaryAws(wire.decode(request.args).get("region", "us-west-2"))
        return provider_pb2.ConfigureResponse(
            acceptSecrets=True, acceptResources=True, supportsPreview=True
        )

    def Invoke(self, request, context):
        args = wire.decode(request.args)
        answer = self.aws.look_up(request.tok.rpartition(":")[2], args)
        assert answer is not None, f"no answer for {request.tok}"
        return provider_pb2.InvokeResponse(**{"return": wire.encode(args | answer)})

    def Create(self, request, context):
        assert request.preview, "the stand-in only previews"
        return provider_pb2.CreateResponse(properties=request.properties)

    def Construct(self, request, context):
        """`eks.Cluster`: the component, with no inputs, and the cluster that it wraps."""
        given = wire.decode(request.inputs)
        access = ("endpointPrivateAccess", "endpointPublicAccess", "publicAccessCidrs")
        cluster = {"vpcConfig": {key: given[key] for key in access if key in given}}
        cluster["tags"] = given.get("tags", {}) | given.get("clusterTags", {})
        if key := given.get("encryptionConfigKeyArn"):
            cluster["encryptionConfig"] = {"provider": {"keyArn": key}, "resources": ["secrets"]}
        with grpc.insecure_channel(request.monitorEndpoint) as channel:
            monitor = resource_pb2_grpc.ResourceMonitorStub(channel)

            def register(**fields):
                return monitor.RegisterResource(resource_pb2.RegisterResourceRequest(**fields)).urn

            urn = register(type=request.type, name=request.name, parent=request.parent)
            register(
                type="aws:eks/cluster:Cluster",
                name=f"{request.name}-eksCluster",
                parent=urn,
                custom=True,
                version=version("pulumi_aws"),
                object=wire.encode(cluster),
            )
        outputs = ("eksCluster", "kubeconfig", "kubeconfigJson", "clusterSecurityGroupId")
        state = wire.encode(dict.fromkeys(outputs, UNKNOWN))
        return provider_pb2.ConstructResponse(urn=urn, state=state)


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(4))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(StandIn(sys.argv[1]), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
