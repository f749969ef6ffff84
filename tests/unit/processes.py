"""Drives the runner and the inspector as the worker and `tdk` do: as real processes."""

import base64
import io
import itertools
import json
import os
import subprocess
import sys
from textwrap import dedent

import polars as pl

PRELUDE = """\
import polars as pl
from tabsdatak.api import *
from tabsdatak.conn.postgres import *
from tabsdatak.dataquality import *
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.functions import *
"""


def write_code(folder, code, file="pipeline.py"):
    folder.mkdir(exist_ok=True)
    (folder / file).write_text(PRELUDE + dedent(code))
    return folder / file


def inspect_file(file, *function):
    out = file.parent.parent / "result.json"
    command = [sys.executable, "-P", "-m", "tabsdatak._inspect", file, *function, "--out", out]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout == ""
    return json.loads(out.read_text())


def encoded(schema):
    stream = io.BytesIO()
    pl.DataFrame(schema=schema).write_ipc_stream(stream)
    return base64.b64encode(stream.getvalue()).decode()


def one(file_set):
    return {"many": False, "frames": [file_set]}


def many(*file_sets):
    return {"many": True, "frames": list(file_sets)}


def read(output):
    return pl.read_parquet(output["file"])


class Runner:
    def __init__(self, folder, code, **env):
        self.folder = folder
        self.bundle = write_code(folder / "bundle", code).parent
        self._numbers = itertools.count()
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "tabsdatak._runner"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                process_group=0,
                env=os.environ | env,
            )
        assert self.receive() == {"ready": True}

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def file_set(self, *parts, schema=None, deleted=()):
        """A file per part. A part whose schema is not the set's has drifted."""
        frames = [pl.DataFrame(part) for part in parts]
        schema = pl.Schema(schema or frames[0].schema)
        files = []
        for frame in frames:
            path = self.folder / f"in[{next(self._numbers)}]=*.parquet"
            frame.write_parquet(path)
            drifted = list(frame.schema.items()) != list(schema.items())
            files.append({"path": str(path), "rows": frame.height, "drifted": drifted})
        positions = None
        if deleted:
            positions = str(self.folder / f"deleted[{next(self._numbers)}].arrow")
            pl.Series("position", deleted, pl.UInt64).to_frame().write_ipc(positions)
        return {"schema": encoded(schema), "files": files, "deleted": positions, "preface": None}

    def send(self, function, *inputs, **fields):
        request = {
            "bundle": str(self.bundle),
            "file": "pipeline.py",
            "function": function,
            "inputs": inputs,
            "attributes": "",
        }
        self._send(request | fields)

    def query(self, sql, tables):
        self._send({"sql": sql, "tables": tables, "memory_bytes": 1 << 30})
        return self.receive()

    def _send(self, request):
        self.output_dir = self.folder / f"out{next(self._numbers)}"
        self.output_dir.mkdir()
        line = json.dumps({"output_dir": str(self.output_dir)} | request)
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.log
        return json.loads(line)

    def run(self, function, *inputs, **fields):
        self.send(function, *inputs, **fields)
        return self.receive()

    def outputs(self, function, *inputs, **fields):
        reply = self.run(function, *inputs, **fields)
        assert "error" not in reply, reply
        return reply["outputs"]

    def error(self, function, *inputs):
        return self.run(function, *inputs)["error"]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.__exit__(*exception)
