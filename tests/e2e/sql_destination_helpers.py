"""What the tests of the SQL destinations share."""

from dataclasses import dataclass

import polars as pl

SYSTEMS = ["postgres", "mysql"]


@dataclass
class Target:
    """A database of either system."""

    system: str
    db: object

    @classmethod
    def of(cls, request):
        """For a fixture whose parameters are `SYSTEMS`."""
        fixture = "db" if request.param == "postgres" else "mydb"
        return cls(request.param, request.getfixturevalue(fixture))

    def pick(self, postgres, mysql):
        return postgres if self.system == "postgres" else mysql

    @property
    def prefix(self):
        """What its classes' names start with."""
        return self.pick("Postgres", "MySQL")

    def connect(self, tdk, name, **spec):
        """Create or update a collection that is connected to it. `spec` replaces parts."""
        login = {"user": self.db.user, "password": self.db.password}
        spec = {"uri": self.db.uri, "credentials": login} | spec
        return tdk.connected(name, f"{self.system}:{self.prefix}DestConn", spec)

    def held(self, table="t", columns="*"):
        return self.db.rows(f"SELECT {columns} FROM {table} ORDER BY 1")

    def tables(self):
        query = "SELECT table_name FROM information_schema.tables WHERE table_schema = %s"
        return {name for [name] in self.db.rows(query, self.pick("public", self.db.name))}


class Sink:
    """A collection whose subscriber `send` returns the frames that the test gives it.

    `arguments` is code that follows the tables in the destination's call.
    """

    def __init__(self, tdk, target, tables=("t",), arguments="", *, name="sink", **spec):
        self.collection = target.connect(tdk, name, **spec)
        self._target = target
        self._folder = tdk.gates / name
        self._folder.mkdir(exist_ok=True)
        self.aim(tables, arguments)

    def aim(self, tables=("t",), arguments=""):
        """Register the subscriber, or update it."""
        self._files = [self._folder / f"{slot}.arrow" for slot in range(len(tables))]
        code = f"""
            from tabsdatak.conn.common.types import MergeCfg
            from tabsdatak.conn.mysql import MySQLDest

            @subscriber({self._target.prefix}Dest({list(tables)!r}, {arguments}), [])
            def send():
                files = map(Path, {list(map(str, self._files))!r})
                return tuple(pl.read_ipc(f.read_bytes()) if f.exists() else None for f in files)
        """
        self.collection.register(code, "--update")

    def stage(self, *frames):
        """Set what the next runs return: for each table a frame, a dict of columns, or `None`."""
        for file, frame in zip(self._files, frames, strict=True):
            file.unlink(missing_ok=True)
            if frame is not None:
                pl.DataFrame(frame).write_ipc(file)

    def send(self, *frames, status=0):
        self.stage(*frames)
        return self.collection.trigger("send", status=status)

    def launch(self, *frames):
        self.stage(*frames)
        return self.collection.launch("send")

    def refusal(self, *frames):
        """The error of a delivery that must fail."""
        return self.send(*frames, status=8)["error"]


def merging(*keys):
    """The arguments for merging into as many tables as there are lists of keys."""
    return f'"merge", merge_cfg=[{", ".join(f"MergeCfg({each!r})" for each in keys)}]'
