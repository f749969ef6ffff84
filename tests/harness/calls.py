"""Calls to a server's two ports by other clients than ours: grpcio, and Python's own for HTTP."""

import ssl
from contextlib import closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from harness.waiting import PATIENCE_SECS

CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


def bearer(token):
    return {"authorization": f"Bearer {token}"} if token else {}


@contextmanager
def http_get(url, token=None, tls_ca=None):
    """Give the response, with its body still to be read. It follows no redirect."""
    parts = urlsplit(url)
    if parts.scheme == "https":
        trust = ssl.create_default_context(cafile=tls_ca)
        connection = HTTPSConnection(parts.netloc, timeout=PATIENCE_SECS, context=trust)
    else:
        connection = HTTPConnection(parts.netloc, timeout=PATIENCE_SECS)
    with closing(connection):
        connection.request("GET", url.partition(parts.netloc)[2], headers=bearer(token))
        with connection.getresponse() as response:
            yield response


def http_status(url, token=None, tls_ca=None):
    with http_get(url, token, tls_ca) as response:
        return response.status


class Grpc:
    """A client for a `with` block, from a login's fields. It learns the API by reflection."""

    def __init__(self, server, token, tls_ca=None):
        self.token = token
        scheme, _, address = server.split(",")[0].rpartition("://")
        if scheme == "https":
            trust = grpc.ssl_channel_credentials(Path(tls_ca).read_bytes())
            self._channel = grpc.secure_channel(address, trust, CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._channel.close()

    @cached_property
    def methods(self):
        """The descriptor of each method that reflection tells of, by `package.Service/Method`."""
        pool, added = descriptor_pool.DescriptorPool(), set()

        def add(**question):
            file = self._reflect(**question).file_descriptor_response.file_descriptor_proto[0]
            described = FileDescriptorProto.FromString(file)
            if described.name not in added:
                added.add(described.name)
                for name in described.dependency:
                    add(file_by_filename=name)
                pool.AddSerializedFile(file)

        methods = {}
        for service in self._reflect(list_services="").list_services_response.service:
            add(file_containing_symbol=service.name)
            for method in pool.FindServiceByName(service.name).methods:
                methods[f"{service.name}/{method.name}"] = method
        return methods

    def stream(self, method, /, **fields):
        """The replies to a method such as `WatchPlan`, as they come."""
        [(path, found)] = [each for each in self.methods.items() if each[1].name == method]
        request = message_factory.GetMessageClass(found.input_type)(**fields).SerializeToString()
        parse = message_factory.GetMessageClass(found.output_type).FromString
        return map(parse, self.raw(path, request, bearer(self.token)))

    def call(self, method, /, **fields):
        [reply] = self.stream(method, **fields)
        return reply

    def raw(self, path, request, headers):
        """The replies, as bytes, to any method at all."""
        call = self._channel.stream_stream(f"/{path}")
        return call(iter([request]), metadata=tuple(headers.items()), timeout=PATIENCE_SECS)

    def outcome(self, path, headers):
        """The name of the status with which an empty request is met."""
        replies = self.raw(path, b"", headers)
        try:
            next(replies, None)
        except grpc.RpcError as error:
            return error.code().name
        replies.cancel()
        return "OK"

    def _reflect(self, **question):
        [answer] = ServerReflectionStub(self._channel).ServerReflectionInfo(
            iter([ServerReflectionRequest(**question)]), metadata=tuple(bearer(self.token).items())
        )
        return answer


def ending(replies):
    """The status and the message with which a stream fails."""
    try:
        for _ in replies:
            pass
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise AssertionError("the stream ended well")
