"""What is damaged in the log or the store is named, and never read as data."""

import pytest

from e2e.common import COUNT, OFTEN_CHECKPOINTED, numbers, runs
from harness import Tdk

DAMAGES = {
    "altered": lambda whole: whole[:9] + bytes([whole[9] ^ 1]) + whole[10:],
    "truncated": lambda whole: whole[: len(whole) // 2],
}
GROW = """
    @transformer([], [Merge("merged", keys=["n"])])
    def grow(ctx):
        ctx.set_attr("runs", (ctx.get_attr("runs") or 0) + 1)
        return one(ctx.get_attr("runs"))
"""


def each_damage(server, files):
    """Damage `files` in each way in turn while the server is down, and then mend them."""
    assert files
    wholes = {file: file.read_bytes() for file in files}
    for damage in [*DAMAGES.values(), None]:
        server.kill()
        for file, whole in wholes.items():
            file.unlink()
            file.write_bytes(damage(whole) if damage else whole)
        if damage:
            yield
    server.start()


def assert_names(error, files):
    assert "CORRUPT" in error
    assert any(file.name in error for file in files), error


def refusal_to_start(server):
    return server.coordinator.run(server.coordinator.command, status=1).stderr


@pytest.mark.both_modes
def test_a_data_file(server, lab):
    lab.trigger("count")
    files = server.stored_files()
    for _ in each_damage(server, files):
        server.start()
        assert_names(lab.error("table data --name numbers"), files)
        assert_names(lab.tdk.error("sql", "SELECT * FROM lab.numbers"), files)
        assert_names(runs(lab.trigger("count", status=8))["count"]["error"], files)
    assert numbers(lab, "numbers") == [1]


def test_a_manifest(server, lab):
    lab.register(GROW)
    for _ in range(3):
        lab.trigger("grow")
    files = server.store.objects("data") - server.stored_files()
    for _ in each_damage(server, files):
        server.start()
        assert_names(lab.error("table data --name merged"), files)
        assert_names(lab.trigger("grow", status=8)["error"], files)
    assert lab.read("merged")["n"].to_list() == [1, 2, 3]


def test_a_checkpoint(server, lab):
    lab.trigger("count")
    server.stop()
    files = server.store.objects("checkpoints")
    for _ in each_damage(server, files):
        assert_names(refusal_to_start(server), files)
    assert numbers(lab, "numbers") == [1]


@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_a_history_segment(server, lab):
    while not server.store.objects("history"):
        lab.trigger("count")
    server.stop()
    files = server.store.objects("history")
    for _ in each_damage(server, files):
        server.start()
        assert_names(lab.tdk.error("plan get --plan 1"), files)
    assert lab.tdk.plan(1)["status"] == "committed"


@pytest.mark.embedded
def test_a_record_in_etcd(new_cluster):
    cluster = new_cluster(TDK_FAILOVER_SECS=2)
    lab = Tdk(cluster).collection("lab")
    lab.register(COUNT)
    cluster.kill()
    [(key, whole), *_] = (
        each for each in cluster.etcd.dump(cluster.prefix).items() if b"numbers" in each[1]
    )
    for damage in DAMAGES.values():
        cluster.etcd.put(key, damage(whole))
        assert f"{key} in etcd is damaged" in refusal_to_start(cluster)
    cluster.etcd.erase(key)
    assert "CORRUPT" in refusal_to_start(cluster)


@pytest.mark.embedded
@pytest.mark.parametrize("end", ["kill", "stop"])
def test_the_log_file(server, lab, end):
    lab.trigger("count")
    lab.tdk.collection("newest")
    getattr(server, end)()
    log = server.home / "server" / "log.redb"
    whole = log.read_bytes()
    marker = b"newest" if end == "kill" else b"checkpoints/"
    for damaged in [whole.replace(marker, marker.upper()), whole[: len(whole) // 2], whole[:100]]:
        assert damaged != whole
        log.write_bytes(damaged)
        error = refusal_to_start(server)
        assert "log" in error
        assert "tdkserver restore" in error, error
        assert "panicked" not in error
