"""A table that joins a running stream."""

import pytest

from e2e.common import NO_RETRIES, batches, insert, operations
from e2e.postgres_helpers import META, disable, follow, writing

UPLOAD = "before-part-upload"
U = "CREATE TABLE u (id int PRIMARY KEY)"


@pytest.mark.server(**NO_RETRIES, TDK_FAILPOINTS=f"{UPLOAD}=pause")
def test_an_added_table_is_loaded_in_one_batch_with_the_others_changes_up_to_then(shop, db, server):
    # With this publication, the log holds changes of `u` that its load holds too.
    db.execute(U, "CREATE PUBLICATION feed FOR ALL TABLES")
    follow(shop)
    disable(shop, db)
    db.execute("INSERT INTO u VALUES (-1); TRUNCATE u", "DROP TABLE u", U)
    both = "INSERT INTO t VALUES ({0}); INSERT INTO u VALUES ({0})"
    db.execute(both.format(1))

    with writing(db, both, 2):
        shop.publish(["u", "t"], "--update")
        with server.paused(UPLOAD):
            shop.run("stream enable --name feed")
            shop.stream_when("loading")
            server.kill()
        server.start()
        shop.wait()
    shop.wait()

    every_id = list(range(1, db.value("SELECT max(id) FROM t") + 1))
    t, u = shop.history("t")[1:], shop.history("u")
    assert [id_ for batch in t for id_ in batch["id"]] == every_id
    assert [sorted(batch["id"]) for batch in u] == [batch["id"].to_list() for batch in t]
    assert set(u[0][f"{META}tx"]) == {"initial-load"}
    assert "initial-load" not in t[0][f"{META}tx"]
    assert t[0][f"{META}seg"].max() < u[0][f"{META}seg"][0] < u[1][f"{META}seg"].min()
    assert db.slots() == ["feed"]


def test_a_table_that_comes_back_is_loaded_anew(shop, db):
    db.execute(U, "INSERT INTO u VALUES (1)")
    follow(shop)
    follow(shop, ["t", "u"], "--update")
    follow(shop, ["t"], "--update")
    db.execute("UPDATE u SET id = 2")
    insert(db, 1)
    shop.wait()

    follow(shop, ["t", "u"], "--update")

    assert operations(shop, "u") == [("i", 1), ("t", None), ("i", 2)]
    assert operations(shop) == [("i", 1)]


@pytest.mark.server(**NO_RETRIES)
def test_waiting_rows_keep_their_table_when_the_slots_shift(shop, db):
    db.execute(U, "CREATE TABLE c (id int PRIMARY KEY); INSERT INTO c VALUES (3)")
    shop.register("""
        source = PostgresCdcStreamSrc(["t", "u"], "feed", "full")

        @stream_publisher(source, ["t", "u"], low_latency=True, batch_max_secs=0.1)
        def feed(t, u):
            assert concat(u).is_empty()
            return concat(t), concat(u)
    """)
    shop.wait()
    db.execute("INSERT INTO t VALUES (1); INSERT INTO u VALUES (2)")
    shop.stream_when("blocked")

    follow(shop, ["t", "c", "u"], "--update")

    assert [batches(shop, table) for table in "tcu"] == [[[], [1]], [[3]], [[], [2]]]
    assert [version["has_data"] for version in shop.versions("c")] == [False, True]


def test_a_table_added_to_a_tail_is_followed_from_then_on(shop, db):
    db.execute(U, "INSERT INTO u VALUES (1)")
    follow(shop, start_from="tail")

    follow(shop, ["t", "u"], "--update", start_from="tail")
    db.execute("INSERT INTO u VALUES (2)")
    insert(db, 3)
    shop.wait()

    assert (batches(shop, "u"), batches(shop)) == ([[2]], [[3]])
