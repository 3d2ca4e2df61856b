"""A stand-in for the aws plugin that keeps what it creates in the file $AWS_STAND_IN_FILE.

As AWS does, it refuses a name that is taken, and finds resources by their tags.
"""

import json
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import provider_pb2, provider_pb2_grpc

from gpuyard.policy import wire
from tests.support.plugins import StandIn

LOCK = threading.Lock()


@contextmanager
def account():
    """By type and ID, each resource's inputs and outputs."""
    with LOCK:
        file = Path(os.environ["AWS_STAND_IN_FILE"])
        resources = json.loads(file.read_text())
        yield resources
        file.write_text(json.dumps(resources))


def kind(request):
    return request.urn.split("::")[2].rpartition("$")[2]


class Remembering(StandIn):
    def Create(self, request, context):
        if request.preview:
            return super().Create(request, context)
        inputs = wire.decode(request.properties)
        id_, outputs = self.aws.create(kind(request), uuid.uuid4().hex, inputs)
        with account() as resources:
            key = f"{kind(request)} {id_}"
            # A bucket's settings have no name of their own, and are simply put again.
            if key in resources and "tags" in inputs:
                context.abort(grpc.StatusCode.ALREADY_EXISTS, f"{key} already exists")
            resources[key] = {"inputs": inputs, "outputs": outputs | inputs}
        return provider_pb2.CreateResponse(id=id_, properties=wire.encode(outputs | inputs))

    def Read(self, request, context):
        with account() as resources:
            found = resources[f"{kind(request)} {request.id}"]
        inputs, outputs = wire.encode(found["inputs"]), wire.encode(found["outputs"])
        return provider_pb2.ReadResponse(id=request.id, inputs=inputs, properties=outputs)

    def Diff(self, request, context):
        same = wire.decode(request.old_inputs) == wire.decode(request.news)
        changes = (
            provider_pb2.DiffResponse.DIFF_NONE if same else provider_pb2.DiffResponse.DIFF_SOME
        )
        return provider_pb2.DiffResponse(changes=changes)

    def Delete(self, request, context):
        with account() as resources:
            del resources[f"{kind(request)} {request.id}"]
        return Empty()

    def Invoke(self, request, context):
        if not request.tok.endswith(":getResources"):
            return super().Invoke(request, context)
        with account() as resources:
            everything = [resource["outputs"] for resource in resources.values()]
        found = [
            {"resourceArn": it["arn"], "tags": it["tags"]}
            for it in everything
            if all(
                (value := it.get("tags", {}).get(only["key"]))
                and value in only.get("values", [value])
                for only in wire.decode(request.args)["tagFilters"]
            )
        ]
        answer = wire.encode({"resourceTagMappingLists": found})
        return provider_pb2.InvokeResponse(**{"return": answer})


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(4))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Remembering("aws"), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
