"""No row is lost or doubled, and no read is unbalanced, whatever breaks.

`FAULTS` is their number in each mode, and `SEED` picks them. Only with `FAULTS` does the disk
fill, since that takes a mount.
"""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack, nullcontext
from functools import partial

import pytest

from chaos import faults
from chaos.bank import PIPELINE, SCHEMA, Auditor, Traffic, repeating
from harness import Cluster, Server, Tdk, until
from harness.etcd import Etcd
from harness.proxy import Proxy
from harness.s3 import S3

FAULTS = int(os.environ.get("FAULTS", "5"))
SEED = int(os.environ.get("SEED", "1"))
FAILOVER_SECS = 2
SETTINGS = {
    "TDK_CHECKPOINT_RECORDS": 100,
    "TDK_UPKEEP_SECS": 1,
    "TDK_GRACE_SECS": 20,
    "TDK_KEEP_CHECKPOINTS_SECS": 0,
}
# How long a fault lasts. The longest outlasts a failover.
LENGTHS = [0, 0.2, 0.5, 1, FAILOVER_SECS + 1]


class Stage:
    """All that runs, and in `faults` all that can befall it."""

    def __init__(self, stack, folder):
        self.enter, self.folder, self.faults = stack.enter_context, folder, {}
        self.disk = folder
        if "FAULTS" in os.environ:
            disk = self.enter(faults.Disk(folder / "disk"))
            self.disk, self.faults["the disk fills"] = disk.folder, disk.full

    def behind_proxy(self, name, server):
        proxy = self.enter(Proxy(server.port))
        self.faults[f"{name} crashes"] = partial(faults.crashed, server)
        self.faults[f"{name} is cut off"] = partial(faults.cut_off, proxy)
        return proxy

    def connect(self, tdk, name, db):
        proxy = self.behind_proxy(f"the {name}'s Postgres", db.cluster)
        return tdk.collection(name, db, uri=f"postgres://127.0.0.1:{proxy.port}/{db.name}")

    def start(self, deployment):
        server = self._cluster() if deployment == "cluster" else Server(self.folder, **SETTINGS)
        self.nodes = getattr(server, "nodes", [server])
        for node in self.nodes:
            (self.disk / f"{node.folder.name}.home").mkdir()
            node.home.symlink_to(self.disk / f"{node.folder.name}.home")
        return self.enter(server)

    def _cluster(self):
        etcd, s3 = self.enter(Etcd()), self.enter(S3().inside(self.disk))
        for name, server in {"etcd": etcd, "S3": s3}.items():
            self.faults[f"{name} stalls"] = partial(faults.stalled, server)
        routes = {
            "TDK_ETCD": self.behind_proxy("etcd", etcd).url,
            "AWS_ENDPOINT_URL": self.behind_proxy("S3", s3).url,
            "TDK_FAILOVER_SECS": FAILOVER_SECS,
        }
        return Cluster(self.folder, etcd, s3.create_bucket(), 2, 2, **SETTINGS, **routes)

    def pick(self, dice):
        """The name of a fault, and the fault. Half of them befall Tabletide itself."""
        if dice.random() < 0.5:
            name = dice.choice(sorted(self.faults))
            return name, self.faults[name]()
        node = dice.choice(self.nodes)
        fault = dice.choice(
            [faults.killed, faults.frozen, faults.terminated, faults.runners_killed]
        )
        if fault is faults.runners_killed:
            node = self.nodes[-1]
        return f"{node.command}: {fault.__name__.replace('_', ' ')}", fault(node)

    def revive(self):
        """What a service manager would do."""
        for node in self.nodes:
            if not node.running:
                node.start()


@pytest.mark.both_modes
def test_the_books_balance_through_faults(deployment, new_postgres, new_kafka, tmp_path):
    source, warehouse = (new_postgres().create_database() for _ in range(2))
    source.execute(SCHEMA)
    traffic, dice, met = Traffic(source, new_kafka()), random.Random(SEED), Counter()
    traffic.kafka.create_topic("ticks")
    traffic.tick()

    with ExitStack() as stack:
        stage = Stage(stack, tmp_path)
        stage.faults["Kafka restarts"] = partial(faults.restarted_broker, traffic)
        tdk = Tdk(stage.start(deployment))
        bank, copy = stage.connect(tdk, "bank", source), stage.connect(tdk, "warehouse", warehouse)
        feed = traffic.kafka.collection(tdk, "feed")
        sends = [(copy, f"send_{table}") for table in ("accounts", "transfers", "totals")]
        for collection, name in [(bank, "mirror"), (bank, "total"), *sends, (feed, "tick")]:
            collection.run("fn register --path", f"{PIPELINE}::{name}")
        source.execute("UPDATE accounts SET balance = 0", SCHEMA.split(";")[-1])
        bank.wait("mirror")
        feed.wait("tick")

        auditor = Auditor(tdk, warehouse)
        with (
            repeating(traffic.transfer, traffic.tick, every=0.05),
            repeating(auditor.read_tables, auditor.read_warehouse, every=0.2) as findings,
        ):
            while met.total() < FAULTS and not findings:
                (name, fault), (other, second) = stage.pick(dice), stage.pick(dice)
                # One of ours and one of theirs, so that they never meet on one process.
                overlap = (":" in name) != (":" in other) and dice.random() < 0.5
                met.update([name, other] if overlap else [name])
                print(name, f"and {other}" if overlap else "")
                with fault, second if overlap else nullcontext():
                    time.sleep(dice.choice(LENGTHS))
                stage.revive()
                if dice.random() < 0.5:
                    see_progress(stage, auditor, findings)

        stage.revive()
        bank.wait("mirror")
        feed.wait("tick")
        for table, columns in {"accounts": "id, balance", "transfers": "id, payer, amount"}.items():
            query = f"SELECT {columns} FROM {{}}{table} ORDER BY id"
            mirrored = [tuple(row.values()) for row in tdk.json("sql", query.format("bank."))]
            assert mirrored == source.rows(query.format("")) == warehouse.rows(query.format(""))
        assert feed.read("ticks")["n"].to_list() == list(range(1, traffic.ticks + 1))
        assert "panicked" not in tdk.server.log
        print(f"{met.total()} faults, {auditor.reads} reads, {auditor.seen}: {dict(met)}")


def see_progress(stage, auditor, findings):
    before = dict(auditor.seen)

    def all_moved():
        stage.revive()
        return findings or all(auditor.seen[where] > before[where] for where in before)

    until(all_moved, lambda: f"progress past {before}: {auditor.tdk.json('stream list')}")
