"""`/metrics`, and the alert rules and the dashboard that read it."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from e2e.common import COUNT, NO_RETRIES, OFTEN_CHECKPOINTED, insert
from harness import Tdk, until
from harness.etcd import Etcd
from harness.metrics import scrape, text_of
from harness.otlp import Collector
from harness.programs import server_program

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "deploy" / "monitoring"
ROW = "row-52ae9d"


def shows(node, expected):
    """Wait until a scrape has these values, and return it. `None` stands for no sample."""

    def wrong(now):
        return {name: now.get(name) for name, value in expected.items() if now.get(name) != value}

    return until(
        lambda: not wrong(now := scrape(node)) and now,
        lambda: f"{expected}, not {wrong(scrape(node))}",
    )


def names_in(text):
    return set(re.findall(r"\btabletide_(\w+)", text))


def promtool(*arguments):
    command = [server_program("promtool", "promtool"), *arguments]
    done = subprocess.run(command, cwd=MONITORING, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_metrics_follow_a_stream_and_are_all_that_rules_dashboard_and_manual_name(
    new_cluster, db, dead_port
):
    with Collector() as collector:
        nowhere = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{dead_port}"}
        soon = {"TDK_UPKEEP_SECS": 0.2, "OTEL_EXPORTER_OTLP_TIMEOUT": 100}
        cluster = new_cluster(
            **collector.env | nowhere, **soon, **NO_RETRIES, **OFTEN_CHECKPOINTED, TDK_SLOTS=3
        )
        tdk, leader = Tdk(cluster), cluster.leader
        db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
        db.execute(f"INSERT INTO t VALUES (1, '{ROW}'), (2, '{ROW}')")
        shop = tdk.collection("shop", db)
        shop.publish(["t"])
        shop.wait()
        shop.register(f"""
            @subscriber(PostgresDest(["copy"]), ["t"])
            def send(changes):
                assert is_open("mended"), {ROW!r}
                return changes.select("id")
        """)
        insert(db, 3)

        feed = '{stream="shop/feed"}'
        plans = 'plans_total{{function="shop/feed",outcome="{}"}}'.format
        blocked = {
            "leader": 1,
            "workers": 1,
            "slots": 3,
            "busy_slots": 0,
            f"stream_enabled{feed}": 1,
            f"stream_reading{feed}": 1,
            f"stream_lag_seconds{feed}": 0,
            f"stream_rows_total{feed}": 3,
            f"stream_batches_total{feed}": 2,
            f"stream_waiting_rows{feed}": 1,
            f"stream_waiting_batches{feed}": 1,
            f"stream_batch_failures{feed}": 1,
            plans("committed"): 1,
            plans("failed"): 1,
            plans("cancelled"): 0,
            'failures_total{kind="plan",code="FUNCTION_FAILED"}': 1,
            'runs_total{outcome="succeeded"}': 2,
            'runs_total{outcome="failed"}': 1,
        }
        shows(leader, blocked)

        tdk.gate("mended").open()
        tdk.run("plan recover --plan", shop.stream()["blocked_plan"])
        flowing = {
            f"stream_waiting_rows{feed}": 0,
            f"stream_batch_failures{feed}": 0,
            plans("committed"): 2,
            "plan_duration_seconds_count": 2,
            'deliveries_total{outcome="confirmed"}': 1,
            'table_bytes{collection="shop"}': shop.versions("t")[-1]["bytes"],
        }
        now = shows(leader, flowing)
        assert now['table_kept_bytes{collection="shop"}'] > now['table_bytes{collection="shop"}']
        assert now["log_records_total"] >= now["log_write_duration_seconds_count"] > 0
        for name in (
            f"stream_retained_bytes{feed}",
            "checkpoints_total",
            "trace_export_failures_total",
        ):
            until(lambda name=name: scrape(leader).get(name), name)
        assert leader.log.count("cannot send traces") == 1

        texts = text_of(leader) + text_of(cluster.worker)
        assert ROW not in texts
        sampled = set(re.findall(r"^tabletide_(\w+)", texts, re.MULTILINE))
        for file in ("alerts.yaml", "dashboard.json"):
            assert set() < names_in((MONITORING / file).read_text()) <= sampled
        manual = names_in((ROOT / "docs" / "telemetry.md").read_text())
        assert manual == {re.sub(r"_seconds_(bucket|count|sum)$", "_seconds", it) for it in sampled}

        shop.run("fn delete --name feed")
        assert "shop/feed" not in text_of(leader)
        cluster.worker.kill()
        shows(leader, {"workers": 0, "workers_lost_total": 1})


def test_only_the_leader_shows_gauges_and_a_stuck_log_does_not_hide_them(new_cluster):
    with Etcd() as etcd:
        cluster = new_cluster(coordinators=2, workers=0, etcd=etcd)
        tdk, leader = Tdk(cluster), cluster.leader
        shows(cluster.standby, {"leader": 0, "workers": None, "checkpoints_total": 0})
        tdk.collection("lab").register(COUNT)

        etcd.send_signal(signal.SIGSTOP)
        with tdk.spawn("fn trigger --detach --coll lab --name count") as trigger:
            shows(leader, {"leader": 1, 'active_plans{status="running"}': 1})
            assert trigger.poll() is None
            etcd.send_signal(signal.SIGCONT)
            assert trigger.wait() == 0


@pytest.mark.parametrize("command", ["check rules alerts.yaml", "test rules alerts.test.yaml"])
def test_promtool_passes_the_rules(command):
    promtool(*command.split())


def test_every_alert_is_tested_and_in_the_manual():
    alerts = set(re.findall(r"alert: (\w+)", (MONITORING / "alerts.yaml").read_text()))
    for file in (MONITORING / "alerts.test.yaml", ROOT / "docs" / "telemetry.md"):
        assert set(re.findall(r"\bTabletide[A-Z]\w+", file.read_text())) == alerts


def test_the_dashboards_queries_are_promql(tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    rules = [
        {"record": f"query{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    assert rules
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules")
