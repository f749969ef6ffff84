"""A small schema registry on loopback, with the calls of Confluent's that a reader needs.

`TEST_SCHEMA_REGISTRY=URL` points the `registry` fixture at a real one, which must need no login.
Tests that break a registry use `StandIn` itself.
"""

import base64
import json
import os
import secrets
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener


class Registry:
    """What tests do to any registry."""

    def __init__(self, url):
        self.url = url

    def spec(self):
        """The `schema_registry` of a connection file."""
        return {"url": self.url}

    def register(self, schema, language="AVRO", references=None):
        """Return the header of this schema's messages. `references` maps names to schemas."""
        return b"\0" + self._register(schema, language, references or {})[1].to_bytes(4)

    def _register(self, schema, language, references):
        links = [
            {"name": name, "subject": self._register(other, language, {})[0], "version": 1}
            for name, other in references.items()
        ]
        text = schema if isinstance(schema, str) else json.dumps(schema)
        subject = f"tests/{secrets.token_hex(5)}"
        request = Request(
            f"{self.url}/subjects/{quote(subject, safe='')}/versions",
            json.dumps({"schema": text, "schemaType": language, "references": links}).encode(),
            {"Content-Type": "application/vnd.schemaregistry.v1+json"},
        )
        with build_opener(ProxyHandler({})).open(request) as answer:
            return subject, json.load(answer)["id"]


class StandIn(Registry):
    """Serves inside a `with` block. With `login`, a user and a password, reading needs them."""

    def __init__(self, login=None):
        self.login = login
        # While set, the status of every answer to a reader; 0 hangs up instead.
        self.failing = None
        self.subjects = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        super().__init__(f"http://127.0.0.1:{self._server.server_port}")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def spec(self):
        credentials = self.login and dict(zip(("user", "password"), self.login, strict=True))
        return super().spec() | {"credentials": credentials}

    def look_up(self, path, authorization):
        """The status and the body."""
        token = self.login and base64.b64encode(":".join(self.login).encode()).decode()
        if token and authorization != f"Basic {token}":
            return 401, {"error_code": 401}
        if self.failing is not None:
            return self.failing, {"error_code": self.failing}
        entries = list(self.subjects.values())
        match path:
            case ["schemas", "ids", number] if 0 < int(number) <= len(entries):
                return 200, entries[int(number) - 1]
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions", "1"] if subject in self.subjects:
                return 200, self.subjects[subject]
        return 404, {"error_code": 404}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(*self.server.registry.look_up(self._path(), self.headers["Authorization"]))

    def do_POST(self):
        entry = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # A registry leaves out what is usual.
        entry = {key: value for key, value in entry.items() if value not in ("AVRO", [])}
        subjects = self.server.registry.subjects
        subjects[self._path()[1]] = entry
        self._answer(200, {"id": len(subjects)})

    def log_message(self, *_):
        pass

    def _path(self):
        return [unquote(segment) for segment in urlsplit(self.path).path.split("/")[1:]]

    def _answer(self, status, body):
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())


def any_registry():
    """A context manager that gives the registry for a test that does not break it."""
    url = os.environ.get("TEST_SCHEMA_REGISTRY")
    return nullcontext(Registry(url)) if url else StandIn()
