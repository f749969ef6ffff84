"""Turns a file's bytes into blocks of UTF-8.

A byte-order mark settles the encoding, then the user's option. Failing both, UTF-16 shows by its
zero bytes, and a line that is not valid UTF-8 is Windows-1252, provided that it then reads like
Western text. Any other encoding must be named: on a few accented letters, statistical detectors
take Windows-1252 for Windows-1250 and turn "São" into "Săo".
"""

import codecs
import os
import re
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from typing import BinaryIO

from tabsdatak._errors import CodedError, shown
from tabsdatak._files.options import LOSSY
from tabsdatak._files.source import Source

# Each block costs some milliseconds of calls into Polars, whatever its size.
BLOCK_BYTES = 16 << 20

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's mark, with which it starts
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_SNIFFED_BYTES = 1024
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
# What other encodings look like when they are read as Windows-1252.
_NOT_WESTERN = re.compile(
    "\ufffd"  # a byte that it does not define
    "|[^\x00-\x7f\xa0\u2013\u2014\u2022\u2026\xab\xbb\xb7]{4}"  # another script
    "|[A-Za-z][\xa1-\xa6\xa8\xac\xaf\xb1\xb3\xb6\xb8\xb9\xbc-\xbf\u2020\u2021\u2030][a-z\xe0-\xff]"
    "|[a-z][\u0160\u017d\u0178\u0152\u0192\u201a\u201e\u02c6\u02dc]"  # Mac Roman and DOS accents
    "|[\xc2\xc3][\xa1-\xaa\xac-\xba\xbc-\xbf]|\xe2\u20ac"  # UTF-8 beside a damaged byte
)


def blocks(source: Source, also_after: bytes = b"\n") -> Generator[bytes, None, None]:
    """The text, cut after line ends, or after `also_after` where a block has none."""
    with source.path.open("rb") as file:
        head = file.read(_SNIFFED_BYTES)
        mark = next(filter(head.startswith, _MARKS), b"")
        encoding = _MARKS.get(mark) or source.options.encoding or _unmarked(source, head)
        file.seek(len(mark))
        chunks = iter(partial(_chunk, file), b"")
        if encoding is not None:
            yield from _cut(_transcoded(source, chunks, encoding), also_after)
            return
        offset = 0
        for block in _cut(chunks, also_after):
            yield block if _is_utf8(block) else _western(source, block, offset)
            offset += len(block)


def count_lines(text: str) -> int:
    """How many line ends there are, of any kind."""
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _unmarked(source: Source, head: bytes) -> str | None:
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) <= max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(_CONTROL.findall(head)) > max(len(head) / 16, 2):
        raise source.bad(
            1,
            "this is not a text file",
            "Set `format` to what it is. If it is compressed, its name must end in .gz or .zst.",
        )
    return None


def _chunk(file: BinaryIO) -> bytes:
    """Ends at a line feed if one is near, which saves copying it to cut it there."""
    start = max(BLOCK_BYTES - _SNIFFED_BYTES, 0)
    end = os.pread(file.fileno(), BLOCK_BYTES - start, file.tell() + start).rfind(b"\n") + 1
    return file.read(start + end if end else BLOCK_BYTES)


def _cut(chunks: Iterable[bytes], also_after: bytes) -> Iterator[bytes]:
    rest: list[bytes] = []
    for chunk in chunks:
        # A carriage return at the very end may be half of a line end.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1 or chunk.rfind(also_after) + 1
        if end:
            yield b"".join([*rest, chunk[:end]])
            rest.clear()
        if end < len(chunk):
            rest.append(chunk[end:])
    if last := b"".join(rest):
        yield last


def _transcoded(source: Source, chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    codec, errors = ("utf-8", "replace") if encoding == LOSSY else (encoding, "strict")
    decoder = codecs.getincrementaldecoder(codec)(errors)
    line = 1
    try:
        for chunk in chunks:
            text = decoder.decode(chunk)
            line += text.count("\n") or text.count("\r")
            yield text.encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += count_lines(error.object[: error.start].decode(codec, "replace"))
        raise _undecodable(source, line, f"the text is not valid {encoding}") from None


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _western(source: Source, block: bytes, offset: int) -> bytes:
    """Line by line, because rows get appended to a file by programs that disagree."""
    lines = block.splitlines(keepends=True)
    for index, line in enumerate(lines):
        if not _is_utf8(line):
            text = line.decode("cp1252", "replace")
            if odd := _NOT_WESTERN.search(text):
                near = line[max(odd.start() - 10, 0) : odd.end() + 10].strip()
                cause = f"{shown(near)} is neither UTF-8 nor likely to be Windows-1252"
                raise _undecodable(source, _line_at(source, offset) + index, cause)
            lines[index] = text.encode()
    source.warn(
        None,
        "text that is not UTF-8 was read as Windows-1252; if accents are wrong, name the "
        f"encoding, as in {source.setting('encoding', 'cp1250')}",
    )
    return b"".join(lines)


def _line_at(source: Source, offset: int) -> int:
    line = 1
    with source.path.open(encoding="latin-1", newline="") as file:
        while offset > 0 and (text := file.readline(offset)):
            offset -= len(text)
            line += text.endswith(("\n", "\r"))
    return line


def _undecodable(source: Source, line: int, cause: str) -> CodedError:
    return source.bad(
        line,
        cause,
        f"Name the file's encoding, as in {source.setting('encoding', 'cp1252')}, or "
        f"'cp1250', 'cp1251', 'shift_jis' and so on. {LOSSY!r} replaces damaged bytes.",
    )
