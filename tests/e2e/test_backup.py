"""Backups, a lost log, and `tdkserver restore`. The commands are those of docs/backup.md."""

import shutil

import pytest

from e2e.common import COUNT, OFTEN_CHECKPOINTED, insert, numbers
from e2e.table_helpers import EAGER
from harness import Cluster, Tdk, until
from harness.manual import blocks, shell


def follow(heading, node, cwd):
    """Run the first block of commands under a heading of the page."""
    shell(blocks("docs/backup.md", heading)[0][1], node, cwd)


def lose_the_log(server):
    if isinstance(server, Cluster):
        server.etcd.erase(server.prefix)
    else:
        (server.home / "server" / "log.redb").unlink()


def refusal_to_start(server):
    before = server.store.stamps()
    refusal = server.coordinator.run(server.coordinator.command, status=1).stderr
    assert server.store.stamps() == before
    assert "tdkserver restore" in refusal
    return refusal


@pytest.mark.embedded
def test_a_copy_of_the_home_is_a_backup(server, lab, tmp_path):
    lab.trigger("count")
    server.stop()
    try:
        follow("One machine", server, tmp_path)
        lab.trigger("count")
        follow("Putting a copy back", server, tmp_path)
        assert numbers(lab, "numbers") == [1]
    finally:
        server.run("stop")


@pytest.mark.both_modes
def test_a_lost_log_is_restored_paused_and_repeats_no_number(server, tdk, shop, db, tmp_path):
    shop.publish(["t"], start_from="tail")
    shop.register("""
        @subscriber(PostgresDest(["copy"]), ["t@NEW"])
        def send(changes):
            return concat(changes).select("id")
    """)
    shop.wait()
    insert(db, 1)
    shop.wait()
    [before] = tdk.plans()
    server.stop()
    lose_the_log(server)
    insert(db, 2)

    assert "the log is new" in refusal_to_start(server)
    assert "--yes" in server.coordinator.run("restore", status=1).stderr
    follow("When the log is lost", server.coordinator, tmp_path)
    server.start()

    assert tdk.json("status")["paused"]
    assert shop.stream()["worker"] is None
    assert "restored" in shop.stream()["warnings"][0]
    tdk.run("resume")
    shop.wait()
    assert shop.changes("t")["id"].to_list() == [1, 2]
    assert db.rows("SELECT id FROM copy ORDER BY id") == [(1,), (2,)]
    assert int(tdk.plans()[-1]["id"]) > int(before["id"]) + 10**9
    server.restart()
    assert not tdk.json("status")["paused"]


@pytest.mark.both_modes
def test_an_older_checkpoint_keeps_its_files_and_can_be_restored(new_server):
    server = new_server(**EAGER | {"TDK_KEEP_CHECKPOINTS_SECS": 3600})
    tdk = Tdk(server)
    lab = tdk.collection("lab")
    lab.register(COUNT)
    lab.trigger("count")
    server.stop()
    [name, *_] = server.coordinator.run("restore", "--list").stdout.split()
    server.start()
    lab.run("fn delete --name count")
    lab.run("table delete --name numbers")
    until(lambda: server.store.objects("trash"), "the file to be found unused")

    assert "CONFLICT" in server.coordinator.run("restore", "--yes", status=1).stderr
    server.stop()
    server.coordinator.run("restore", "--checkpoint", name, "--yes")
    server.start(TDK_KEEP_CHECKPOINTS_SECS=0)
    tdk.run("resume")

    until(lambda: len(server.store.objects("checkpoints")) == 1, "old checkpoints to go")
    until(lambda: not server.store.objects("trash"), "the old list to go")
    lab.trigger("count")
    assert numbers(lab, "numbers") == [1, 2]


def test_a_checkpoint_that_lacks_a_file_is_not_restored(server, lab):
    lab.trigger("count")
    server.stop()
    [file] = server.stored_files()
    file.unlink()

    assert "lacks 1 of the files" in server.coordinator.run("restore", "--yes", status=1).stderr
    assert "no checkpoint" in server.coordinator.run("restore", "--checkpoint=1", status=1).stderr


@pytest.mark.both_modes
@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_a_log_that_is_older_than_the_store_does_not_start(server, lab, tmp_path):
    lab.trigger("count")
    server.stop()
    is_cluster, log = isinstance(server, Cluster), server.home / "server" / "log.redb"
    old = server.etcd.dump(server.prefix) if is_cluster else shutil.copy(log, tmp_path)
    server.start()
    lab.trigger("count")
    server.stop()

    lose_the_log(server)
    if is_cluster:
        for key, value in old.items():
            server.etcd.put(key, value)
    else:
        shutil.copy(old, log)

    assert "older than the store's newest checkpoint" in refusal_to_start(server)
    server.coordinator.run("restore", "--yes")
    server.start()
    assert numbers(lab, "numbers") == [1, 2]
