"""What a cluster asks of etcd and S3, and what it does when they answer badly."""

import secrets

import pytest

from e2e.common import COUNT, OFTEN_CHECKPOINTED, numbers
from harness import Tdk, until
from harness.etcd import Etcd
from harness.proxy import Proxy


def counting(cluster):
    lab = Tdk(cluster).collection("lab")
    lab.register(COUNT)
    return lab


def test_etcd_may_ask_for_a_certificate_and_a_login(new_cluster):
    with Etcd(tls=True, login=True) as etcd:
        cluster = new_cluster(etcd=etcd)
        lab = counting(cluster)
        lab.trigger("count")
        # It forgets every login's token.
        etcd.restart()
        lab.trigger("count")

        assert numbers(lab, "numbers") == [1, 2]
        stranger = cluster.new_coordinator(TDK_ETCD_PASSWORD="wrong-password")
        refusal = stranger.run("coordinator", status=1).stderr
        assert "TDK_ETCD_PASSWORD" in refusal
        assert "wrong-password" not in refusal
        assert etcd.password not in cluster.log


def test_a_member_of_etcd_that_is_down_is_passed_over(new_cluster, etcd, dead_port):
    urls = f"http://127.0.0.1:{dead_port},{etcd.url}"
    assert counting(new_cluster(TDK_ETCD=urls)).trigger("count")["status"] == "committed"


@pytest.mark.parametrize("fault", ["drop_reply_to", "hold"])
def test_a_commit_whose_outcome_is_unknown_lands_once(new_cluster, etcd, fault):
    with Proxy(etcd.port) as proxy:
        cluster = new_cluster(TDK_ETCD=proxy.url)
        lab = counting(cluster)
        # Only the record of a commit names a file.
        trap = getattr(proxy, fault)(b".parquet")

        lab.trigger("count")
        assert trap.sprung.is_set()
        trap.release()
        lab.trigger("count")

        assert numbers(lab, "numbers") == [1, 2]
        assert "standing by" not in cluster.log
        cluster.restart()
        assert numbers(lab, "numbers") == [1, 2]


@pytest.mark.parametrize(
    ("status", "lands"), [("500 Internal Server Error", True), ("409 Conflict", False)]
)
def test_a_put_that_is_answered_badly_is_repeated(new_cluster, s3, status, lands):
    with Proxy(s3.port) as proxy:
        cluster = new_cluster()
        cluster.worker.restart(AWS_ENDPOINT_URL=proxy.url)
        lab = counting(cluster)
        reply = f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()
        trap = proxy.answer(b"/data/runs/", reply, passes_request=lands)

        lab.trigger("count")

        assert trap.sprung.is_set()
        assert numbers(lab, "numbers") == [1]
        assert len(cluster.stored_files()) == 1


def test_a_transaction_over_300_tables_commits_as_one(new_cluster, db, sized):
    cluster = new_cluster()
    tables = [f"t{number}" for number in range(300)]
    # Wide, so that the record which commits them is too large for etcd.
    columns = ", ".join(f"c{secrets.token_hex(24)} int" for _ in range(sized(12, 60)))
    db.execute(*(f"CREATE TABLE {table} (id int PRIMARY KEY, {columns})" for table in tables))
    shop = Tdk(cluster).collection("shop", db)
    shop.publish(tables, start_from="tail")
    shop.wait()

    db.execute(";".join(f"INSERT INTO {table} VALUES (1)" for table in tables))
    shop.wait()
    cluster.restart()

    heads = [table["head"] for table in shop.json("table list --max-result 300")]
    assert [(head["version"], head["rows"]) for head in heads] == [(1, 1)] * 300
    assert len({head["plan"] for head in heads}) == 1
    assert cluster.store.objects("records")


@pytest.mark.parametrize("leaves_history", [False, True])
def test_the_log_is_cut_and_etcd_compacted(new_cluster, leaves_history):
    with Etcd() as etcd:
        cluster = new_cluster(
            etcd=etcd, TDK_NO_ETCD_COMPACTION=leaves_history, **OFTEN_CHECKPOINTED
        )
        lab, first = counting(cluster), etcd.revision

        until(
            lambda: lab.trigger("count") and len(cluster.store.objects("checkpoints")) > 3,
            "four checkpoints",
        )

        until(lambda: len(etcd.dump(f"{cluster.prefix}/log/")) < 8, "the log to be cut")
        assert etcd.remembers(first) == leaves_history
