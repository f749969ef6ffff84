"""Every supported type goes from each database to a table and back unchanged."""

from pathlib import Path

from e2e import test_mysql_types as mysql_types
from e2e import test_postgres_types as postgres_types
from e2e.sql_destination_helpers import Target

EXAMPLES = Path(__file__).parents[2] / "examples"
MORE_POSTGRES = [
    ("float4", "'3.4028235e38'"),
    ("float8", "'-0'"),
    ("float8", "5e-324"),
    ("money", "-1234.56"),
    ("bit(3)", "B'101'"),
    ('"char"', "'a'"),
    ("name", "'a'"),
    ("tsvector", "'a:1 b'"),
    ("interval year to month", "'1 year 2 mons'"),
    ("bool[]", "'{t,f}'"),
    ("float4[]", "'{0.1,NaN}'"),
    ("date[]", "'{0044-03-15 BC}'"),
    ("interval[]", "'{1 day 00:00:00.5}'"),
    ("jsonb[]", """ARRAY['{"a": "\\\\"}'::jsonb]"""),
]
MORE_MYSQL = [
    ("float", "3.4028234e38"),
    ("float(7,2)", "12345.67"),
    ("double", "-1.7976931348623157e308"),
    ("bit(1)", "1"),
    ("varbinary(9)", "x'00275C'"),
    (r"enum('a\\n','\n')", "1"),
    (r"set('a\\n','\n')", "3"),
    ("text", r"'\0\\'''"),
    ("json", """'{"a": [1.5, 18446744073709551615, "ñ\\\\""]}'"""),
]


def there_and_back(tdk, target):
    """From the table `v` through a table of the catalog into `replaced` and `merged`."""
    shop = target.connect(tdk, "shop")
    shop.register(f"""
        from tabsdatak.conn.common.types import MergeCfg
        from tabsdatak.conn.mysql import *

        @publisher({target.prefix}Src(["SELECT * FROM v"]), ["v"])
        def load(rows):
            return rows

        @subscriber({target.prefix}Dest(["replaced"], "replace"), ["v"])
        def replace(rows):
            return rows

        @subscriber({target.prefix}Dest(["merged"], "merge", merge_cfg=[MergeCfg(["id"])]), ["v"])
        def merge(rows):
            return rows
    """)
    # The second merge updates the rows that the first inserted.
    for _ in range(2):
        shop.trigger("load")
        yield from ("replaced", "merged")


def definitions(cases):
    return ", ".join(f"c{number} {sql_type}" for number, (sql_type, _) in enumerate(cases))


def test_postgres_types_return_unchanged_whatever_the_display_settings(tdk, postgres, request):
    db = postgres.create_database("TEMPLATE template0 ENCODING 'LATIN1'")
    request.addfinalizer(db.drop)
    known = postgres_types.VALUES + postgres_types.SINCE_POSTGRES_15
    cases = [case[:2] for case in known] + MORE_POSTGRES
    db.execute(
        postgres_types.OWN_TYPES,
        f"CREATE TABLE v (id int PRIMARY KEY, {definitions(cases)})",
        "CREATE TABLE replaced (LIKE v); CREATE TABLE merged (LIKE v)",
        f"INSERT INTO v VALUES (1, {', '.join(value for _, value in cases)})",
        "INSERT INTO v VALUES (2)",
        *(f"ALTER DATABASE {db.name} SET {each}" for each in postgres_types.DISPLAY_SETTINGS),
    )

    for table in there_and_back(tdk, Target("postgres", db)):
        # `*=` compares the stored bytes.
        same = f"SELECT id FROM v JOIN {table} t USING (id) WHERE ROW(v.*)::v *= ROW(t.*)::v"
        assert sorted(db.rows(same)) == [(1,), (2,)], db.rows(f"SELECT t::text FROM {table} t")


def test_mysql_types_return_unchanged(tdk, mydb, new_mysql, sized):
    # The member that a lax server stores for a bad label, and the SQL types inside a document, have
    # no text that would bring them back. A generated column takes no value.
    lossy = ("enum('a')", "json", "int as (id + 1) virtual")
    cases = [case[:2] for case in mysql_types.CASES if case[0] not in lossy] + MORE_MYSQL
    cases = [(sql_type.removesuffix(" invisible"), value) for sql_type, value in cases]
    # The driver would print a float with six digits.
    exact = [f"c{n} + 0e0" if case[0] == "float" else f"c{n}" for n, case in enumerate(cases)]
    columns = ", ".join(["id", *(f"hex(CAST({each} AS BINARY))" for each in exact)])
    db = new_mysql(version="8.0").create_database() if sized(False, True) else mydb
    db.execute(
        f"CREATE TABLE v (id int PRIMARY KEY, {definitions(cases)})",
        *(f"CREATE TABLE {table} LIKE v" for table in ("replaced", "merged")),
        f"INSERT INTO v VALUES (1, {', '.join(value for _, value in cases)})",
        "INSERT INTO v (id) VALUES (2)",
    )

    target = Target("mysql", db)
    for table in there_and_back(tdk, target):
        assert target.held(table, columns) == target.held("v", columns)


def test_the_replica_example_keeps_a_second_postgres_equal(tdk, db, postgres, request):
    copy = postgres.create_database()
    request.addfinalizer(copy.drop)
    db.execute(
        "CREATE TABLE clients (id int PRIMARY KEY, name text, notes text)",
        "ALTER TABLE clients ALTER notes SET STORAGE EXTERNAL",
        "CREATE TABLE invoices (id bigint PRIMARY KEY, client int, total numeric(12, 2))",
        "INSERT INTO clients VALUES (1, 'Ada', repeat('q', 9000)), (2, 'Grace', NULL)",
        "INSERT INTO invoices VALUES (10, 1, 99.50), (11, 2, 5)",
    )
    shop, replica = tdk.collection("shop", db), tdk.collection("replica", copy)
    shop.run("fn register --path", f"{EXAMPLES}/replica.py::follow")
    shop.wait("follow")
    replica.run("fn register --path", f"{EXAMPLES}/replica.py::replicate")
    replica.trigger("replicate")

    for change in [
        "SELECT 1",
        "UPDATE clients SET name = 'Ada L.' WHERE id = 1; DELETE FROM invoices WHERE id = 11",
        "UPDATE clients SET id = 7 WHERE id = 1; INSERT INTO clients VALUES (1, 'Edsger', 'new')",
        "TRUNCATE invoices; INSERT INTO invoices VALUES (12, 7, 0.01)",
        "ALTER TABLE invoices ADD paid bool; INSERT INTO invoices VALUES (13, 1, 2, true)",
    ]:
        db.execute(change)
        shop.wait("follow")
        for query in ("TABLE clients ORDER BY id", "TABLE invoices ORDER BY id"):
            assert copy.rows(query) == db.rows(query), change
