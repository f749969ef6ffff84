"""A throwaway Postgres on loopback."""

import itertools
import os
import pwd
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import polars as pl
import psycopg
from psycopg import sql

from harness.programs import server_program
from harness.throwaway import Throwaway
from harness.waiting import until

SUPERUSER = "postgres"
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "wal_level": "logical",
    # The default from Postgres 14 on.
    "password_encryption": "scram-sha-256",
    "max_replication_slots": 20,
    "max_wal_senders": 20,
    # Only processes crash in these tests, never the machine.
    "fsync": "off",
}
PASSWORD_LOGIN = "host all all 127.0.0.1/32 scram-sha-256"


def program(name):
    """One of Postgres' programs: from `$PG_BIN`, else Debian's newest, else the path."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest_first = sorted(debian, key=lambda initdb: -float(initdb.parts[-3]))
    folders = [os.environ.get("PG_BIN"), *(str(initdb.parent) for initdb in newest_first)]
    found = shutil.which(name, path=os.pathsep.join(filter(None, [*folders, os.environ["PATH"]])))
    if found is None:
        raise FileNotFoundError(f"{name} is missing: install Postgres' server, or set PG_BIN")
    return found


def _owner():
    """The `subprocess` arguments for the user that runs Postgres, which refuses root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _hand_over(path):
    if owner := _owner():
        os.chown(path, owner["user"], owner["group"])


class Postgres(Throwaway):
    """A cluster that runs inside a `with` block and is erased after it.

    `settings` add to those of `postgresql.conf`, and `hba` holds the lines of `pg_hba.conf` for
    TCP; the harness itself comes in by a private socket. `files` maps names to text to put in the
    data folder. With `tls`, the cluster offers `certificate`, which is its own authority and
    names `localhost` alone. `port` lets one cluster take the place of another. `version` picks a
    server of `scripts/setup-servers`. With `standby_of`, it is a copy of that cluster, slots
    included, and follows it until `promote`.
    """

    # What `pg_ctl stop` sends with `-m fast`, and with `-m immediate`.
    STOP = signal.SIGINT
    CRASH = signal.SIGQUIT

    def __init__(
        self,
        settings=None,
        *,
        hba=PASSWORD_LOGIN,
        tls=False,
        files=None,
        port=None,
        version=None,
        standby_of=None,
    ):
        self.settings = SETTINGS | ({"ssl": "on"} if tls else {}) | (settings or {})
        self.port = port or self._reserve_port()
        self.password = standby_of.password if standby_of else secrets.token_hex(12)
        self._version = standby_of._version if standby_of else version
        self._primary = standby_of
        self._files = {
            "pg_hba.conf": f"local all all trust\nlocal replication all trust\n{hba}\n"
        } | (files or {})
        self._tls = tls
        self._database_numbers = itertools.count(1)

    @property
    def certificate(self):
        return self.data / "server.crt"

    @property
    def admin(self):
        """The database `postgres`, for statements about the whole cluster."""
        return Database(self, "postgres")

    def create_database(self, options=""):
        """A new, empty database. `options` end the `CREATE DATABASE` statement."""
        name = f"db{next(self._database_numbers)}"
        self.admin.execute(f"CREATE DATABASE {name} {options}")
        return Database(self, name)

    def start(self):
        """Start with today's `settings`, and wait until connections are accepted."""
        settings = self.settings | {"port": self.port, "unix_socket_directories": self.folder}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        self._launch([self._program("postgres"), "-D", self.data, *flags], **_owner())

    def promote(self):
        """Replay all that the primary has written, and then go on alone on a new timeline."""
        end = self._primary.admin.value("SELECT pg_current_wal_flush_lsn()::text")
        replayed = "SELECT pg_last_wal_replay_lsn() >= %s"
        until(lambda: self.admin.value(replayed, end), "the standby to catch up")
        assert self.admin.value("SELECT pg_promote()")

    def _program(self, name):
        return server_program(f"postgres-{self._version}", name) if self._version else program(name)

    def _first_start(self):
        _hand_over(self.folder)
        if self._primary:
            self._copy_primary()
            self.start()
        else:
            self._initialize()
            self.start()
            self.admin.execute(sql.SQL("ALTER ROLE CURRENT_USER PASSWORD {}").format(self.password))

    def _copy_primary(self):
        self._primary.stop()
        self._run_as_owner("cp", "-a", self._primary.data, self.data)
        self._primary.start()
        self._run_as_owner("touch", self.data / "standby.signal")
        address = f"host={self._primary.folder} port={self._primary.port} user={SUPERUSER}"
        self.settings["primary_conninfo"] = address

    def _initialize(self):
        initdb = ["-D", self.data, "-U", SUPERUSER, "-E", "UTF8", "--locale=C", "--no-sync"]
        self._run_as_owner(self._program("initdb"), *initdb)
        for name, text in self._files.items():
            (self.data / name).write_text(text)
            (self.data / name).chmod(0o600)
            _hand_over(self.data / name)
        if self._tls:
            self._run_as_owner(
                *["openssl", "req", "-x509", "-noenc", "-newkey", "rsa:2048", "-days", "2"],
                *["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"],
                *["-addext", "basicConstraints=critical,CA:FALSE"],
                *["-keyout", self.data / "server.key", "-out", self.certificate],
            )

    def _run_as_owner(self, *command):
        ran = subprocess.run(
            command, capture_output=True, text=True, check=False, cwd="/", **_owner()
        )
        if ran.returncode != 0:
            raise RuntimeError(f"{command[0]} failed:\n{ran.stderr}")

    def _is_ready(self):
        try:
            lines = (self.data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return lines[:1] == [str(self._process.pid)] and lines[-1] == "ready"


class Database:
    """One database, used as the superuser.

    Each call has a connection of its own, so all of them outlive a restart of the cluster.
    """

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        # What Tabletide is given.
        self.uri = f"postgres://127.0.0.1:{cluster.port}/{name}"
        self.user = SUPERUSER
        self.password = cluster.password

    def connect(self, *, autocommit=True):
        """A psycopg connection, for transactions that stay open and for `COPY`."""
        return psycopg.connect(
            host=str(self.cluster.folder),
            port=self.cluster.port,
            user=SUPERUSER,
            dbname=self.name,
            autocommit=autocommit,
        )

    def execute(self, *statements):
        """Run each text as one transaction, which may hold several statements."""
        with self.connect() as connection:
            for statement in statements:
                connection.execute(statement)

    def rows(self, query, *parameters):
        with self.connect() as connection:
            return connection.execute(query, parameters or None).fetchall()

    def value(self, query, *parameters):
        """The only value of the only row."""
        [[value]] = self.rows(query, *parameters)
        return value

    def frame(self, query):
        """The query's rows as a Polars frame, with types inferred from the values."""
        with self.connect() as connection:
            return pl.read_database(query, connection, infer_schema_length=None)

    def slots(self):
        """The names of this database's replication slots."""
        query = "SELECT slot_name FROM pg_replication_slots WHERE database = %s ORDER BY 1"
        return [name for [name] in self.rows(query, self.name)]

    def client_environment(self):
        """The environment in which psql, pgbench and their kin reach this database by TCP."""
        inherited = {name: value for name, value in os.environ.items() if name[:2] != "PG"}
        return inherited | {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(self.cluster.port),
            "PGDATABASE": self.name,
            "PGUSER": self.user,
            "PGPASSWORD": self.password,
        }

    def drop(self):
        """Remove the database and its slots, even while a reader keeps coming back."""
        admin = self.cluster.admin
        admin.execute(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false")
        evict = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
        until(lambda: not admin.rows(evict, self.name), f"the clients of {self.name} to leave")
        admin.execute(f"DROP DATABASE {self.name} WITH (FORCE)")
