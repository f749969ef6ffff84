"""One trace per plan, with no data in it; JSON logs; and what a function's environment holds."""

import json
import socket
from datetime import datetime

import pytest

from e2e.common import COUNT, NO_RETRIES, insert, numbers
from harness import Server, Tdk, until
from harness.certificates import Authority
from harness.otlp import Collector

PROTOCOLS = ["grpc", "http/protobuf"]
PHASES = ["import", "read", "call", "write"]
ROW = "row-7c1e0b"
ENVIRONMENT = """
    @transformer([], ["environment"])
    def look():
        return one(__import__("json").dumps(dict(os.environ)))
"""


def run(function, *before):
    """The outline of a run that succeeds."""
    return {f"run {function}": [{"execute": [*before, {"runner": PHASES}, "store"]}]}


def named(spans, name):
    return [span for span in spans if span.name == name]


def collection(server, source):
    lab = Tdk(server).collection("lab")
    lab.register(source)
    return lab


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.mark.both_modes
def test_a_plan_is_one_trace_from_its_source_to_its_destination(
    new_server, collector, db, deployment
):
    server = new_server(**collector.env)
    db.execute(f"CREATE TABLE t AS SELECT '{ROW}' AS v")
    shop = Tdk(server).collection("shop", db)
    shop.register("""
        @publisher(PostgresSrc(["SELECT * FROM t"]), ["raw"])
        def pull(rows):
            return rows

        @transformer(["raw"], ["parents"])
        def tag(raw):
            return raw.with_columns(n=lit(os.environ["TRACEPARENT"]))

        @subscriber(PostgresDest(["copy"]), ["parents"])
        def send(parents):
            return parents
    """)
    plan = shop.trigger("pull")["id"]

    runs = [run("shop/pull", "fetch"), run("shop/tag", "load"), run("shop/send", "load")]
    whole = [{"plan shop/pull": [*runs, {"deliver": ["prepare", "confirm"]}]}]
    spans = collector.trace_like(plan, whole)
    assert spans == collector.spans
    assert not any(span.error for span in spans)
    by_id = {span.id: span for span in spans}
    for span in spans[1:]:
        assert by_id[span.parent].start <= span.start <= span.end <= by_id[span.parent].end, span

    root, runner = spans[0], named(spans, "runner")[1]
    assert root.attributes == {
        "plan": plan,
        "function": "shop/pull",
        "trigger": "manual",
        "outcome": "committed",
    }
    assert numbers(shop, "parents") == [f"00-{root.trace}-{runner.id}-01"]
    roles = ["coordinator", "worker"] if deployment == "cluster" else ["quickstart"] * 2
    assert [span.resource["service.name"] for span in (root, runner)] == [
        f"tabletide-{role}" for role in roles
    ]
    assert ROW.encode() not in collector.everything
    assert db.password.encode() not in collector.everything


def test_a_failure_shows_its_code_and_phase_but_not_its_text(new_server, collector):
    server = new_server(**collector.env, TDK_LOG="trace", TDK_LOG_FORMAT="json")
    source = f"""
        @transformer([], ["numbers"])
        def shaky():
            print({ROW!r})
            if not is_open("mended"):
                raise ValueError({ROW!r})
            return one(1)

        @transformer([], ["never"])
        def dies():
            os._exit(3)
    """
    lab = collection(server, source)
    stopped_in_call = [{"execute": [{"runner": PHASES[:3]}]}]

    failed = lab.trigger("shaky", status=8)
    assert ROW in failed["error"]
    lab.tdk.gate("mended").open()
    lab.tdk.run("plan recover --plan", failed["id"])
    tries = [[{"run lab/shaky": stopped_in_call}], [run("lab/shaky")]]
    spans = collector.trace_like(failed["id"], [{"plan lab/shaky": each} for each in tries])
    assert [(span.name, span.error) for span in spans if span.error] == [
        (name, "FUNCTION_FAILED") for name in ("plan lab/shaky", "run lab/shaky", "execute")
    ]
    assert ROW.encode() not in collector.everything

    died = lab.trigger("dies", status=8)["id"]
    root, *_ = collector.trace_like(died, [{"plan lab/dies": [{"run lab/dies": stopped_in_call}]}])
    assert root.attributes["error.type"] == "RUNNER_DIED"
    assert root.trace != spans[0].trace

    lines = [json.loads(line) for line in server.log.splitlines()]
    [line] = [line for line in lines if line.get("code") == "RUNNER_DIED"]
    assert datetime.fromisoformat(line.pop("time")).tzinfo
    assert line == {
        "level": "WARN",
        "message": "plan failed",
        "plan": died,
        "function": "lab/dies",
        "code": "RUNNER_DIED",
        "trace_id": root.trace,
    }


def test_a_trace_goes_on_under_the_next_leader(new_cluster, collector):
    cluster = new_cluster(**collector.env)
    source = """
        @transformer([], ["numbers"])
        def slow():
            gate("slow")
            return one(1)
    """
    lab = collection(cluster, source)
    first, second = lab.launch("slow"), lab.launch("slow")
    lab.tdk.gate("slow").reached()
    cluster.coordinator.restart()
    lab.tdk.gate("slow").reached(2)
    lab.tdk.gate("slow").open()

    lost = {"run lab/slow": [{"execute": [{"runner": PHASES[:3]}]}]}
    spans = collector.trace_like(first, [{"plan lab/slow": [lost, run("lab/slow")]}])
    outcomes = [span.attributes["outcome"] for span in named(spans, "run lab/slow")]
    assert outcomes == ["lost", "succeeded"]
    until(lambda: named(collector.trace(second), "queue"), "the second plan's wait")


@pytest.mark.embedded
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_standard_variables_hold_and_a_stop_sends_what_waits(new_server, tmp_path, protocol):
    with Collector(protocol, Authority(tmp_path / "tls").issue()) as collector:
        settings = {
            "OTEL_BSP_SCHEDULE_DELAY": 3_600_000,
            "OTEL_SERVICE_NAME": "tables",
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=other,team=data",
            "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20key-41d8",
        }
        server = new_server(**collector.env | settings, TDK_LOG="trace")
        plan = collection(server, COUNT).trigger("count")["id"]
        assert collector.requests == []
        assert server.stop() == 0

    [root] = named(collector.trace(plan), "plan lab/count")
    assert (root.resource["service.name"], root.resource["team"]) == ("tables", "data")
    assert collector.headers["authorization"] == "Bearer key-41d8"
    assert "key-41d8" not in server.log


@pytest.mark.embedded
def test_a_plan_is_sampled_whole_or_not_at_all(new_server):
    half = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": 0.5}
    with Collector("grpc") as collector:
        server = new_server(**collector.env, **half)
        lab = collection(server, ENVIRONMENT)
        plans = {"00": [], "01": []}
        while not all(plans.values()):
            plan = lab.trigger("look")["id"]
            traceparent = json.loads(lab.rows("environment")[0]["n"])["TRACEPARENT"]
            plans[traceparent[-2:]].append(plan)
        server.stop()

    for plan in plans["01"]:
        collector.trace_like(plan, [{"plan lab/look": [run("lab/look")]}])
    assert len({span.trace for span in collector.spans}) == len(plans["01"])


@pytest.mark.embedded
@pytest.mark.parametrize(
    "off",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": ""},
        {"OTEL_SDK_DISABLED": "true"},
        pytest.param({"OTEL_TRACES_EXPORTER": "none"}, marks=pytest.mark.full),
    ],
    ids=str,
)
def test_nothing_is_traced_unless_asked_for(new_server, collector, off):
    server = new_server(**collector.env | off)
    lab = collection(server, ENVIRONMENT)
    lab.trigger("look")
    assert "TRACEPARENT" not in json.loads(lab.rows("environment")[0]["n"])
    server.stop()
    assert collector.requests == []


@pytest.mark.embedded
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_collector_that_never_answers_holds_up_no_plan_and_no_stop(new_server, protocol):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = new_server(
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_TIMEOUT=3_600_000,
            OTEL_BSP_SCHEDULE_DELAY=1,
            OTEL_BSP_MAX_QUEUE_SIZE=4,
        )
        lab = collection(server, COUNT)
        lab.trigger("count")
        with silent.accept()[0]:
            lab.trigger("count")
            assert server.stop() == 0


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"PROTOCOL": "http/json"}, "Set it to grpc or http/protobuf"),
        ({"TRACES_ENDPOINT": "127.0.0.1:1"}, "TRACES_ENDPOINT is not an http:// or https:// URL"),
        ({"ENDPOINT": "http://me:hunter2@127.0.0.1:1"}, "OTEL_EXPORTER_OTLP_HEADERS instead"),
        ({"CERTIFICATE": "missing.pem"}, "the file that OTEL_EXPORTER_OTLP_CERTIFICATE names"),
        ({"CLIENT_KEY": __file__}, "go together"),
    ],
    ids=["protocol", "endpoint", "login", "certificate", "key"],
)
def test_a_bad_setting_is_named_at_the_start(tmp_path, collector, settings, complaint):
    named_settings = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()}
    server = Server(tmp_path, **collector.env | named_settings)
    try:
        assert server.launch().wait_for_exit() == 1
    finally:
        server.kill()
    assert complaint in server.log
    assert "hunter2" not in server.log


def test_json_lines_name_their_stream(new_server, db):
    server = new_server(TDK_LOG_FORMAT="json", **NO_RETRIES)
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    insert(db, 1)
    shop = Tdk(server).collection("shop", db)
    shop.register("""
        @stream_publisher(PostgresCdcStreamSrc(["t"], "feed", "full"), ["t"], batch_max_secs=60)
        def feed(changes):
            raise ValueError
    """)
    until(lambda: "plan failed" in server.log, "the batch to fail")

    [line] = [json.loads(line) for line in server.log.splitlines() if "plan failed" in line]
    assert (line["stream"], line["plan"]) == ("shop/feed", shop.stream()["blocked_plan"])
    assert "trace_id" not in line


def test_a_function_inherits_none_of_the_clusters_secrets(new_cluster, collector):
    planted = [
        "AWS_CONTAINER_AUTHORIZATION_TOKEN",
        "AWS_ROLE_ARN",
        "AZURE_CLIENT_SECRET",
        "AZURE_FEDERATED_TOKEN_FILE",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "IDENTITY_HEADER",
        "OTEL_EXPORTER_OTLP_HEADERS",
        "UV_INDEX_PRIVATE_PASSWORD",
    ]
    cluster = new_cluster(**collector.env, **dict.fromkeys(planted, "key=planted"))
    lab = collection(cluster, ENVIRONMENT)
    lab.trigger("look")

    seen = json.loads(lab.rows("environment")[0]["n"])
    assert {"AWS_SECRET_ACCESS_KEY", "TDK_WORKER_TOKEN"} <= cluster.worker.env.keys()
    assert "PATH" in seen
    assert seen.keys() & cluster.worker.env.keys() == set()
