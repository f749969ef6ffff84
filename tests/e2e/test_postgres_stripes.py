"""A large table is loaded in stripes over two more connections, or else over one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.common import NO_RETRIES, logged
from e2e.postgres_helpers import META, failure, follow, role
from harness import until

pytestmark = pytest.mark.server(**NO_RETRIES)

ROWS = 100_000
BACKENDS = "FROM pg_stat_activity WHERE datname = current_database()"
LANES = f"{BACKENDS} AND query ~ 'ctid >= [$]1'"
OWNER = f"{BACKENDS} AND backend_type = 'walsender'"
UPLOAD = "before-part-upload"
SMALL_BUFFER = {"tabsdata.cdc.buffer.max_bytes": 1 << 20}
paused_uploads = pytest.mark.server(**NO_RETRIES, TDK_FAILPOINTS=f"{UPLOAD}=pause")


def fill_big(db):
    db.execute(
        "CREATE TABLE big (id int PRIMARY KEY, v text, span interval)",
        f"INSERT INTO big SELECT g, repeat('x', 500), '1 day' FROM generate_series(1, {ROWS}) g",
    )


def wait_for_lanes(db):
    until(lambda: len(db.rows(f"SELECT {LANES}")) == 2, "two connections that read stripes")


@paused_uploads
def test_stripes_show_the_snapshot_in_order_and_changes_follow(shop, db, server):
    fill_big(db)
    # Several whole stripes are empty.
    db.execute("DELETE FROM big WHERE id BETWEEN 50001 AND 60000")
    with server.paused(UPLOAD):
        shop.publish(["big"], src_cfg=SMALL_BUFFER)
        wait_for_lanes(db)
        db.execute(f"UPDATE big SET v = 'later' WHERE id = {ROWS}", "VACUUM big")
    shop.wait()

    changes = shop.changes("big")
    assert changes["id"].to_list() == [*range(1, 50_001), *range(60_001, ROWS + 1), ROWS]
    assert changes["v"].tail(2).to_list() == ["x" * 500, "later"]
    assert changes["span"].unique().to_list() == ["1 day"]
    assert changes[f"{META}tx"].n_unique() == 2


@paused_uploads
@pytest.mark.parametrize("victim", [LANES, OWNER], ids=["lane", "owner"])
def test_a_load_that_loses_a_connection_publishes_nothing(shop, db, server, victim):
    fill_big(db)
    with server.paused(UPLOAD):
        shop.publish(["big"], src_cfg=SMALL_BUFFER)
        wait_for_lanes(db)
        assert db.value(f"SELECT pg_terminate_backend((SELECT min(pid) {victim}))")

    failure(shop, "SOURCE_UNAVAILABLE")
    assert shop.versions("big") == []
    until(lambda: not db.rows(f"SELECT {LANES}"), "the other connections to end")


@paused_uploads
def test_a_load_does_not_queue_behind_a_statement_that_waits_for_it(shop, db, server):
    fill_big(db)
    db.execute("CREATE TABLE first (LIKE big INCLUDING ALL); INSERT INTO first TABLE big")
    with ThreadPoolExecutor() as pool, server.paused(UPLOAD):
        shop.publish(["first", "big"], src_cfg=SMALL_BUFFER)
        wait_for_lanes(db)
        pool.submit(db.execute, "BEGIN; LOCK TABLE big; COMMIT")
        waiting = "SELECT FROM pg_locks WHERE relation = 'big'::regclass AND NOT granted"
        until(lambda: db.rows(waiting), "the statement to wait for the load")
    shop.wait()

    logged(shop, "Loading public.big over one connection: Postgres says: could not obtain lock")
    assert shop.changes("big")["id"].to_list() == list(range(1, ROWS + 1))


@pytest.mark.parametrize(
    "restriction",
    [
        "ALTER ROLE {} CONNECTION LIMIT 2",
        "ALTER ROLE {} SET enable_tidscan = off",
        "REVOKE EXECUTE ON FUNCTION pg_export_snapshot FROM PUBLIC",
    ],
)
def test_a_role_that_cannot_read_stripes_loads_over_one_connection(tdk, db, restriction):
    fill_big(db)
    login = role(db, "loader")
    db.execute(
        f"GRANT SELECT ON big TO {login['user']}",
        "CREATE PUBLICATION feed FOR TABLE big",
        restriction.format(login["user"]),
    )
    shop = tdk.collection("shop", db, **login)

    follow(shop, ["big"])

    assert shop.changes("big")["id"].to_list() == list(range(1, ROWS + 1))
    log = logged(shop, f"Loaded {ROWS} rows")
    assert ("too many connections" in log) == ("LIMIT" in restriction)
