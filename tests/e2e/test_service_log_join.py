"""What a pass of the service log gives: a full outer join, in one order of keys, or an error."""

import random
import uuid

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from e2e.common import NO_RETRIES
from e2e.service_log_helpers import PASS, catalog, failure, finished, register, scan, sql

pytestmark = pytest.mark.server(**NO_RETRIES)

# In no collation but the binary one do these sort as their bytes do.
TEXTS = ["", "B", "Z", "a", "a ", "a'\\", "ab", "b", "é", "€", "\uff5a", "\U0001f600"]


@pytest.fixture
def my(tdk, mydb):
    return tdk.connected("my", "mysql:MySQLSrcConn", mydb.spec)


def fill(database, table, rows):
    places = ", ".join(["%s"] * len(rows[0]))
    with database.connect() as connection:
        connection.cursor().executemany(f"INSERT INTO {table} VALUES ({places})", rows)


def publish(collection, table, frame, output=None):
    """Write a frame to a table of the catalog."""
    path = collection.tdk.folder / f"{table}.parquet"
    frame.write_parquet(path)
    code = f"""
        @transformer([], [{output or repr(table)}])
        def write_{table}():
            return pl.scan_parquet({str(path)!r})
    """
    collection.register(code, "--update", bundle=table)
    collection.trigger(f"write_{table}")


def outer_join(keys, **sides):
    """Polars' own join of frames, each with its name as prefix."""
    joined = None
    for name, frame in sides.items():
        values = pl.exclude(keys).name.prefix(f"{name}_")
        side = frame.select(*keys, pl.lit(True).alias(f"{name}_ispresent"), values)
        joined = side if joined is None else joined.join(side, keys, how="full", coalesce=True)
    present = pl.col("^.*_ispresent$").fill_null(False)
    return joined.with_columns(present, pl.lit(1, pl.Int64).alias(PASS)).sort(keys)


def test_a_pass_joins_three_systems_by_bytes_whatever_their_collations(shop, db, my, mydb, sized):
    seeded = random.Random(7)
    keys = [(text, number) for text in TEXTS for number in range(-40, sized(200, 2000))]
    ours, pg, mysql = (
        [(*key, seeded.choice([None, *range(3)])) for key in seeded.sample(keys, len(keys) // part)]
        for part in (2, 3, 1)
    )
    mysql = mysql[len(keys) // 4 :]
    db.execute('CREATE TABLE "Odd k" (k text COLLATE "und-x-icu", n int, v bigint, UNIQUE (k, n))')
    mydb.execute("CREATE TABLE k (k varchar(9), n smallint, v bigint, unread int, INDEX (k, n))")
    fill(db, '"Odd k"', pg)
    fill(mydb, "k (k, n, v)", mysql)
    frames = [pl.DataFrame(rows, ["k", "n", "v"], orient="row") for rows in (ours, pg, mysql)]
    publish(shop, "ours", frames[0].select("v", "n", "k"))
    fetchers = [
        catalog("shop/ours", prefix="ours_"),
        sql('"Odd k"', "shop", prefix="pg_"),
        sql("k", "my", prefix="my_", value_columns=["v"]),
    ]
    lab = shop.tdk.collection("lab")
    expected = outer_join(["k", "n"], ours=frames[0], pg=frames[1], my=frames[2])

    register(lab, scan("joined", fetchers, ["k", "n"], desired_partition_count=3))
    assert_frame_equal(finished(lab, "joined", "k", "n"), expected)

    # Each warning gives the statement that ends it.
    warnings = lab.stream("joined")["warnings"]
    create, alter = sorted((text.partition("run: ")[2] for text in warnings), reverse=True)
    db.execute(create)
    mydb.execute(alter)
    register(lab, scan("indexed", fetchers, ["k", "n"], desired_partition_count=20))
    assert_frame_equal(finished(lab, "indexed", "k", "n"), expected)
    assert lab.stream("indexed")["warnings"] == []


def test_keys_of_every_kind_are_paged_and_compared_by_value(shop, db, my, mydb):
    seeded = random.Random(7)
    numbers = range(-20, 20)
    # A type in each database, and the values.
    kinds = {
        "uuids": (
            "uuid",
            "char(36)",
            [str(uuid.UUID(int=seeded.getrandbits(128))) for _ in numbers],
        ),
        "decimals": ("numeric(9, 1)", "decimal(12, 3)", [f"{n / 2}" for n in numbers]),
        "signs": ("smallint", "bigint unsigned", range(40)),
        "days": ("date", "date", [f"{2000 + n}-02-03" for n in numbers]),
        "moments": (
            "timestamp",
            "datetime(6)",
            [f"2031-02-03 04:05:06.{n + 20:06}" for n in numbers],
        ),
        "blobs": ("bytea", "varbinary(2)", [bytes([n % 256, 0]) for n in numbers]),
        "labels": ("mood", "enum('z', 'B', 'a', 'c')", ["z", "B", "a", "c"]),
    }
    db.execute("CREATE TYPE mood AS ENUM ('z', 'B', 'a', 'c')")
    for name, (pg_type, my_type, values) in kinds.items():
        db.execute(f"CREATE TABLE {name} (id {pg_type} PRIMARY KEY, at int)")
        mydb.execute(f"CREATE TABLE {name} (id {my_type} PRIMARY KEY, at int)")
        rows = [(value, at) for at, value in enumerate(values)]
        fill(db, name, rows[1:])
        fill(mydb, name, rows[:-1])
    both = {
        name: [sql(name, "shop", prefix="pg_"), sql(name, "my", prefix="my_")] for name in kinds
    }
    register(shop, *(scan(name, fetchers) for name, fetchers in both.items()))

    for name, (_, _, values) in kinds.items():
        last = len(values) - 1
        expected = {(None, 0), (last, None), *((at, at) for at in range(1, last))}
        rows = finished(shop, name).select("pg_at", "my_at").rows()
        assert (len(rows), set(rows)) == (len(values), expected), name


def test_a_pass_reads_a_merge_table_as_it_is_now(tdk):
    lab = tdk.collection("lab")
    merge = "Merge('state', keys=['id'])"
    tag = pl.Enum([f"tag {number}" for number in range(250)])
    ids = pl.Series("id", range(3000)).shuffle(7).to_frame()
    state = ids.with_columns(tag=pl.format("tag {}", pl.col("id") % 250).cast(tag))
    publish(lab, "state", state, merge)
    register(lab, scan("seen", [catalog("state")]))
    finished(lab, "seen")
    changes = pl.DataFrame({"id": [7, 8, -1], "@td.cdc.meta.op": ["d", "u", "i"]})
    publish(lab, "state", changes.with_columns(tag=pl.lit("tag 0", tag)), merge)
    lab.run("stream enable --name seen")

    passes = finished(lab, "seen").select(PASS, "id", "tag")
    first, second = passes.partition_by(PASS, include_key=False)
    assert_frame_equal(first, state.sort("id"))
    assert_frame_equal(second, lab.read("state").sort("id"))
    assert set(first["id"]) ^ set(second["id"]) == {7, -1}


def test_pages_are_short_queries_by_key_that_shrink_where_rows_are_wide(shop, db):
    wide = "CASE WHEN n > 3000 THEN repeat('x', 250000) END"
    db.execute(
        f"INSERT INTO t SELECT n, {wide} FROM generate_series(1, 3200) n",
        f"ALTER DATABASE {db.name} SET log_statement = 'all'",
    )
    logged = len(db.cluster.log)
    register(shop, scan("seen", [sql("t", "shop")], desired_partition_count=1))

    rows = finished(shop, "seen")
    assert rows["id"].to_list() == list(range(1, 3201))
    assert rows["v"].str.len_bytes().sum() == 200 * 250_000
    log = db.cluster.log[logged:]
    reads = [line for line in log.splitlines() if "execute" in line and '"public"."t"' in line]
    assert all('ORDER BY "id" LIMIT' in line and "OFFSET" not in line for line in reads)
    assert log.count("statement: BEGIN") == len(reads)
    # A page that met the wide rows was given up, with its connection.
    assert log.count("statement: COMMIT") < len(reads)


def test_each_mistake_stops_the_scan_with_its_name(shop, db, my, mydb):
    db.execute(
        "INSERT INTO t VALUES (1, 'a')",
        "CREATE TABLE twice AS SELECT least(n, 500) AS id FROM generate_series(1, 501) n",
        "CREATE TABLE holes AS SELECT nullif(n, 500) AS id FROM generate_series(1, 501) n",
        "CREATE TABLE floats (id float8); CREATE TABLE endless AS SELECT 1 id, date 'infinity' d",
    )
    mydb.execute(
        "CREATE TABLE texts (id varchar(9))",
        "SET sql_mode = ''",
        "CREATE TABLE zeros (id date PRIMARY KEY, n int)",
        "INSERT INTO zeros VALUES ('0000-00-00', 1), ('2031-02-03', 2)",
    )
    pairs = pl.DataFrame({"id": [1, 1, 2], "part": [1, None, 1]})
    publish(shop, "pairs", pairs)
    t = sql("t", "shop")
    mistakes = {
        "no_key": ([t], ["di"], 'scanning t: through shop: it has no column "di"'),
        "no_value": ([sql("texts", "my", value_columns=["w"])], ["id"], 'no column "w"'),
        "no_column": ([catalog("pairs")], ["di"], 'no column "di"'),
        "no_table": ([sql("nowhere", "shop")], ["id"], 'relation "public.nowhere" does not'),
        "no_entry": ([catalog("nowhere")], ["id"], "there is no table shop/nowhere"),
        "types": ([t, sql("texts", "my", prefix="b_")], ["id"], "Int32 in t and String in texts"),
        "floats": ([sql("floats", "shop")], ["id"], "no exact order"),
        "twice": ([sql("twice", "shop")], ["id"], "several rows have id=500"),
        "twice_here": ([catalog("pairs")], ["id"], "several rows have id=1"),
        "holes": ([sql("holes", "shop")], ["id"], 'the key "id" is null'),
        "holes_here": ([catalog("pairs")], ["id", "part"], 'the key "part" is null'),
        "zeros": ([sql("zeros", "my")], ["id"], 'the key "id" is null'),
        "clash": ([sql("pairs", "shop"), sql("t", "shop", prefix="i")], ["id"], 'named "iv"'),
        "endless": ([sql("endless", "shop")], ["id"], 'a value of column "d" is infinite'),
    }
    db.execute("CREATE TABLE pairs (id int, iv int)")
    register(shop, *(scan(name, fetchers, keys) for name, (fetchers, keys, _) in mistakes.items()))

    for name, (_, _, words) in mistakes.items():
        assert words in failure(shop, name)
    unknown = "from tabsdatak.conn.servicelog import *\n" + scan("lost", [sql("t", "nowhere")])
    assert "nowhere" in shop.refusal(unknown)


def test_zero_dates_are_read_as_null_with_a_warning(my, mydb):
    mydb.execute(
        "SET sql_mode = ''",
        "CREATE TABLE d (id int PRIMARY KEY, day date)",
        "INSERT INTO d VALUES (1, '0000-00-00'), (2, '0000-00-00')",
    )
    register(my, scan("seen", [sql("d", "my")]))

    assert finished(my, "seen").select("ispresent", "day").rows() == [(True, None)] * 2
    assert my.stream("seen")["warnings"] == ['`d`: zero dates in column "day" are read as null']
