"""Each way to install gives programs that run the main job."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.client import connection_file
from harness.server import SETTINGS

pytestmark = [pytest.mark.full, pytest.mark.embedded, pytest.mark.timeout(3600)]

ROOT = Path(__file__).parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
DEV_PROFILE = "--config-settings=maturin.build-args=--profile dev"

PROGRAM = """\
from tabsdatak.api import Merge, stream_publisher, transformer
from tabsdatak.conn.postgres import PostgresCdcStreamSrc
from tabsdatak.tableframe.functions import col, concat

@stream_publisher(
    PostgresCdcStreamSrc(["orders"], replication_slot="installed", start_from="full"),
    [Merge("orders", keys=["id"])],
    batch_max_secs=60,
)
def mirror(changes):
    return concat(changes)

@transformer(["orders"], ["revenue"])
def revenue(orders):
    return orders.group_by("country").agg(col("amount").sum())
"""


def run(*command, cwd, env=None):
    ran = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, f"{command}:\n{ran.stdout}{ran.stderr}"
    return ran.stdout


class Environment:
    """A new virtual environment, whose programs see nothing of the checkout's."""

    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "venv" / "bin"
        run(sys.executable, "-m", "venv", self.bin.parent, cwd=folder)

    def pip(self, *arguments):
        """Builds go to the checkout's target folder, so that no dependency is compiled again."""
        hidden = ("PYTHONPATH", "VENV", "VIRTUAL_ENV")
        env = {name: value for name, value in os.environ.items() if name not in hidden}
        env |= {"PATH": f"{self.bin}:{env['PATH']}", "CARGO_TARGET_DIR": str(TARGET)}
        with one_build_at_a_time():
            run(self.bin / "pip", *arguments, cwd=self.folder, env=env)

    def __call__(self, command, *arguments):
        program, *words = command.split()
        env = SETTINGS | {"PATH": os.defpath, "HOME": str(self.folder)}
        return run(self.bin / program, *words, *arguments, cwd=self.folder, env=env)


@contextmanager
def one_build_at_a_time():
    """Cargo's own lock ends before maturin has packed what was built."""
    TARGET.mkdir(exist_ok=True)
    with (TARGET / "install-tests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture
def installed(tmp_path):
    return Environment(tmp_path)


@pytest.fixture
def repository(tmp_path):
    """The working tree, committed to a new repository.

    A clone of the checkout would lack what is not committed, and leave programs of those older
    sources in the target folder, where Cargo would take them for fresh.
    """
    folder = tmp_path / "repository"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "--all"], [*author, "commit", "--message", "The tree"]):
        run("git", *command, cwd=folder)
    return folder


def runs_the_main_job(installed, db):
    for program in ("tdk", "tdkserver"):
        with (installed.bin / program).open("rb") as file:
            assert file.read(2) != b"#!", f"{program} is behind a launcher"
    db.execute(
        "CREATE TABLE orders (id int PRIMARY KEY, country text, amount int)",
        "INSERT INTO orders VALUES (1, 'ES', 2), (2, 'ES', 3), (3, 'FR', 7)",
    )
    (installed.folder / "shop").mkdir()
    (installed.folder / "shop" / "shop.py").write_text(PROGRAM)
    (installed.folder / "shop.yaml").write_text(connection_file(db.uri, db.user, db.password))

    def revenue():
        installed("tdk stream wait --coll shop --name mirror")
        rows = json.loads(installed("tdk sql -o json", "SELECT * FROM shop.revenue"))
        return {row["country"]: row["amount"] for row in rows}

    installed("tdkserver start")
    try:
        installed("tdk collection create --name shop --conn-file shop.yaml")
        installed("tdk fn register --coll shop --path shop/shop.py")
        assert revenue() == {"ES": 5, "FR": 7}
        db.execute("UPDATE orders SET amount = 10 WHERE id = 1", "DELETE FROM orders WHERE id = 3")
        assert revenue() == {"ES": 13}
        read = "from tabsdatak.client import read_table; print(len(read_table('shop/orders')))"
        assert installed("python -c", read) == "2\n"
    finally:
        installed("tdkserver stop")


def test_a_wheel_with_the_locked_dependencies(installed, db, tmp_path):
    installed.pip("wheel", "--no-deps", "--wheel-dir", "wheels", DEV_PROFILE, ROOT)
    installed.pip("install", "--require-hashes", "--requirement", ROOT / "requirements.lock")
    installed.pip("install", "--no-deps", *tmp_path.glob("wheels/*.whl"))
    installed.pip("check")
    runs_the_main_job(installed, db)


def test_pip_install_from_git(installed, repository, db):
    installed.pip("install", DEV_PROFILE, f"git+{repository.as_uri()}")
    shutil.rmtree(repository)
    runs_the_main_job(installed, db)


def test_the_source_archive_holds_what_a_build_needs(repository, tmp_path):
    run(Path(sys.executable).with_name("maturin"), "sdist", "--out", tmp_path, cwd=repository)
    [archive] = tmp_path.glob("*.tar.gz")
    with tarfile.open(archive) as opened:
        top = archive.name.removesuffix(".tar.gz")
        # It names `scripts/protoc`, which could not run: maturin archives nothing as executable.
        assert f"{top}/.cargo/config.toml" not in opened.getnames()
        needed = ["NOTICE", "python/tabsdatak/py.typed"]
        assert {f"{top}/{name}" for name in needed} <= set(opened.getnames())
    run("tar", "--extract", "--file", archive, cwd=tmp_path)
    # It leaves out `fuzz`, so Cargo prunes the lock file, and a build of it cannot be `--locked`.
    run("cargo", "tree", "--offline", "--package", "tabletide", cwd=tmp_path / top)
    assert locked_crates(tmp_path / top) <= locked_crates(ROOT)


def locked_crates(folder):
    lock = tomllib.loads((folder / "Cargo.lock").read_text())
    return {(crate["name"], crate["version"]) for crate in lock["package"]}
