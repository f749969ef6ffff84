"""A driver for `tdk`: any command line, and short forms of the common ones."""

import json
import subprocess
import textwrap
from contextlib import contextmanager

import polars as pl

from harness.functions import Gate, function_file
from harness.server import environment, installed
from harness.waiting import PATIENCE_SECS, until

# Batch rules under which a change is published almost at once.
PROMPTLY = {"low_latency": True, "batch_max_secs": 0.1}
ALL = 1_000_000


def connection_file(uri, user, password):
    """The text of a connection file for Postgres."""
    return textwrap.dedent(f"""\
        kind: connectionDef
        apiVersion: '1.0'
        type: tabsdatak.conn.postgres:PostgresCdcStreamSrcConn
        spec:
          uri: {json.dumps(uri)}
          credentials: {json.dumps({"user": user, "password": password})}
        """)


class Tdk:
    """`tdk`, logged in to `server`.

    A command is words in one text, then any further arguments verbatim:
    `tdk.json("plan get --plan", plan["id"])`.
    """

    def __init__(self, server):
        self.server = server
        self.folder = server.folder / "client"
        self.gates = server.folder / "gates"
        self.folder.mkdir(exist_ok=True)
        self.gates.mkdir(exist_ok=True)

    @contextmanager
    def spawn(self, command, *arguments, env=None):
        """Give the `Popen` of a command, which is killed if it outlasts the block."""
        with subprocess.Popen(
            [installed("tdk"), *command.split(), *map(str, arguments)],
            env=environment(self.server.home, env),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, command, *arguments, status=0, env=None):
        """Run a command, which must exit with `status` unless that is `None`."""
        with self.spawn(command, *arguments, env=env) as process:
            stdout, stderr = process.communicate()
        assert status in (None, process.returncode), (
            f"`{command}` {arguments} exited with {process.returncode}, not {status}:\n"
            f"{stdout}{stderr}"
        )
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, command, *arguments, **options):
        """What a command prints with `-o json`."""
        return json.loads(self.run(command, *arguments, "-o", "json", **options).stdout)

    def error(self, command, *arguments, status=1, env=None):
        """The standard error of a command that must fail."""
        return self.run(command, *arguments, status=status, env=env).stderr

    def write(self, name, text):
        """Write a file in the folder where commands run, and return its path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def gate(self, name):
        return Gate(self.gates, name)

    def collection(self, name, db=None, **login):
        """Create a collection, connected to `db` if given. See `Collection.connection_file`."""
        collection = Collection(self, name)
        flags = ["--conn-file", collection.connection_file(db, **login)] if db else []
        self.run("collection create --name", name, *flags)
        return collection

    def connected(self, name, connection_type, spec):
        """Create a collection with any connection, or update it. The type is `system:ClassConn`."""
        connection = {
            "kind": "connectionDef",
            "apiVersion": "1.0",
            "type": f"tabsdatak.conn.{connection_type}",
            "spec": spec,
        }
        file = self.write(f"{name}.yaml", json.dumps(connection, default=str))
        self.run("collection create --update --name", name, "--conn-file", file)
        return Collection(self, name)

    def plans(self, *flags):
        """Every plan that `plan list` gives with these flags, oldest first."""
        return self.json("plan list --max-result", ALL, *flags)[::-1]

    def plan(self, plan_id):
        return self.json("plan get --plan", plan_id)

    def ended(self, plan_id):
        """Wait until a plan has ended, and return it."""
        return until(
            lambda: (plan := self.plan(plan_id))["finished_at"] and plan,
            lambda: f"the end of {self.plan(plan_id)}",
        )

    def logs(self, plan_id):
        """What a plan's runs have printed, by `collection/function`."""
        return {log["function"]: log["text"] for log in self.json("plan logs --plan", plan_id)}


class Collection:
    """The commands about one collection. `run`, `json` and `error` add its `--coll`."""

    def __init__(self, tdk, name):
        self.tdk = tdk
        self.name = name

    def run(self, command, *arguments, **options):
        return self.tdk.run(command, *arguments, "--coll", self.name, **options)

    def json(self, command, *arguments, **options):
        return self.tdk.json(command, *arguments, "--coll", self.name, **options)

    def error(self, command, *arguments, **options):
        return self.tdk.error(command, *arguments, "--coll", self.name, **options)

    def connection_file(self, db, **login):
        """Write a connection file for `db`. `login` replaces its `uri`, `user` or `password`."""
        login = {"uri": db.uri, "user": db.user, "password": db.password} | login
        return self.tdk.write(f"{self.name}.yaml", connection_file(**login))

    def write(self, source, bundle="main"):
        """Write `source` as the `function_file` of a folder, and return its path."""
        text = function_file(source, self.tdk.gates)
        return self.tdk.write(f"{self.name}/{bundle}/functions.py", text)

    def register(self, source, *flags, bundle="main", env=None):
        """Register the functions in `source`, and return what became of each, by name."""
        path = self.write(source, bundle)
        functions = self.json("fn register --path", path, *flags, env=env)
        return {function["name"]: function["change"] for function in functions}

    def refusal(self, source, *flags, bundle="refused"):
        """The error that registering `source` must give."""
        return self.error("fn register --path", self.write(source, bundle), *flags)

    def publish(self, tables, *flags, name="feed", outputs=None, rules=PROMPTLY, **source):
        """Register a stream publisher that passes on the changes of `tables` as they are.

        Its outputs are by default named after the tables. `source` holds further arguments of
        `PostgresCdcStreamSrc`, and `rules` of `stream_publisher`.
        """
        source = {"tables": tables, "replication_slot": name, "start_from": "full"} | source
        outputs = outputs or [table.rpartition(".")[2] for table in tables]
        slots = [f"slot{number}" for number in range(len(tables))]
        code = f"""
            @stream_publisher(PostgresCdcStreamSrc(**{source!r}), {outputs!r}, **{rules!r})
            def {name}({", ".join(slots)}):
                return {", ".join(f"concat({slot})" for slot in slots)}
        """
        return self.register(code, *flags, bundle=name)

    def trigger(self, function, *, status=0):
        """Trigger a function, wait, and return the plan. A failed plan's `status` is 8."""
        return self.json("fn trigger --timeout", PATIENCE_SECS, "--name", function, status=status)

    def launch(self, function):
        """Trigger a function without waiting, and return the plan's id."""
        return self.json("fn trigger --detach --name", function)["id"]

    def stream(self, name="feed"):
        return self.json("stream get --name", name)

    def stream_when(self, condition, name="feed"):
        """Wait until the stream is in the state `condition`, or meets it if it is a function."""
        holds = condition if callable(condition) else lambda stream: stream["state"] == condition
        return until(
            lambda: holds(stream := self.stream(name)) and stream,
            lambda: f"{condition} of {self.stream(name)}",
        )

    def wait(self, name="feed", timeout=PATIENCE_SECS):
        """Wait until all that the stream's source holds now is committed."""
        waited = self.run("stream wait --name", name, "--timeout", timeout, status=None)
        assert waited.returncode == 0, f"{waited.stderr}{self.stream(name)}"

    def versions(self, table):
        """What `table versions` says of every version, oldest first."""
        return self.json("table versions --name", table, "--max-result", ALL)[::-1]

    def rows(self, table, *flags):
        """The rows of `table` or `table@version`, as `table data` prints them."""
        return self.json("table data --name", table, "--len", ALL, *flags)

    def read(self, table, *flags):
        """The rows of `table` or `table@version`, as a Polars frame."""
        file = self.tdk.folder / "download.parquet"
        self.run("table download --name", table, "--file", file, *flags)
        contents = file.read_bytes()
        file.unlink()
        return pl.read_parquet(contents)

    def history(self, table):
        """A frame for each version that has data, oldest first."""
        numbers = [version["version"] for version in self.versions(table) if version["has_data"]]
        return [self.read(f"{table}@{number}") for number in numbers]

    def changes(self, table):
        """All of `history` as one frame: for a stream's output, all that it has published."""
        return pl.concat(self.history(table), how="diagonal_relaxed")
