"""Every RPC and HTTP path, with no token, a revoked one, and each role."""

import re
import secrets
from pathlib import Path

import pytest

from harness import Tdk
from harness.calls import Grpc, bearer, ending, http_get, http_status
from harness.certificates import Authority

ROOT = Path(__file__).parents[2]
WORKER_TOKEN = secrets.token_hex(20)

ADMIN = {"admin"}
DEVELOPER = ADMIN | {"developer"}
READER = DEVELOPER | {"reader"}
WORKER = {"worker"}
STRANGERS = {"nobody", "invented", "revoked"}
ANYONE = READER | WORKER | STRANGERS

FLIGHT = "arrow.flight.protocol.FlightService"
WORKERS = "tabletide.worker.v1.WorkerService"
FLIGHT_READS = "ListFlights GetFlightInfo GetSchema DoGet ListActions"
FLIGHT_LACKS = "Handshake PollFlightInfo DoPut DoExchange DoAction"
# Who may call what. A method without a row fails the test.
TABLE = [
    ("grpc.health.v1.Health", ANYONE, "Check Watch"),
    ("grpc.reflection.v1.ServerReflection", READER, "ServerReflectionInfo"),
    ("grpc.reflection.v1alpha.ServerReflection", READER, "ServerReflectionInfo"),
    (FLIGHT, READER, f"{FLIGHT_READS} {FLIGHT_LACKS}"),
    (WORKERS, WORKER, "Session GetTable"),
    ("CollectionService", READER, "GetCollection ListCollections GetConnectionTemplate"),
    ("CollectionService", DEVELOPER, "CreateCollection CheckConnection"),
    ("CollectionService", ADMIN, "UpdateCollection DeleteCollection"),
    ("ConsoleService", READER, "CreateConsoleLink"),
    ("FunctionService", READER, "GetFunction ListFunctions GetGraph PreviewRebuild"),
    ("FunctionService", DEVELOPER, "RegisterFunctions UpdateFunction TriggerFunction"),
    ("FunctionService", DEVELOPER, "SetFunctionEnabled DeleteFunction"),
    ("PlanService", READER, "ListPlans GetPlan WatchPlan GetPlanLogs"),
    ("PlanService", DEVELOPER, "RecoverPlan CancelPlan"),
    ("QueryService", READER, "RunQuery"),
    ("ServerService", READER, "GetStatus ListWorkers"),
    ("ServerService", ADMIN, "Resume"),
    ("StreamService", READER, "ListStreams GetStream GetStreamLogs"),
    ("StreamService", DEVELOPER, "SetStreamEnabled SkipBatch WaitForStream"),
    ("TableService", READER, "ListTables GetTableSchema ListVersions ReadTable GetLineage"),
    ("TableService", DEVELOPER, "RetainVersions DeleteTable"),
    ("TokenService", ADMIN, "CreateToken ListTokens RevokeToken"),
]
MAY_CALL = {
    f"{service if '.' in service else f'tabletide.v1.{service}'}/{method}": callers
    for service, callers, methods in TABLE
    for method in methods.split()
}
# Every other path is for readers.
OPEN_PATHS = {"/healthz", "/readyz", "/metrics"}


def served_methods(client):
    """Reflection leaves out the worker protocol, Flight, and its own other version."""
    proto = (ROOT / "proto/tabletide/worker/v1/worker.proto").read_text()
    of_workers = {f"{WORKERS}/{name}" for name in re.findall(r"\brpc (\w+)", proto)}
    standard = {path for path in MAY_CALL if path.startswith((FLIGHT, "grpc.reflection.v1."))}
    return set(client.methods) | of_workers | standard


def served_paths():
    sources = "".join(file.read_text() for file in (ROOT / "coordinator/src").rglob("*.rs"))
    routed = re.findall(r'\.route\(\s*"(/[^"{]*)"', sources)
    return {*routed, "/", "/enter", *console_files()}


def console_files():
    folder = ROOT / "coordinator/src/console/assets"
    return {f"/{file.relative_to(folder)}" for file in folder.rglob("*") if file.suffix == ".js"}


def tokens(client):
    """A token, or none, for each kind of caller."""
    roles = {name: name for name in READER} | {"revoked": "admin"}
    made = {
        name: client.call("CreateToken", name=name, role=f"ROLE_{role.upper()}").secret
        for name, role in roles.items()
    }
    client.call("RevokeToken", name="revoked")
    return made | {"nobody": None, "invented": f"tdk_{'0' * 64}", "worker": WORKER_TOKEN}


def verdict(client, path, token):
    """A call that is let in may still be refused for being empty."""
    outcome = client.outcome(path, bearer(token))
    is_lacking = outcome == "UNIMPLEMENTED" and path.partition("/")[2] in FLIGHT_LACKS.split()
    return "let in" if is_lacking or outcome in ("OK", "INVALID_ARGUMENT", "NOT_FOUND") else outcome


def expected(caller, allowed):
    if caller in allowed:
        return "let in"
    return "UNAUTHENTICATED" if caller in STRANGERS else "PERMISSION_DENIED"


def wrong_verdicts(client, callers, paths):
    return [
        (path, caller, got)
        for path in paths
        for caller, token in callers.items()
        if (got := verdict(client, path, token)) != expected(caller, MAY_CALL[path])
    ]


def wrong_statuses(url, callers, tls_ca=None):
    def is_right(path, caller, status):
        if path in OPEN_PATHS:
            return status == 200
        # The API's routes refuse an empty query.
        is_served = status < 400 or (path.startswith("/api/") and status in (400, 404))
        return is_served if caller in READER else status == 401

    paths = served_paths()
    assert paths > OPEN_PATHS | {"/api/changes", "/api/table/rows"}
    return [
        (path, caller, status)
        for path in sorted(paths)
        for caller, token in callers.items()
        if not is_right(path, caller, status := http_status(url + path, token, tls_ca))
    ]


@pytest.mark.embedded
def test_every_call_to_an_embedded_server(server):
    with Grpc(**server.login) as client:
        callers = tokens(client)
        # Its worker's token is known to no one else.
        del callers["worker"]

        assert served_methods(client) == set(MAY_CALL)
        assert wrong_verdicts(client, callers, MAY_CALL) == []
    assert wrong_statuses(server.http, callers) == []


def test_every_call_to_a_leader_and_through_a_standby(new_cluster, tmp_path):
    certificate = Authority(tmp_path / "tls").issue()
    cluster = new_cluster(2, 0, TDK_WORKER_TOKEN=WORKER_TOKEN, **certificate.env)
    leader, standby = (
        Grpc(**cluster.login | {"server": node.url}) for node in (cluster.leader, cluster.standby)
    )
    forwarded = [path for path in MAY_CALL if not path.startswith(WORKERS)]

    with leader, standby:
        callers = tokens(standby)

        assert served_methods(standby) == set(MAY_CALL)
        assert wrong_verdicts(leader, callers, MAY_CALL) == []
        assert wrong_verdicts(standby, callers, forwarded) == []
        for path in set(MAY_CALL) - set(forwarded):
            assert {verdict(standby, path, each) for each in callers.values()} == {"UNAVAILABLE"}
    for node in cluster.coordinators:
        assert wrong_statuses(node.http, callers, certificate.ca) == []


def test_a_call_lasts_no_longer_than_its_token(server):
    tdk = Tdk(server)
    lab = tdk.collection("lab")
    lab.register("""
        @transformer([], ["out"])
        def slow():
            gate("held")
            return one(1)
    """)
    plan = lab.launch("slow")
    kept, revoked = (tdk.json("token create --role admin --name", n)["token"] for n in "ab")
    with (
        Grpc(**server.login | {"token": kept}) as staying,
        Grpc(**server.login | {"token": revoked}) as leaving,
        http_get(f"{server.http}/api/changes", revoked) as events,
    ):
        watched, cut = (each.stream("WatchPlan", plan=plan) for each in (staying, leaving))
        assert next(watched).plan.id == next(cut).plan.id == plan
        assert events.status == 200

        leaving.call("RevokeToken", name="b")

        status, message = ending(cut)
        assert (status, "revoked" in message) == ("UNAUTHENTICATED", True)
        events.read()
        tdk.gate("held").open()
        assert list(watched)[-1].plan.HasField("finished_at")
