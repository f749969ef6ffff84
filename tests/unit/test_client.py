"""Whom `tabsdatak.client` calls with which token, and how it reports errors."""

import json
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import flight

from tabsdatak.client import ApiException, read_table, sql


class Headers(flight.ServerMiddlewareFactory):
    def start_call(self, info, headers):
        self.authorization = headers.get("authorization", [None])[0]


class Server(flight.FlightServerBase):
    """Answers with the token that it was shown."""

    def __init__(self):
        self.headers = Headers()
        self.mishaps = []
        super().__init__("grpc://127.0.0.1:0", middleware={"headers": self.headers})
        self.address = f"127.0.0.1:{self.port}"

    def get_flight_info(self, context, descriptor):
        return flight.FlightInfo(pa.schema([]), descriptor, [flight.FlightEndpoint("result", [])])

    def do_get(self, context, ticket):
        if self.mishaps:
            raise self.mishaps.pop()
        if ticket.ticket == b"c/old":
            raise flight.FlightServerError("VERSION_EXPIRED: it is gone\nFix: Read version 7.")
        return flight.RecordBatchStream(pa.table({"shown": [self.headers.authorization]}))


@pytest.fixture
def login(tmp_path, monkeypatch):
    monkeypatch.setenv("TDK_HOME", str(tmp_path))
    monkeypatch.setenv("TDK_SERVER", "")
    monkeypatch.delenv("TDK_TOKEN", raising=False)
    return tmp_path / "login.json"


@pytest.fixture
def server(login):
    with Server() as started:
        login.write_text(json.dumps({"server": started.address, "token": "saved"}))
        yield started


def shown(**options):
    return read_table("c/t", **options).item()


def failure(ref="c/t", **options):
    with pytest.raises(ApiException) as caught:
        read_table(ref, **options)
    return caught.value


def test_arguments_come_before_variables_and_those_before_the_login(server, monkeypatch):
    assert shown() == "Bearer saved"
    monkeypatch.setenv("TDK_TOKEN", "variable")
    assert shown() == "Bearer variable"
    assert shown(token="argument") == "Bearer argument"


def test_the_saved_token_goes_only_to_its_own_server(server, monkeypatch):
    assert shown(server=f"http://{server.address}/") == "Bearer saved"
    with Server() as other:
        assert shown(server=other.address) is None
        monkeypatch.setenv("TDK_SERVER", other.address)
        assert shown() is None


def test_an_error_is_in_the_words_of_the_server(server):
    error = failure("c/old")
    assert error.code == "VERSION_EXPIRED"
    assert str(error) == "VERSION_EXPIRED: it is gone\nRead version 7."


def test_a_server_that_has_gone_is_unavailable(server):
    server.shutdown()
    assert str(failure()).startswith(f"UNAVAILABLE: cannot reach the server at {server.address}")


def test_a_server_that_has_gone_is_passed_over(server, login):
    with Server() as gone:
        servers = f"{gone.address}, {server.address}"
    login.write_text(json.dumps({"server": servers, "token": "saved"}))
    assert shown() == shown(server=server.address) == "Bearer saved"


def test_a_read_is_repeated_after_a_failover(server):
    server.mishaps = [flight.FlightUnavailableError("UNAVAILABLE: the leader has changed")] * 2
    assert shown() == "Bearer saved"
    server.mishaps = [flight.FlightServerError("NOT_FOUND: the query's result is no longer kept")]
    assert sql("SELECT 1").item() == "Bearer saved"
    assert not server.mishaps


def test_bad_settings_are_refused_without_being_shown(server):
    for options in [{"server": f"http://me:hush@{server.address}"}, {"token": "hush\nx"}]:
        error = failure(**options)
        assert error.code == "INVALID_ARGUMENT"
        assert "hush" not in str(error)


def test_a_missing_or_broken_login_says_so(login):
    assert failure().code == "UNAUTHENTICATED"
    login.write_text("[]")
    assert failure().code == "CORRUPT"


def test_only_the_client_imports_pyarrow():
    code = "import sys, tabsdatak._runner.serve, tabsdatak.dataquality; print(*sys.modules)"
    assert "pyarrow" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
