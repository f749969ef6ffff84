import tarfile

import pytest

from harness import Collection, Server, Tdk
from stored.make_home import HERE, RUNS

HOMES = sorted(HERE.glob("*.tar.xz"))


def rows_of(runs):
    return [(run % 3, run) for run in runs]


def test_there_is_a_stored_home():
    assert HOMES


@pytest.mark.parametrize("archive", HOMES, ids=lambda path: path.name)
def test_it_opens_whole_and_goes_on(archive, tmp_path):
    server = Server(tmp_path)
    with tarfile.open(archive) as stored:
        stored.extractall(server.home)
    with server:
        tdk = Tdk(server)
        lab = Collection(tdk, "lab")
        assert "on purpose" in tdk.plans("--status", "failed")[0]["error"]
        assert [token["name"] for token in tdk.json("token list")] == ["guest"]
        spec = tdk.json("collection get --name lab")["connection"]["spec"]
        assert spec["credentials"] == {"user": "postgres", "password": "***"}
        assert [frame.rows() for frame in lab.history("mirror")] == [[(1, "a")], [(1, "b")]]
        assert lab.stream()["state"] == "disabled"
        assert lab.json("table lineage --name mirror")[0]["source_position"]

        lab.trigger("write")
        for run in range(1, RUNS + 2):
            so_far = range(1, run + 1)
            assert lab.read(f"plain@{run}").rows() == rows_of([run])
            assert lab.read(f"appended@{run}").rows() == rows_of(so_far)
            assert lab.read(f"merged@{run}").rows() == rows_of(so_far[-3:])
            assert lab.read(f"news@{run}").rows() == rows_of([run])
        first = lab.versions("plain")[0]["plan"]
        assert tdk.logs(first) == {"lab/write": "run 1\n"}
