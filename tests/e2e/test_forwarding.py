"""What a client meets when it calls a coordinator that does not lead."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pyarrow import flight

from e2e.common import COUNT
from harness import Tdk, until
from harness.calls import Grpc, bearer, ending, http_get, http_status
from harness.cluster import QUICK_FAILOVER
from harness.etcd import Etcd
from tabsdatak import client

STATUS = "tabletide.v1.ServerService/GetStatus"
# Far more, once it is read, than a connection buffers.
BIG_ROWS = 40_000
FUNCTIONS = f"""
    @transformer([], ["big"])
    def fill():
        return pl.select(n=pl.int_range({BIG_ROWS}), text=lit("x" * 1000))

    @transformer([], ["out"])
    def slow():
        gate("held")
        return one(1)
"""
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def start_reading(connection, token):
    options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {token}".encode())])
    reader = connection.do_get(flight.Ticket("lab/big"), options)
    reader.read_chunk()
    return reader


def test_a_standby_passes_calls_on_until_its_leader_freezes(new_cluster):
    cluster = new_cluster(2, 1, **QUICK_FAILOVER)
    tdk, leader, standby = Tdk(cluster), cluster.leader, cluster.standby
    token = cluster.login["token"]
    lab = tdk.collection("lab")
    lab.register(
        FUNCTIONS + COUNT + "    " + "#" * 4_000_000 + "\n", env={"TDK_SERVER": standby.url}
    )
    lab.trigger("fill")
    plan = lab.launch("slow")
    location = standby.url.replace("http", "grpc")

    with Grpc(standby.url, token) as grpc, flight.connect(location) as connection:
        stalled = [start_reading(connection, token) for _ in range(4)]
        # Readers that have stopped reading hold up no one else.
        assert client.read_table("lab/big", server=standby.url, token=token).height == BIG_ROWS
        assert grpc.call("GetStatus").leader == leader.url
        assert grpc.outcome(STATUS, bearer(token) | {"tabletide-forwarded-host": "x"}) == (
            "UNAVAILABLE"
        )
        with http_get(f"{standby.http}/api/changes", token) as events:
            assert events.getheader("content-type").startswith("text/event-stream")
            assert events.readline()
        watched = grpc.stream("WatchPlan", plan=plan)
        next(watched)

        leader.pause()

        with ThreadPoolExecutor() as pool:
            query = "SELECT count(*) FROM lab.big"
            servers = f"{leader.url},{standby.url}"
            counted = pool.submit(client.sql, query, server=servers, token=token)
            assert ending(watched)[0] == "UNAVAILABLE"
            with pytest.raises(flight.FlightUnavailableError, match="UNAVAILABLE: "):
                stalled[0].read_all()
            assert counted.result().item() == BIG_ROWS
        tdk.gate("held").open()
        *_, last = grpc.stream("WatchPlan", plan=plan)
        assert last.plan.runs[0].writes[0].version == 1

    leader.wake()
    with Grpc(leader.url, token) as grpc:
        until(lambda: not leader.leads, "the old leader to stand by")
        until(lambda: grpc.outcome(STATUS, bearer(token)) == "OK", "it to forward")
        assert grpc.call("GetStatus").leader == standby.url


def test_without_a_leader_a_coordinator_is_alive_but_not_ready(new_cluster):
    with Etcd() as etcd:
        cluster = new_cluster(1, 0, etcd=etcd, **QUICK_FAILOVER)
        node, token = cluster.coordinator, cluster.login["token"]
        with Grpc(**cluster.login) as grpc:
            health = grpc.raw("grpc.health.v1.Health/Watch", b"", {})
            assert next(health) == SERVING

            etcd.crash()

            assert next(health) == NOT_SERVING
            paths = ["/healthz", "/metrics", "/readyz"]
            assert [http_status(node.http + path) for path in paths] == [200, 200, 503]
            waiting = grpc.raw(STATUS, b"", bearer(token))
            assert http_status(f"{node.http}/api/server", token) == 503
            status, message = ending(waiting)
            assert (status, "no coordinator leads" in message) == ("UNAVAILABLE", True)

            etcd.start()

            assert next(health) == SERVING
            assert grpc.outcome(STATUS, bearer(token)) == "OK"
