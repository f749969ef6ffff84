"""Arrow Flight, through pyarrow's client and through `tabsdatak.client`."""

import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import until
from tabsdatak import client

# Version n holds the keys 1 to n, of which the last two were written by that run.
STOCK = """
    @transformer(["stock"], [Merge("stock", keys=["k"])])
    def restock(previous):
        n = 1 if previous is None else previous.max_for("k")["k"] + 1
        return pl.DataFrame({"k": [max(n - 1, 1), n], "v": [f"v{n}"] * 2})
"""
NEWEST = [{"k": 1, "v": "v2"}, {"k": 2, "v": "v3"}, {"k": 3, "v": "v3"}]
# Small as Parquet, and 1 KB a row once it is read.
BIG_ROWS = 600_000
BIG = f"""
    @transformer([], ["big"])
    def fill():
        return pl.select(n=pl.int_range({BIG_ROWS}), text=lit("x" * 1000))
"""
STALLS = """
import os, signal, sys
from pyarrow import flight

options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {sys.argv[2]}".encode())])
reader = flight.connect(sys.argv[1]).do_get(flight.Ticket("depot/big"), options)
reader.read_chunk()
print("reading", flush=True)
os.kill(os.getpid(), signal.SIGSTOP)
"""


class Reader:
    """pyarrow's client, with a reader's token."""

    def __init__(self, tdk):
        self.address = tdk.server.login["server"]
        self.location = f"grpc://{self.address}"
        self.token = tdk.json("token create --name flight --role reader")["token"]
        self.client = flight.connect(self.location)
        header = (b"authorization", f"Bearer {self.token}".encode())
        self.options = flight.FlightCallOptions(headers=[header])

    def open(self, ticket):
        return self.client.do_get(flight.Ticket(ticket), self.options)

    def rows(self, ticket):
        return self.open(ticket).read_all().sort_by("k").to_pylist()

    def info(self, descriptor):
        return self.client.get_flight_info(descriptor, self.options)

    def follow(self, info):
        return pa.concat_tables(self.open(each.ticket.ticket).read_all() for each in info.endpoints)


@pytest.fixture
def depot(tdk):
    depot = tdk.collection("depot")
    depot.register(STOCK)
    for _ in range(3):
        depot.trigger("restock")
    return depot


@pytest.fixture
def reader(tdk):
    reader = Reader(tdk)
    yield reader
    reader.client.close()


def test_do_get_reads_any_version(depot, reader):
    assert reader.rows("depot/stock") == NEWEST
    assert reader.rows("depot/stock@1") == [{"k": 1, "v": "v1"}]
    assert reader.rows("depot/stock@HEAD~1") == [{"k": 1, "v": "v2"}, {"k": 2, "v": "v2"}]


def test_tables_can_be_found_and_described(depot, reader):
    depot.register(BIG, bundle="never_run")
    schema = reader.open("depot/stock").read_all().schema
    assert schema.names == ["k", "v"]

    [listed] = reader.client.list_flights(options=reader.options)
    assert (listed.descriptor.path, listed.total_records) == ([b"depot", b"stock"], 3)
    assert reader.follow(listed).sort_by("k").to_pylist() == NEWEST
    for *path, rows in [("depot", "stock", 3), ("depot", "stock@2", 2), ("depot/stock@1", 1)]:
        descriptor = flight.FlightDescriptor.for_path(*path)
        info = reader.info(descriptor)
        assert reader.client.get_schema(descriptor, reader.options).schema == info.schema == schema
        assert info.total_records == reader.follow(info).num_rows == rows


@pytest.mark.both_modes
def test_a_ticket_keeps_the_moment_at_which_it_was_given(depot, reader):
    query = flight.FlightDescriptor.for_command("SELECT * FROM depot.stock ORDER BY k DESC")
    by_query = reader.info(query)
    by_path = reader.info(flight.FlightDescriptor.for_path("depot", "stock"))
    depot.trigger("restock")

    assert reader.follow(by_query).to_pylist() == NEWEST[::-1]
    assert reader.follow(by_query).schema == by_query.schema
    assert reader.client.get_schema(query, reader.options).schema == by_query.schema
    assert reader.follow(by_path).sort_by("k").to_pylist() == NEWEST


@pytest.mark.server(TDK_UPKEEP_SECS=0.1)
def test_an_expired_version_names_the_oldest_one_left(tdk, depot, reader):
    first = depot.versions("stock")[0]["plan"]
    depot.run("table retain --name stock --keep-versions 2")
    until(lambda: depot.json("table list")[0]["oldest_version"] == 2, "version 1 to expire")

    with pytest.raises(pa.ArrowException, match=r"VERSION_EXPIRED.*\b2\b"):
        reader.rows("depot/stock@1")
    assert "VERSION_EXPIRED" in tdk.error("sql", "SELECT * FROM depot.stock", "--at-plan", first)
    assert len(reader.rows("depot/stock@2")) == 2


def test_bad_requests_are_refused_by_name(depot, reader):
    for ticket, code in [
        ("depot/absent", "NOT_FOUND"),
        ("depot/stock@9", "NOT_FOUND"),
        ("depot/stock@NEW", "INVALID_ARGUMENT"),
        ("depot/../stock", "INVALID_ARGUMENT"),
        ("stock", "INVALID_ARGUMENT"),
        (b"\xff\x00", "INVALID_ARGUMENT"),
    ]:
        with pytest.raises(pa.ArrowException, match=code):
            reader.open(ticket).read_all()
    for command in ["DROP TABLE depot.stock", b"\xff"]:
        with pytest.raises(pa.ArrowException, match="INVALID_"):
            reader.info(flight.FlightDescriptor.for_command(command))
    with pytest.raises(flight.FlightUnauthenticatedError):
        reader.client.do_get(flight.Ticket("depot/stock")).read_all()
    with pytest.raises(flight.FlightUnauthenticatedError):
        list(reader.client.list_flights())


def test_do_put_is_refused(depot, reader):
    def put(table):
        descriptor = flight.FlightDescriptor.for_path("depot", "stock")
        writer, _ = reader.client.do_put(descriptor, table.schema, reader.options)
        with writer:
            writer.write_table(table)

    with pytest.raises((pa.ArrowNotImplementedError, flight.FlightUnauthorizedError)):
        put(pa.table({"k": [9], "v": ["put"]}))
    assert reader.rows("depot/stock") == NEWEST


def open_data_files(server):
    def target(descriptor):
        try:
            return descriptor.readlink()
        except FileNotFoundError:
            return Path()

    targets = map(target, Path(f"/proc/{server.coordinator.pid}/fd").iterdir())
    return [each for each in targets if each.suffix == ".parquet"]


def test_stalled_and_vanished_readers_cost_bounded_memory(server, depot, reader):
    depot.register(BIG, bundle="big")
    depot.trigger("fill")
    before = server.peak_memory()
    command = [sys.executable, "-c", STALLS, reader.location, reader.token]

    with ExitStack() as stalled:
        for _ in range(3):
            process = stalled.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stalled.callback(process.send_signal, signal.SIGKILL)
            assert process.stdout.readline() == b"reading\n"
        # In the time of one whole read, the server could have read all for the others too.
        assert sum(chunk.data.num_rows for chunk in reader.open("depot/big")) == BIG_ROWS
        assert depot.trigger("restock")["status"] == "committed"

    assert server.peak_memory() - before < BIG_ROWS * 1000 / 2
    until(lambda: not open_data_files(server), "the vanished readers' files to be closed")


def test_the_python_client(server, depot, reader, monkeypatch):
    monkeypatch.delenv("TDK_SERVER", raising=False)
    monkeypatch.delenv("TDK_TOKEN", raising=False)
    monkeypatch.setenv("TDK_HOME", str(server.home))

    assert client.read_table("depot/stock").sort("k").to_dicts() == NEWEST
    assert client.read_table("depot/stock@1", server=reader.address, token=reader.token).height == 1
    assert client.sql("SELECT sum(k) AS total FROM depot.stock").to_dicts() == [{"total": 6}]
    empty = client.sql("SELECT * FROM depot.stock WHERE k < 0")
    assert (empty.height, empty.schema) == (0, client.read_table("depot/stock").schema)
    for call, code in [
        (lambda: client.read_table("depot/absent"), "NOT_FOUND"),
        (lambda: client.read_table("depot/stock", token="wrong"), "UNAUTHENTICATED"),
        (lambda: client.sql("SELECT absent FROM depot.stock"), "INVALID_QUERY"),
        (lambda: client.sql("SELECT 1" + " " * (1 << 20)), "TOO_LARGE"),
    ]:
        with pytest.raises(client.ApiException) as caught:
            call()
        assert caught.value.code == code
        assert "gRPC" not in str(caught.value)
