"""A local folder and a bucket behind one face, so that a test can run on both."""

import textwrap

import pytest

PRELUDE = """
from tabsdatak.conn.{system} import {source} as Src, {destination} as Dest
from tabsdatak.conn.{system} import DestFileFormat, SrcFileFormat
"""


class Place:
    """A connection's `base_path`. Its functions call its classes `Src` and `Dest`."""

    def connect(self, tdk, name="files", **changes):
        return tdk.connected(name, f"{self.system}:{self.source}Conn", self.spec() | changes)

    def code(self, source):
        names = {"system": self.system, "source": self.source, "destination": self.destination}
        return PRELUDE.format(**names) + textwrap.dedent(source)

    def text(self, path):
        return self.get(path).decode()


class Folder(Place):
    system, source, destination = "localfile", "LocalFileSrc", "LocalFileDest"

    def __init__(self, path):
        self.path = path
        path.mkdir()

    def spec(self):
        return {"base_path": str(self.path)}

    def put(self, path, contents):
        (self.path / path).parent.mkdir(parents=True, exist_ok=True)
        (self.path / path).write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def get(self, path):
        return (self.path / path).read_bytes()

    def delete(self, path):
        (self.path / path).unlink()

    def paths(self):
        """All files, hidden ones too, and any empty folder."""
        ends = (each for each in self.path.rglob("*") if each.is_file() or not any(each.iterdir()))
        return sorted(str(each.relative_to(self.path)) for each in ends)

    def drafts(self, _path):
        return list(self.path.rglob(".*"))


class Prefix(Place):
    system, source, destination = "s3", "S3Src", "S3Dest"
    base = "some base/"

    def __init__(self, bucket):
        self.bucket = bucket

    def spec(self):
        return self.bucket.spec(base_path=f"/{self.base}")

    def put(self, path, contents):
        self.bucket.put(self.base + path, contents)

    def get(self, path):
        return self.bucket.get(self.base + path)

    def delete(self, path):
        self.bucket.delete(self.base + path)

    def paths(self):
        return sorted(key.removeprefix(self.base) for key in self.bucket.objects())

    def drafts(self, path):
        return self.bucket.unfinished_uploads(self.base + path)


def place_fixture():
    """A fixture that runs a test once on each kind of place."""

    @pytest.fixture(params=["local", "s3"])
    def place(request, tmp_path):
        if request.param == "local":
            return Folder(tmp_path / "base")
        return Prefix(request.getfixturevalue("bucket"))

    return place


def failure(collection, function):
    """All that is printed about a plan that must fail."""
    ran = collection.run("fn trigger --timeout 90 --name", function, status=8)
    return ran.stdout + ran.stderr
