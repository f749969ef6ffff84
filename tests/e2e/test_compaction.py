"""Compaction tidies a table's files, and nothing else shows that it has run."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from e2e.common import insert
from e2e.table_helpers import (
    APPEND,
    EAGER,
    MERGE,
    Collector,
    Reader,
    Writer,
    files_with,
    kept,
    listed,
    mirror,
    rows,
)
from harness import until
from harness.metrics import scrape
from harness.tables import fetch

# Enough small commits for compaction to be worth doing.
COMMITS = 24
POPULATION = 200
REPLACE_A_ROW = """
    DELETE FROM t WHERE id = (SELECT id FROM t ORDER BY random() LIMIT 1);
    INSERT INTO t SELECT nextval('ids'), 'new'
"""


def wait_for_compaction(server, column, rows_per_commit):
    def has_larger_file():
        return max(files_with(server, column).values()) > rows_per_commit

    until(has_larger_file, "a compacted file")


@contextmanager
def churn(db):
    """Within the block, replace a random row of `t` about 100 times a second."""
    done = threading.Event()

    def run():
        with db.connect() as connection:
            while not done.wait(0.01):
                connection.execute(REPLACE_A_ROW)

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(run)
        try:
            yield
        finally:
            done.set()
        churning.result()


@pytest.mark.server(**EAGER)
def test_compaction_keeps_the_order_adds_no_version_and_triggers_nothing(lab, tdk, server):
    collector = Collector(tdk)
    put = Writer(lab, APPEND)
    look = Reader(lab, "t@NEW")
    ids = [number * 7 % COMMITS for number in range(COMMITS)]
    plans = [put({"id": [id_]}) for id_ in ids]

    wait_for_compaction(server, "id", rows_per_commit=1)
    collector.wait()
    server.restart()

    assert [plan["id"] for plan in tdk.plans("--coll", "lab")] == [plan["id"] for plan in plans]
    assert kept(lab) == list(range(1, COMMITS + 1))
    assert look() == []
    for version in kept(lab):
        assert fetch(server, f"lab/t@{version}")["id"].to_list() == ids[:version]
    lab.run("table retain --name t --keep-versions 1")
    until(lambda: len(files_with(server, "id")) < COMMITS / 2, "the small files to go")
    assert lab.read("t")["id"].to_list() == ids


@pytest.mark.both_modes
@pytest.mark.server(**EAGER)
def test_the_space_of_deleted_rows_comes_back(lab, server):
    put = Writer(lab, MERGE)
    lab.run("table retain --name t --keep-versions 1")
    everything = pl.select(id=pl.int_range(50_000)).with_columns(v=pl.col("id").hash())
    put(everything)
    before = listed(lab)["bytes_kept"]

    put(everything.slice(5000).select("id", **{"@td.cdc.meta.op": pl.lit("d")}))

    def large_file_is_gone():
        # It stays for as long as the version that it was compacted under.
        put(pl.DataFrame(schema=everything.schema))
        return 50_000 not in files_with(server, "v").values()

    until(large_file_is_gone, "the large file to be rewritten")
    until(lambda: listed(lab)["bytes_kept"] < before / 4, "fewer bytes to be kept")
    assert lab.read("t").sort("id").equals(everything.head(5000))


@pytest.mark.server(**EAGER)
def test_compaction_keeps_up_with_a_busy_stream_and_revives_no_row(shop, server, db, sized):
    commits = sized(100, 1000)
    insert(db, *range(POPULATION))
    db.execute(f"CREATE SEQUENCE ids START {POPULATION}")
    mirror(shop)

    with churn(db):
        until(lambda: len(kept(shop)) >= commits, f"{commits} versions", timeout=sized(90, 900))
        for version in range(1, commits + 1):
            ids = fetch(server, f"shop/t@{version}")["id"]
            assert (len(ids), ids.n_unique()) == (POPULATION, POPULATION), f"version {version}"
        shop.run("table retain --name t --keep-versions 1")
        earlier, compacted = server.stored_files(), scrape(server)["compacted_bytes_total"]
        # The collector rests long after a long round.
        what, patience = "the earlier files to go, while the commits go on", sized(180, 900)
        until(lambda: not earlier & server.stored_files(), what, timeout=patience)
        assert scrape(server)["compacted_bytes_total"] > compacted
    shop.wait()

    # Left alone, the files of some 90 commits would still hold a row each.
    until(lambda: len(files_with(server, "v")) < 45, "few files", timeout=patience)
    assert rows(shop.read("t")) == db.rows("SELECT * FROM t ORDER BY id")


def test_pyarrow_and_duckdb_open_every_data_file(shop, server, db, tmp_path):
    db.execute("""
        ALTER TABLE t ALTER v SET STORAGE EXTERNAL, ADD price numeric(12, 2) DEFAULT 1.5,
            ADD seen timestamptz DEFAULT now(), ADD tags text[] DEFAULT '{a,NULL}',
            ADD raw bytea DEFAULT '\\x00ff', ADD n int;
        INSERT INTO t VALUES (0, repeat('q', 9000))
    """)
    mirror(shop)
    shop.register("""
        @transformer(["t@NEW"], [Append("log")])
        def log(new):
            return concat(new, how="diagonal_relaxed").with_columns(logged=True)
    """)
    for id_ in range(1, COMMITS):
        if id_ == COMMITS // 2:
            db.execute("ALTER TABLE t ALTER n TYPE bigint, ADD day date")
        db.execute(f"INSERT INTO t VALUES ({id_}, 'v'); UPDATE t SET n = {id_} WHERE id = 0")
        shop.wait()
    wait_for_compaction(server, "logged", rows_per_commit=2)
    assert server.stop() == 0

    files = server.stored_files()
    assert len(files) > 2 * COMMITS
    for file in files:
        copy = tmp_path / file.name
        copy.write_bytes(file.read_bytes())
        expected = pl.from_arrow(pq.read_table(copy, partitioning=None))
        by_duckdb = duckdb.read_parquet(str(copy), hive_partitioning=False).pl()
        assert by_duckdb.columns == expected.columns, file
        assert by_duckdb.cast(expected.schema).equals(expected), file
