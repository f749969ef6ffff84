"""The runner as a process: its pipes, its state, its memory and its end."""

import os
import re
import threading
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

from unit.processes import Runner, encoded, one, write_code

PIPELINE = """
import itertools, os, subprocess, sys
from pathlib import Path

print("imported")

@transformer([], ["x"])
def noisy():
    print("from Python")
    os.write(1, b"from C\\n")
    subprocess.run(["sh", "-c", "cat; echo from a child"], close_fds=False)
    assert sys.stdin.read() == ""

@transformer([], ["x"])
def lean():
    assert not {"pandas", "pyarrow", "numpy", "tabsdatak._inspect"} & set(sys.modules)

@transformer([], ["x"])
def beside():
    import sibling
    assert sibling.pipeline.beside is beside
    assert Path("sibling.py").exists()

@transformer([], ["x"])
def hangs():
    script = "exec 3>../alive; echo started >&3; exec sleep 600"
    subprocess.Popen(["sh", "-c", script])
    sum(itertools.count())  # never lets go of the interpreter's lock

@transformer([], ["x"])
def dies():
    os._exit(7)

@transformer(["a"], ["x"])
def keep_most(a):
    return a.filter(col("id") % 10 != 0)

@transformer(["a"], ["x"], on_tables=DataQuality("x", IsPositive("id"), Filter(AnyFailed(), "bad")))
def judge(a):
    return a
"""


@pytest.fixture
def own_runner(tmp_path):
    # Polars' buffers grow with its threads, so a small machine would hide a problem.
    with Runner(tmp_path, PIPELINE, POLARS_MAX_THREADS="8") as started:
        yield started


def test_what_is_printed_goes_to_the_log_and_the_file_is_imported_once(own_runner):
    assert own_runner.outputs("noisy") == own_runner.outputs("noisy") == [None]
    assert own_runner.log == "imported\n" + "from Python\nfrom C\nfrom a child\n" * 2


def test_optional_libraries_stay_unloaded(runner):
    assert runner.outputs("lean") == [None]


def test_a_run_happens_in_its_bundle(runner):
    write_code(runner.bundle, "import pipeline", "sibling.py")
    assert runner.outputs("beside") == [None]


def test_a_busy_runner_and_its_children_end_with_the_worker(own_runner):
    os.mkfifo(own_runner.folder / "alive")
    own_runner.send("hangs")
    with (own_runner.folder / "alive").open() as child:
        assert child.readline() == "started\n"
        own_runner.process.stdin.close()
        assert child.read() == ""
    assert own_runner.process.wait() == -9


def test_the_worker_sees_a_runner_die(own_runner):
    own_runner.send("dies")
    assert own_runner.process.stdout.read() == b""
    assert own_runner.process.wait() == 7


class PeakMemory:
    """Samples a process's anonymous memory, which is what a run's limit counts."""

    def __init__(self, pid):
        self.bytes = 0
        self._status = Path(f"/proc/{pid}/status")
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def _sample(self):
        while not self._done.wait(0.01):
            kibibytes = re.search(r"RssAnon:\s+(\d+)", self._status.read_text())[1]
            self.bytes = max(self.bytes, int(kibibytes) << 10)

    def __enter__(self):
        self._sampler.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        self._sampler.join()


# On a busy machine the judge's eight threads hold up to 530 MiB.
@pytest.mark.parametrize(("function", "kept", "mib"), [("keep_most", 0.9, 512), ("judge", 1, 700)])
def test_a_table_three_times_the_memory_limit_streams_through(own_runner, function, kept, mib):
    limit = mib << 20
    number = pl.int_range(1, 500_001)
    part = pl.select(id=number, text=number.cast(pl.String).str.pad_start(120, "x"))
    [file] = own_runner.file_set(part)["files"]
    copies = 3 * limit // part.estimated_size() + 1
    table = {"schema": encoded(part.schema), "files": [file] * copies}
    with PeakMemory(own_runner.process.pid) as peak:
        output = own_runner.outputs(function, one(table), memory_bytes=limit)[0]
    assert pq.read_metadata(output["file"]).num_rows == part.height * copies * kept
    assert 0 < peak.bytes < limit
