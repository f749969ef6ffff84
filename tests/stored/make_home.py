"""Stores a home as this release writes it: `PYTHONPATH=tests python -m stored.make_home NAME`.

Add one whenever what is stored changes, and never replace one.
"""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import Postgres, Server, Tdk

HERE = Path(__file__).parent
RUNS = 12


def fill(server, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    tdk = Tdk(server)
    lab = tdk.collection("lab", db)
    lab.run("fn register --path", shutil.copy(HERE / "pipeline.py", tdk.folder))
    lab.wait()
    db.execute("UPDATE t SET v = 'b'")
    lab.wait()
    lab.run("stream disable --name feed")
    for table in ("appended", "merged", "mirror"):
        lab.run("table retain --keep-all --name", table)
    tdk.run("token create --name guest --role reader")
    lab.trigger("fail", status=8)
    for run in range(RUNS):
        # So that some runs are in history and a checkpoint, and the rest in the log's tail.
        if run == RUNS - 2:
            server.stop()
            server.start()
        lab.trigger("write")


def without_owner(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def main():
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        with Server(Path(folder)) as server:
            fill(server, postgres.create_database())
        with tarfile.open(HERE / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            for name in ("log.redb", "store", "secret.key"):
                archive.add(server.home / "server" / name, f"server/{name}", filter=without_owner)


if __name__ == "__main__":
    main()
