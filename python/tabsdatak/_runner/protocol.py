"""The JSON that a worker and its runner exchange."""

from typing import Literal, NotRequired, TypeAlias, TypedDict


class File(TypedDict):
    path: str
    # Deleted ones included.
    rows: int
    # Its columns are not the set's: some are missing, hidden, in another order or narrower.
    drifted: bool


class FileSet(TypedDict):
    # An Arrow IPC stream without batches, in base64.
    schema: str
    # In row order.
    files: list[File]
    # An Arrow IPC file whose column `position` holds ascending row numbers, across all the files.
    deleted: NotRequired[str | None]
    # Shows the rows as changes: each an insert, and in the second form after a truncation.
    preface: NotRequired[Literal["inserts", "truncate_then_inserts"] | None]
    # With a preface: the schema of what the table's writer returned, encoded as `schema` is.
    change_schema: NotRequired[str | None]


class SourceFile(TypedDict):
    name: str
    path: str


class Input(TypedDict):
    # Whether the selector gives a list. If not, there is exactly one entry.
    many: bool
    frames: list[FileSet | None]
    # From a publisher's source, in place of frames.
    files: NotRequired[list[SourceFile]]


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
    # With one, a line `{"phase": NAME}` is sent as each phase begins.
    traceparent: NotRequired[str | None]


class Query(TypedDict):
    # Names each table by one quoted identifier, its key in `tables`.
    sql: str
    tables: dict[str, FileSet]
    output_dir: str
    memory_bytes: NotRequired[int | None]


class Written(TypedDict):
    file: str


class Adopted(TypedDict):
    # The input, and the frame within it, that came back untouched.
    adopt: tuple[int, int]


class Encoded(TypedDict):
    # A file in a destination's format.
    encoded: str


Output: TypeAlias = Written | Adopted | Encoded | None


class Success(TypedDict):
    # One per output table, then one per table that an action writes; or one per destination slot.
    outputs: list[Output]
    attributes: str | None
