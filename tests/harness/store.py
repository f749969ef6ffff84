"""The objects of a server's store, whether that is a folder or a bucket.

In a folder they are `Path`s. In a bucket they have as much of a `Path` as tests need.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

from pyarrow import CompressedInputStream, py_buffer

# How a checkpoint or a segment of history starts.
CHECKSUM_BYTES = 8
ZSTD = b"\x28\xb5\x2f\xfd"


def parquet_files(store):
    return {each for each in store.objects() if each.name.endswith(".parquet")}


def contents(*stores):
    """Every stored byte. What is compressed is unpacked too, so that a search sees into it."""
    files = {each for store in stores for each in store.objects()}
    stored = [each.read_bytes() for each in files if each.exists()]
    bodies = [each[CHECKSUM_BYTES:] for each in stored if each.startswith(ZSTD, CHECKSUM_BYTES)]
    unpacked = [CompressedInputStream(py_buffer(body), "zstd").read() for body in bodies]
    return b"".join(stored + unpacked)


class FolderStore:
    def __init__(self, folder):
        self.folder = Path(folder)

    def objects(self, under=""):
        """All that is in the store, or in one of its folders."""
        walk = os.walk(self.folder / under)
        return {Path(folder, name) for folder, _, names in walk for name in names}

    def stamps(self, under=""):
        """For each object, something that changes when it is written again."""
        return {each: each.stat().st_mtime_ns for each in self.objects(under)}


class BucketStore:
    def __init__(self, bucket, prefix):
        self.bucket = bucket
        self.prefix = prefix
        self.url = f"s3://{bucket.name}/{prefix}"

    def objects(self, under=""):
        """All that is in the store, or in one of its folders."""
        return set(self.stamps(under))

    def stamps(self, under=""):
        """For each object, something that changes when it is written again."""
        listing = self.bucket.listing(f"{PurePosixPath(self.prefix, under)}/")
        return {
            StoredObject(key, self.bucket): (entry["ETag"], entry["LastModified"])
            for key, entry in listing.items()
        }


@dataclass(frozen=True, order=True)
class StoredObject:
    key: str
    bucket: object = field(compare=False, repr=False)

    @property
    def name(self):
        return PurePosixPath(self.key).name

    def exists(self):
        return self.key in self.bucket.listing(self.key)

    def stat(self):
        entry = self.bucket.listing(self.key).get(self.key)
        if entry is None:
            raise FileNotFoundError(self.key)
        return SimpleNamespace(st_size=entry["Size"])

    def read_bytes(self):
        try:
            return self.bucket.get(self.key)
        except self.bucket.server.client.exceptions.NoSuchKey:
            raise FileNotFoundError(self.key) from None

    def write_bytes(self, contents):
        self.bucket.put(self.key, contents)

    def unlink(self):
        self.bucket.delete(self.key)
