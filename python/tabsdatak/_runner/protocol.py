"""The JSON that a worker and its runner exchange."""

from typing import NotRequired, TypeAlias, TypedDict


class File(TypedDict):
    path: str
    rows: int
    # It lacks some of the set's columns, or has them in another order or of narrower types.
    drifted: bool


class FileSet(TypedDict):
    # An Arrow IPC stream without batches, in base64.
    schema: str
    # In row order.
    files: list[File]


class Input(TypedDict):
    # Whether the selector gives a list. If not, there is exactly one entry.
    many: bool
    frames: list[FileSet | None]


class Request(TypedDict):
    bundle: str
    file: str
    function: str
    output_dir: str
    inputs: list[Input]
    # From an earlier reply, or empty.
    attributes: str
    # The run's limit.
    memory_bytes: NotRequired[int | None]


class Written(TypedDict):
    file: str


class Adopted(TypedDict):
    # The input, and the frame within it, that came back untouched.
    adopt: tuple[int, int]


Output: TypeAlias = Written | Adopted | None


class Success(TypedDict):
    # One per output table, then one per table that an action writes.
    outputs: list[Output]
    attributes: str | None
