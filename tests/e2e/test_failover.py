"""A cluster loses any one node, and its work goes on exactly."""

import pytest

from e2e.bank_helpers import BANK, assert_exact
from e2e.common import COUNT, NO_RETRIES, OFTEN_CHECKPOINTED, batches, insert, numbers, runs
from harness import Tdk, pgbench, until
from harness.calls import http_status
from harness.cluster import QUICK_FAILOVER

READERS = "SELECT count(*) FROM pg_replication_slots WHERE active AND database = %s"
SLOT = "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE database = %s"
SLOW = """
    @transformer([], ["out"])
    def slow():
        gate("slow")
        return one(1)
"""


def feed_from(tdk, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    shop = tdk.collection("shop", db)
    shop.publish(["t"], start_from="tail")
    shop.wait()
    return shop


def workers(tdk):
    return {worker["name"]: worker for worker in tdk.json("worker list")}


def readers_started(collection, name="feed"):
    text = collection.json("stream logs --name", name)["text"]
    return text.count("starting") + text.count("resuming at")


def test_the_bank_stays_exact_as_each_node_is_killed_and_frozen(new_cluster, db, sized):
    cluster = new_cluster(2, 2, **QUICK_FAILOVER, **OFTEN_CHECKPOINTED)
    pgbench.initialize(db)
    bank = Tdk(cluster).collection("bank", db)

    def reader():
        return cluster.node(bank.stream_when("running")["worker"])

    def see_a_commit():
        seen = len(bank.versions("totals"))
        until(lambda: bank.versions("totals")[seen:], "another commit")

    def see_replaced(victim, find_holder):
        until(lambda: find_holder() is not victim, "another to take over")

    with pgbench.load(db, rate=sized(50, 300)):
        bank.run("fn register --path", BANK)
        for find_victim in [lambda: cluster.leader, reader] * sized(1, 3):
            see_a_commit()
            victim = find_victim()
            victim.kill()
            see_a_commit()
            victim.start()

            victim = find_victim()
            victim.pause()
            see_replaced(victim, find_victim)
            see_a_commit()
            victim.wake()
        see_a_commit()
    bank.wait()

    assert_exact(bank, db)
    assert cluster.running


def test_a_woken_leader_changes_nothing(new_cluster, db):
    """It wakes with a batch to log, and checkpoints and files that it would like to delete."""
    eager = {"TDK_UPKEEP_SECS": 0.2, "TDK_GRACE_SECS": 0.2, "TDK_KEEP_CHECKPOINTS_SECS": 0}
    cluster = new_cluster(1, 1, **QUICK_FAILOVER)
    tdk, old = Tdk(cluster), cluster.leader.restart(**eager, **OFTEN_CHECKPOINTED)
    shop = feed_from(tdk, db)
    new = cluster.new_coordinator().start()

    old.pause()
    insert(db, 1)
    until(lambda: new.leads, "the standby to lead")
    shop.wait()
    shop.run("stream disable --name feed")
    cluster.worker.stop()
    before = cluster.etcd.revisions(cluster.prefix), cluster.store.stamps()
    old.wake()
    until(lambda: not old.leads and http_status(f"{old.http}/readyz") == 200, "it to stand by")

    assert (cluster.etcd.revisions(cluster.prefix), cluster.store.stamps()) == before
    assert batches(shop) == [[1]]


def test_a_woken_worker_commits_acknowledges_and_overwrites_nothing(new_cluster, db):
    cluster = new_cluster(1, 2, **QUICK_FAILOVER, TDK_FAILPOINTS="before-batch-ready=pause")
    tdk = Tdk(cluster)
    shop = feed_from(tdk, db)
    old = cluster.node(shop.stream()["worker"])
    with old.paused("before-batch-ready"):
        insert(db, 1)
        until(lambda: "paused at failpoint" in old.log, "a batch to be ready")
        old.pause()
    insert(db, 2)
    shop.wait()
    shop.run("stream disable --name feed")
    until(lambda: db.value(READERS, db.name) == 0, "the reader to stop")
    insert(db, 3)
    stored, acknowledged = cluster.store.stamps("data"), db.value(SLOT, db.name)
    committed = shop.versions("t"), shop.stream()["position"]

    old.wake()
    until(lambda: old.name in workers(tdk), "it to come back")

    assert cluster.store.stamps("data").items() >= stored.items()
    assert db.value(SLOT, db.name) == acknowledged
    assert (shop.versions("t"), shop.stream()["position"]) == committed
    shop.run("stream enable --name feed")
    shop.wait()
    assert shop.changes("t")["id"].to_list() == [1, 2, 3]


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_a_new_leader_restarts_no_stream_and_tdk_waits_on(new_cluster, db, how):
    cluster = new_cluster(2, 1, TDK_FAILOVER_SECS=8)
    tdk = Tdk(cluster)
    shop, lab = feed_from(tdk, db), tdk.collection("lab")
    lab.register(SLOW)

    with tdk.spawn("fn trigger --coll lab --name slow") as trigger:
        tdk.gate("slow").reached()
        getattr(cluster.leader, how)()
        insert(db, 1)
        tdk.gate("slow").open()
        assert trigger.wait() == 0, trigger.stderr.read()
    shop.wait()

    assert (batches(shop), numbers(lab, "out")) == ([[1]], [1])
    assert readers_started(shop) == 1


def test_streams_spread_by_slots_and_a_new_worker_takes_its_share(new_cluster, db):
    cluster = new_cluster(1, 1, TDK_SLOTS=1)
    tdk = Tdk(cluster)
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    shop, names = tdk.collection("shop", db), ["a", "b", "c"]
    for name in names:
        shop.publish(["t"], name=name, outputs=[name], replication_slot=f"{db.name}_{name}")
        shop.wait(name)
    insert(db, 1)

    cluster.new_worker(TDK_SLOTS=2).start()

    until(lambda: [it["streams"] for it in workers(tdk).values()] == [1, 2], "two streams to move")
    insert(db, 2)
    for name in names:
        shop.wait(name)
        assert shop.changes(name)["id"].to_list() == [1, 2]


def test_runs_go_where_there_is_a_free_slot(new_cluster):
    tdk = Tdk(new_cluster(1, 2, TDK_SLOTS=1))
    labs = [tdk.collection(name) for name in ("a", "b")]
    for lab in labs:
        lab.register(SLOW)
    plans = [lab.launch("slow") for lab in labs]

    tdk.gate("slow").reached(times=2)
    tdk.gate("slow").open()

    assert {tdk.ended(plan)["runs"][0]["worker"] for plan in plans} == {"worker1", "worker2"}


@pytest.mark.parametrize(("drain_secs", "times_run"), [(600, 1), (0, 2)])
def test_sigterm_drains_a_worker_and_fails_no_plan(new_cluster, db, drain_secs, times_run):
    cluster = new_cluster(1, 1, TDK_DRAIN_SECS=drain_secs)
    tdk, leaving = Tdk(cluster), cluster.worker
    shop, lab = feed_from(tdk, db), tdk.collection("lab")
    lab.register(SLOW)
    plan, slow = lab.launch("slow"), tdk.gate("slow")
    slow.reached()
    cluster.new_worker().start()

    leaving.terminate()
    shop.stream_when(lambda stream: stream["worker"] == "worker2")
    insert(db, 1)
    shop.wait()
    if drain_secs:
        assert workers(tdk)["worker1"]["draining"]
        assert [http_status(leaving.http + it) for it in ("/healthz", "/readyz")] == [200, 503]
    slow.reached(times_run)
    slow.open()

    assert leaving.wait_for_exit() == 0
    assert tdk.ended(plan)["status"] == "committed"
    assert len(slow.visitors) == times_run
    assert (batches(shop), shop.stream()["failures"]) == ([[1]], 0)
    assert "worker lost" not in cluster.log


def test_a_run_that_loses_three_workers_has_failed(new_cluster):
    cluster = new_cluster()
    tdk = Tdk(cluster)
    lab = tdk.collection("lab")
    lab.register(SLOW + COUNT)
    plan = lab.launch("slow")

    for times in (1, 2, 3):
        tdk.gate("slow").reached(times)
        cluster.worker.restart()

    assert runs(tdk.ended(plan))["slow"]["error"].startswith("WORKER_LOST")
    lab.trigger("count")


def test_a_stream_that_kills_three_workers_backs_off(new_cluster, db):
    cluster = new_cluster(**NO_RETRIES)
    shop = feed_from(Tdk(cluster), db)
    cluster.worker.stop()
    insert(db, 1)

    for _ in range(3):
        assert cluster.worker.start(TDK_FAILPOINTS="stream-event=abort").wait_for_exit() != 0
    cluster.worker.start()

    assert shop.stream_when("backoff")["error"].startswith("WORKER_LOST")
    shop.run("stream enable --name feed")
    shop.wait()
    assert batches(shop) == [[1]]


def test_a_worker_without_a_leader_lets_go_of_its_source(new_cluster, db):
    cluster = new_cluster(TDK_FAILOVER_SECS=3)
    shop = feed_from(Tdk(cluster), db)
    assert db.value(READERS, db.name) == 1

    cluster.coordinator.kill()

    until(lambda: db.value(READERS, db.name) == 0, "the reader to hang up")
    insert(db, 1)
    cluster.coordinator.start()
    shop.wait()
    assert batches(shop) == [[1]]


def test_a_worker_that_does_not_belong_says_why(new_cluster):
    cluster, other = new_cluster(1, 1), new_cluster(1, 0)
    for env, complaint in [
        ({"TDK_WORKER_TOKEN": "w" * 32}, "same TDK_WORKER_TOKEN"),
        ({"TDK_WORKER_TOKEN": "short"}, "at least 32"),
        ({"TDK_STORE": other.store.url}, "belongs to another catalog"),
        ({"TDK_STORE": None}, "needs --store"),
        ({"TDK_ETCD": "127.0.0.1:1"}, "http://HOST:PORT"),
    ]:
        assert complaint in cluster.new_worker(**env).run("worker", status=1).stderr

    twin = cluster.new_worker(TDK_NAME="worker1").launch()
    until(lambda: "another worker named worker1" in twin.log, "a warning")
