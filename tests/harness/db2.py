"""A database for the Db2 source, and the fixtures `db2` and `db2_stand_in`.

The stand-in is Postgres behind its own ODBC driver, with tables of Db2's shape and a simulated
Capture program. Tests write Db2's SQL, and a few phrases of it are translated.

`TEST_DB2=db2://USER:PASSWORD@HOST:PORT/DATABASE` points the `db2` fixture at a real server instead.
That takes the package `ibm_db`, IBM's driver in `TEST_DB2_DRIVER` (by default `libdb2o.so`), and a
running Capture program whose schema is in `TEST_DB2_CAPTURE` (by default `ASN`). Tests that steer
Capture or the server use `db2_stand_in`, which is always the stand-in.
"""

import os
import re
import secrets
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from harness.client import PROMPTLY
from harness.db2_capture import Capture

CONNECTION_TYPE = "db2:Db2CdcStreamSrcConn"
COLUMNS = {"ID": "INTEGER", "V": "VARCHAR(40)"}
IN_POSTGRES = {
    r"(VAR)?CHAR\(\d+\) FOR BIT DATA": "bytea",
    r"\bDOUBLE\b": "float8",
    r"\bCLOB\b": "text",
    r"\bX'(\w*)'": r"'\\x\1'",
    r"ALTER TABLE (.+) DATA CAPTURE CHANGES": (
        r"CREATE TRIGGER capture AFTER INSERT OR UPDATE OR DELETE ON \1 "
        "FOR EACH ROW EXECUTE FUNCTION capture.write()"
    ),
    r"ALTER TABLE (.+) DATA CAPTURE NONE": r"DROP TRIGGER capture ON \1",
}


class Db2:
    """A schema in a database that Capture reads. Names in tests are quoted, and in upper case.

    A subclass has `schema`, `control` (Capture's schema, quoted), `spec` and `connect()`.
    """

    def translate(self, statement):
        return statement

    @contextmanager
    def transaction(self):
        """Gives a function that runs a statement and returns its rows. Commits after the block."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()

            def run(statement):
                cursor.execute(self.translate(statement))
                return [tuple(row) for row in cursor.fetchall()] if cursor.description else None

            yield run
            connection.commit()

    def execute(self, *statements):
        """Run the statements as one transaction, and return the rows of the last."""
        with self.transaction() as run:
            return [run(statement) for statement in statements][-1]

    def value(self, query):
        [[value]] = self.execute(query)
        return value

    def insert(self, *ids, table="T"):
        """Add rows to a table of `COLUMNS`, in one transaction."""
        self.execute(f'INSERT INTO "{table}" VALUES ' + ", ".join(f"({n}, 'v{n}')" for n in ids))

    def create(self, table="T", columns=COLUMNS, *, key="ID", **registration):
        """Create a table and `register` it."""
        parts = [f'"{name}" {kind}{" NOT NULL" * (name == key)}' for name, kind in columns.items()]
        parts += [f'PRIMARY KEY ("{key}")'] if key else []
        self.execute(
            f'CREATE TABLE "{table}" ({", ".join(parts)})',
            f'ALTER TABLE "{table}" DATA CAPTURE CHANGES',
        )
        self.register(table, columns, **registration)

    def register(self, table, columns=COLUMNS, *, before=None, splits=False, without=()):
        """Create the table's CD table, `CD<table>`, and the row that tells Capture of it.

        `before` names the columns with old values, by default all. `splits` has updates captured as
        a delete and an insert. The columns in `without` are not captured.
        """
        new = {name: kind for name, kind in columns.items() if name not in without}
        old = [name for name in new if new[name] != "CLOB"] if before is None else before
        held = new | {f"X{name}": new[name] for name in old}
        parts = [f'"{name}" {kind.replace("CLOB", "CHAR(1)")}' for name, kind in held.items()]
        order = ["IBMSNAP_COMMITSEQ", "IBMSNAP_INTENTSEQ"]
        parts += [f"{name} VARCHAR(16) FOR BIT DATA NOT NULL" for name in order]
        cd = f"'{self.schema}', 'CD{table}'"
        self.execute(
            f'CREATE TABLE "CD{table}" (IBMSNAP_OPERATION CHAR(1) NOT NULL, {", ".join(parts)})',
            f'CREATE UNIQUE INDEX "IX{table}" ON "CD{table}" ({", ".join(order)})',
            f"""INSERT INTO {self.control}.IBMSNAP_REGISTER (SOURCE_OWNER, SOURCE_TABLE, CD_OWNER,
                CD_TABLE, PHYS_CHANGE_OWNER, PHYS_CHANGE_TABLE, BEFORE_IMG_PREFIX,
                CHG_UPD_TO_DEL_INS, SOURCE_VIEW_QUAL, GLOBAL_RECORD, SOURCE_STRUCTURE,
                SOURCE_CONDENSED, SOURCE_COMPLETE, DISABLE_REFRESH, ARCH_LEVEL, CONFLICT_LEVEL,
                CHGONLY, RECAPTURE, OPTION_FLAGS, STOP_ON_ERROR, STATE)
            VALUES ('{self.schema}', '{table}', {cd}, {cd}, {"'X'" if old else "NULL"},
                '{"Y" if splits else "N"}', 0, 'N', 1, 'Y', 'Y', 0, '0801', '0', 'N', 'Y', 'NNNN',
                'N', 'I')""",
        )

    def deactivate(self, table="T"):
        self.execute(f"""
            INSERT INTO {self.control}.IBMSNAP_SIGNAL
                (SIGNAL_TYPE, SIGNAL_SUBTYPE, SIGNAL_INPUT_IN, SIGNAL_STATE)
            VALUES ('CMD', 'CAPSTOP', '{self.schema}.{table}', 'P')""")

    def collection(self, tdk, name="shop", **spec):
        """Create or update a collection that is connected to this database."""
        return tdk.connected(name, CONNECTION_TYPE, self.spec | spec)

    def publish(self, collection, tables=("T",), *flags, name="feed", outputs=None, **source):
        """Register a stream that passes on the changes of `tables`, each named in lower case.

        `outputs` is code that replaces those names. `source` holds further arguments of
        `Db2CdcStreamSrc`, where `after` stands for a `CommitSeqPosition`.
        """
        after = source.pop("after", None)
        start = f"CommitSeqPosition({after!r})" if after else repr(source.pop("start_from", "full"))
        cd_tables = [f'{self.schema}."CD{table}"' for table in tables]
        slots = [f"slot{number}" for number in range(len(tables))]
        code = f"""
            from tabsdatak.conn.db2 import *

            @stream_publisher(
                Db2CdcStreamSrc({cd_tables!r}, {start}, **{source!r}),
                {outputs or [table.lower() for table in tables]},
                **{PROMPTLY!r},
            )
            def {name}({", ".join(slots)}):
                return {", ".join(f"concat({slot})" for slot in slots)}
        """
        return collection.register(code, *flags, bundle=name)


class StandIn(Db2):
    """A new database of a Postgres cluster, with Capture running inside a `with` block."""

    schema = "SHOP"
    control = '"ASN"'

    def __init__(self, cluster, width=16):
        self.db = cluster.create_database()
        settings = {
            "search_path": '"SHOP"',
            # Not UTC, since Capture writes local times.
            "timezone": "'Asia/Kathmandu'",
            # Db2's default.
            "deadlock_timeout": "'10s'",
            # For the simulator's many small queries.
            "jit": "off",
        }
        self.db.execute(
            'CREATE SCHEMA "SHOP"; GRANT USAGE ON SCHEMA "SHOP" TO PUBLIC',
            *(f"ALTER DATABASE {self.db.name} SET {key} = {to}" for key, to in settings.items()),
        )
        self.capture = Capture(self.db, width)
        self.spec = self.spec_through(cluster.port)

    def __enter__(self):
        self.capture.__enter__()
        return self

    def __exit__(self, *_):
        self.capture.stop()
        self.db.drop()

    def spec_through(self, port):
        return {
            "uri": f"db2://127.0.0.1:{port}/{self.db.name}",
            "credentials": {"user": self.db.user, "password": self.db.password},
            "conn_cfg": {
                "Driver": _postgres_driver(),
                # Its name for Hostname.
                "Servername": "127.0.0.1",
                # These make it report types, and fetch rows, as IBM's driver does.
                "BoolsAsChar": 0,
                "ByteaAsLongVarBinary": 0,
                "MaxVarcharSize": 32672,
                "MaxLongVarcharSize": 1 << 20,
                "UseDeclareFetch": 1,
                "Fetch": 2048,
            },
        }

    def connect(self):
        return self.db.connect(autocommit=False)

    def translate(self, statement):
        for pattern, replacement in IN_POSTGRES.items():
            statement = re.sub(pattern, replacement, statement)
        return statement


def _postgres_driver():
    for driver in Path("/usr/lib").glob("*/odbc/psqlodbcw.so"):
        return str(driver)
    raise FileNotFoundError("psqlodbcw.so is missing: install the package odbc-postgresql")


class RealDb2(Db2):
    """A new schema on a real server. After the `with` block it is deactivated, not dropped."""

    def __init__(self, uri):
        self.schema = f"TT{secrets.token_hex(4).upper()}"
        self.control = f'"{os.environ.get("TEST_DB2_CAPTURE", "ASN")}"'
        driver = os.environ.get("TEST_DB2_DRIVER", "libdb2o.so")
        self.spec = {"uri": uri, "conn_cfg": {"Driver": driver}}

    def __enter__(self):
        self.execute(f"CREATE SCHEMA {self.schema}")
        return self

    def __exit__(self, *_):
        register = f"{self.control}.IBMSNAP_REGISTER WHERE SOURCE_OWNER = '{self.schema}'"
        for [table] in self.execute(f"SELECT SOURCE_TABLE FROM {register} AND STATE = 'A'"):
            self.deactivate(table)

    def connect(self):
        import ibm_db_dbi

        uri = urlsplit(self.spec["uri"])
        where = f"HOSTNAME={uri.hostname};PORT={uri.port or 50000};DATABASE={uri.path[1:]}"
        text = f"{where};PROTOCOL=TCPIP;CurrentSchema={self.schema};"
        return ibm_db_dbi.connect(text, unquote(uri.username), unquote(uri.password))


@pytest.fixture
def db2_stand_in(postgres):
    with StandIn(postgres) as database:
        yield database


@pytest.fixture
def db2(request):
    """An empty schema in the stand-in, or on the server that `TEST_DB2` names."""
    if uri := os.environ.get("TEST_DB2"):
        with RealDb2(uri) as database:
            yield database
    else:
        yield request.getfixturevalue("db2_stand_in")
