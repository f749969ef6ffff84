"""A throwaway MySQL on loopback, and the fixtures `mysql`, `mydb` and `new_mysql`."""

import fcntl
import itertools
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import polars as pl
import pymysql
import pytest

from harness.programs import server_program
from harness.throwaway import Throwaway
from harness.waiting import until

VERSIONS = ["8.4", "8.0"]
USER = "tabletide"
SMALL = {
    "innodb-buffer-pool-size": "32M",
    "innodb-redo-log-capacity": "16M",
    "innodb-log-buffer-size": "4M",
    "performance-schema": "OFF",
    # Only processes crash in these tests, never the machine.
    "innodb-doublewrite": "OFF",
    "innodb-flush-method": "nosync",
    "innodb-use-native-aio": "OFF",
    # Threads that spin while they wait for work would take the cores from the tests.
    "innodb-log-writer-threads": "OFF",
}
SETTINGS = SMALL | {
    "bind-address": "127.0.0.1",
    "mysqlx": "OFF",
    "skip-name-resolve": "ON",
    "secure-file-priv": "NULL",
    # MySQL's own defaults, which conda-forge's build changes.
    "character-set-server": "utf8mb4",
    "collation-server": "utf8mb4_0900_ai_ci",
    "server-id": 1,
    "log-bin": "binlog",
    "sync-binlog": 0,
    "binlog-row-metadata": "FULL",
    "gtid-mode": "ON",
    "enforce-gtid-consistency": "ON",
}


def _command(version, data, settings):
    as_root = ["--user=root"] if os.geteuid() == 0 else []
    flags = [f"--{name}" + ("" if value is None else f"={value}") for name, value in settings]
    mysqld = server_program(f"mysql-{version}", "mysqld")
    return [mysqld, "--no-defaults", *as_root, f"--datadir={data}", *flags]


def _pristine(version):
    """A data folder to copy, made once for each build of the server: making one takes seconds."""
    built = server_program(f"mysql-{version}", "mysqld").stat().st_mtime_ns
    folder = Path(tempfile.gettempdir()) / f"tabletide-mysql-{os.geteuid()}-{version}-{built}"
    folder.mkdir(mode=0o700, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "data").exists():
            draft = folder / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            command = _command(version, draft, [*SMALL.items(), ("initialize-insecure", None)])
            ran = subprocess.run(command, capture_output=True, text=True, check=False)
            if ran.returncode != 0:
                raise RuntimeError(f"mysqld --initialize failed:\n{ran.stderr}")
            # Each copy then makes up a `server_uuid` of its own.
            (draft / "auto.cnf").unlink()
            draft.rename(folder / "data")
    return folder / "data"


class MySql(Throwaway):
    """A server that runs inside a `with` block and is erased after it.

    `settings` add to mysqld's options; `None` gives a bare flag. `port` lets one server take the
    place of another. It offers TLS with the certificates that MySQL makes, which are in `data`.
    """

    def __init__(self, settings=None, *, version=VERSIONS[0], port=None):
        self.settings = SETTINGS | (settings or {})
        self.version = version
        self.port = port or self._reserve_port()
        self.password = secrets.token_hex(12)
        self._database_numbers = itertools.count(1)

    @property
    def socket(self):
        return self.folder / "socket"

    @property
    def admin(self):
        """The database `mysql`, for statements about the whole server."""
        return MySqlDatabase(self, "mysql")

    def create_database(self, options=""):
        """A new, empty database. `options` end the `CREATE DATABASE` statement."""
        name = f"db{next(self._database_numbers)}"
        self.admin.execute(f"CREATE DATABASE {name} {options}")
        return MySqlDatabase(self, name)

    def start(self):
        """Start with today's `settings`, and wait until connections are accepted."""
        settings = self.settings | {"port": self.port, "socket": self.socket}
        self._launch(_command(self.version, self.data, settings.items()))

    def _first_start(self):
        shutil.copytree(_pristine(self.version), self.data)
        self.start()
        self.admin.execute(
            "SET sql_log_bin = 0",
            f"CREATE USER {USER} IDENTIFIED BY '{self.password}'",
            f"GRANT ALL ON *.* TO {USER}",
        )

    def _is_ready(self):
        with suppress(pymysql.OperationalError):
            return self.socket.exists() and self.admin.value("SELECT 1")
        return False


class MySqlDatabase:
    """One database, used as root through the server's private socket, in UTC.

    Each call has a connection of its own, so all of them outlive a restart of the server.
    """

    def __init__(self, server, name):
        self.server = server
        self.name = name
        # What Tabletide is given.
        self.uri = f"mysql://127.0.0.1:{server.port}/{name}"
        self.user = USER
        self.password = server.password

    @property
    def spec(self):
        """For `tdk.connected(name, "mysql:MySQLSrcConn", database.spec)`."""
        return {"uri": self.uri, "credentials": {"user": self.user, "password": self.password}}

    def connect(self, *, autocommit=True):
        """A PyMySQL connection, for transactions that stay open."""
        return pymysql.connect(
            unix_socket=str(self.server.socket),
            user="root",
            database=self.name,
            autocommit=autocommit,
            init_command="SET time_zone = '+00:00'",
            ssl_disabled=True,
        )

    def execute(self, *statements):
        """Run the statements in one session. Each commits, unless one of them is `BEGIN`."""
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def rows(self, query, *parameters):
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(query, parameters or None)
            return list(cursor.fetchall())

    def value(self, query, *parameters):
        """The only value of the only row."""
        [[value]] = self.rows(query, *parameters)
        return value

    def frame(self, query):
        """The query's rows as a Polars frame, with types inferred from the values."""
        with self.connect() as connection:
            return pl.read_database(query, connection, infer_schema_length=None)

    def disconnect_clients(self):
        """End every other session that uses this database, readers of the log included."""
        others = (
            "SELECT id FROM information_schema.processlist WHERE db = %s AND id <> connection_id()"
        )
        # No connection is opened until they are gone: it could be sent a dying one's last bytes.
        with self.server.admin.connect() as connection, connection.cursor() as cursor:

            def sessions():
                cursor.execute(others, [self.name])
                return {session for [session] in cursor}

            doomed = sessions()
            for session in doomed:
                # It may have left by itself.
                with suppress(pymysql.OperationalError):
                    cursor.execute(f"KILL {session}")
            until(lambda: not doomed & sessions(), "the sessions to end")

    def drop(self):
        self.disconnect_clients()
        self.server.admin.execute(f"DROP DATABASE IF EXISTS {self.name}")


def pytest_configure(config):
    config.addinivalue_line("markers", "every_mysql: under --full, run on each version of MySQL")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_mysql") and metafunc.config.getoption("full"):
        metafunc.parametrize("mysql_version", VERSIONS, indirect=True, scope="session")


@pytest.fixture(scope="session")
def mysql_version(request):
    return getattr(request, "param", VERSIONS[0])


@pytest.fixture(scope="session")
def mysql(mysql_version):
    """The server that tests share. A test that would disturb it uses `new_mysql`."""
    with MySql(version=mysql_version) as server:
        yield server


@pytest.fixture
def mydb(mysql):
    """An empty database in the shared server."""
    # A new stream reads from the top of the log's file, through what earlier tests have written.
    mysql.admin.execute("FLUSH BINARY LOGS")
    database = mysql.create_database()
    yield database
    database.drop()


@pytest.fixture
def new_mysql(mysql_version):
    """Starts a server for this test alone. Takes the arguments of `MySql`."""
    with ExitStack() as servers:

        def start(settings=None, *, version=mysql_version, port=None):
            return servers.enter_context(MySql(settings, version=version, port=port))

        yield start
