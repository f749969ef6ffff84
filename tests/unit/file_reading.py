"""Calls the readers on bytes."""

import tempfile
from pathlib import Path

import pytest

from tabsdatak._errors import CodedError
from tabsdatak._files.options import check_read_options, format_of
from tabsdatak._files.read import read_file


def read(contents, name="data.csv", file_format="AUTO", **options):
    by_format = {}
    if options:
        by_format = {format_of(name): check_read_options(format_of(name), options)}
    with tempfile.TemporaryDirectory() as folder:
        path, scratch = Path(folder, "fetched"), Path(folder, "scratch")
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        scratch.mkdir()
        return read_file(path, name, file_format, by_format, scratch, False).frame.collect()


def refusal(contents, name="data.csv", **options):
    with pytest.raises(CodedError) as caught:
        read(contents, name, **options)
    assert caught.value.code == "BAD_FILE"
    assert name in str(caught.value)
    return str(caught.value)
