"""A collector of OpenTelemetry spans, over gRPC or HTTP, on loopback."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

from harness.waiting import until


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    attributes: dict
    # The message of an error status.
    error: str
    resource: dict = field(repr=False)


class Collector:
    """`protocol` is `grpc` or `http/protobuf`. With a `Certificate` it speaks mutual TLS."""

    def __init__(self, protocol="http/protobuf", certificate=None):
        self.protocol = protocol
        self.certificate = certificate
        self.requests = []
        self.headers = {}

    def __enter__(self):
        self.port, self._stop = self._grpc() if self.protocol == "grpc" else self._http()
        return self

    def __exit__(self, *_):
        self._stop()

    @property
    def env(self):
        """The variables that make a server send here, and soon."""
        scheme = "https" if self.certificate else "http"
        settings = {"ENDPOINT": f"{scheme}://127.0.0.1:{self.port}", "PROTOCOL": self.protocol}
        if files := self.certificate:
            settings |= {
                "CERTIFICATE": files.ca,
                "CLIENT_CERTIFICATE": files.cert,
                "CLIENT_KEY": files.key,
            }
        named = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()}
        return named | {"OTEL_BSP_SCHEDULE_DELAY": 20}

    @property
    def everything(self):
        """All that it has been sent, headers aside, as bytes."""
        return b"".join(request.SerializeToString() for request in self.requests)

    @property
    def spans(self):
        """In the order of their starts."""
        spans = [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                _texts(span.attributes),
                span.status.message,
                _texts(of_resource.resource.attributes),
            )
            for request in self.requests
            for of_resource in request.resource_spans
            for of_scope in of_resource.scope_spans
            for span in of_scope.spans
        ]
        return sorted(spans, key=lambda span: span.start)

    def trace(self, plan_id):
        """The spans so far of the one trace that names a plan."""
        spans = self.spans
        traces = {span.trace for span in spans if span.attributes.get("plan") == plan_id}
        assert len(traces) <= 1, f"plan {plan_id} has several traces: {spans}"
        return [span for span in spans if span.trace in traces]

    def trace_like(self, plan_id, expected):
        """Wait until the `outline` of a plan's trace is `expected`, and return its spans."""
        return until(
            lambda: outline(spans := self.trace(plan_id)) == expected and spans,
            lambda: f"{expected}, not {outline(self.trace(plan_id))}",
        )

    def _take(self, request, headers):
        self.headers |= {name.lower(): value for name, value in headers}
        self.requests.append(request)

    def _grpc(self):
        take = self._take

        class Traces(service.TraceServiceServicer):
            def Export(self, request, context):  # noqa: N802
                take(request, context.invocation_metadata())
                return messages.ExportTraceServiceResponse()

        server = grpc.server(ThreadPoolExecutor(2))
        service.add_TraceServiceServicer_to_server(Traces(), server)
        if files := self.certificate:
            identity = (files.key.read_bytes(), files.cert.read_bytes())
            credentials = grpc.ssl_server_credentials([identity], files.ca.read_bytes(), True)
            port = server.add_secure_port("127.0.0.1:0", credentials)
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        return port, lambda: server.stop(None).wait()

    def _http(self):
        take = self._take

        class Traces(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if self.path != "/v1/traces":
                    return self.send_error(404)
                take(messages.ExportTraceServiceRequest.FromString(body), self.headers.items())
                self.send_response(200)
                self.send_header("Content-Length", "0")
                return self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Traces)
        if files := self.certificate:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files.ca)
            tls.load_cert_chain(files.cert, files.key)
            tls.verify_mode = ssl.CERT_REQUIRED
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        return server.server_port, lambda: (server.shutdown(), server.server_close())


def outline(spans, parent=""):
    """The tree of names: a span is its name, or `{name: children}` if it has any."""
    return [
        {span.name: below} if (below := outline(spans, span.id)) else span.name
        for span in spans
        if span.parent == parent
    ]


def _texts(attributes):
    return {each.key: each.value.string_value for each in attributes}
