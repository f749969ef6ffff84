"""Messages from Kafka."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

import polars as pl

from tabsdatak._checks import check_choice, check_list, check_plain_mapping, check_type
from tabsdatak._errors import invalid, shown
from tabsdatak._files.dtypes import dtype_of
from tabsdatak.api import StreamSrc

if TYPE_CHECKING:
    from polars._typing import PolarsDataType, PythonDataType

__all__ = ["KafkaStreamSrc", "Protobuf"]

_FORMATS = ("json", "avro", "bytes")
_PLAIN_TYPES = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Binary, pl.Date, pl.Time, pl.Null),
)


@dataclass
class Protobuf:
    """The format of messages of one Protobuf type. The name may leave out the package."""

    message_name: str

    def __post_init__(self) -> None:
        if not (isinstance(self.message_name, str) and self.message_name):
            raise invalid(f"message_name must name a message type, not {shown(self.message_name)}")


@dataclass
class KafkaStreamSrc(StreamSrc):
    """The committed messages of one or more topics, each once.

    It has one slot, which gets a frame for each run of messages of the same schema.

    Attributes:
        data_format: `"bytes"` gives each message as it is, in the column `value`.
        schema: The text of a JSON Schema, an Avro schema or a `.proto`, or for JSON a dict of
            Polars or Python types. Without one the registry's is used, and plain JSON's types are
            inferred.
        topic: Required. A name, a regular expression that starts with `^`, or a list of those.
        dlq_topic: Where bad messages go. Without it, one stops the stream.
        src_cfg: Buffer settings.
        start_from: `"head"` starts from the oldest message, and `"tail"` from now.
    """

    data_format: Literal["json", "avro", "bytes"] | Protobuf = "json"
    schema: "str | Mapping[str, PolarsDataType | PythonDataType] | None" = ""
    topic: str | Sequence[str] = ""
    dlq_topic: str | None = None
    src_cfg: Mapping[str, object] | None = None
    _: KW_ONLY
    start_from: Literal["head", "tail"] = "head"

    def __post_init__(self) -> None:
        if not isinstance(self.data_format, Protobuf):
            check_choice("data_format, unless it is a Protobuf,", self.data_format, _FORMATS)
        if not self.topic:
            raise invalid("topic is required", 'Write topic="NAME", a "^pattern" or a list.')
        check_list("topic", self._topics(), str, "names or patterns")
        if self.dlq_topic is not None:
            check_type("dlq_topic", self.dlq_topic, str, "a topic's name")
        if self.dlq_topic in self._topics():
            raise invalid(f"dlq_topic {self.dlq_topic!r} is also a source topic", "Name another.")
        check_plain_mapping("src_cfg", self.src_cfg)
        check_choice("start_from", self.start_from, ("head", "tail"))
        self._schema()

    def _topics(self) -> Sequence[str]:
        return [self.topic] if isinstance(self.topic, str) else self.topic

    def _schema(self) -> dict[str, object] | None:
        schema = "" if self.schema is None else self.schema
        if not isinstance(schema, str):
            check_type("schema", schema, Mapping, "text or a dict of Polars types")
        if not (schema.strip() if isinstance(schema, str) else schema):
            return None
        if self.data_format == "bytes":
            raise invalid('data_format "bytes" takes no schema')
        if isinstance(schema, str):
            return {"text": schema}
        if self.data_format != "json":
            raise invalid("only JSON takes a dict as its schema", "Give the schema as text.")
        return {"columns": [_column(name, dtype) for name, dtype in schema.items()]}

    def _slot_count(self) -> int:
        return 1

    def _settings(self) -> dict[str, object]:
        form = self.data_format
        return {
            "data_format": {"protobuf": form.message_name} if isinstance(form, Protobuf) else form,
            "schema": self._schema(),
            "topic": list(self._topics()),
            "dlq_topic": self.dlq_topic or None,
            "src_cfg": dict(self.src_cfg or {}),
            "start_from": self.start_from,
        }


def _column(name: str, dtype: object) -> dict[str, object]:
    check_type("a key of schema", name, str, "text")
    return {"name": name} | _shape(name, dtype)


def _shape(name: str, given: object) -> dict[str, object]:
    # A bare decimal would get the scale 0, and make a bad message of every fraction.
    is_settled = isinstance(given, pl.DataType) or given is pl.Decimal or given is Decimal
    dtype = given if is_settled else dtype_of(given)
    match dtype:
        case pl.Decimal(precision=precision, scale=scale):
            return {"kind": {"Decimal": [precision, scale]}}
        case pl.Datetime(time_unit=unit, time_zone=zone):
            return {"kind": {"Datetime": unit}, "zone": zone}
        case pl.Duration(time_unit=unit):
            return {"kind": {"Duration": unit}}
        case pl.List(inner=item):
            return {"kind": "List", "children": [{"name": "item"} | _shape(name, item)]}
        case pl.Struct(fields=[_, *_] as fields):
            return {"kind": "Struct", "children": [_column(it.name, it.dtype) for it in fields]}
    for plain in _PLAIN_TYPES:
        if isinstance(dtype, plain):
            return {"kind": plain.__name__}
    raise invalid(
        f"schema cannot give the field {name!r} the type {shown(given)}",
        "Use a Polars type with all its arguments, such as pl.Int64, pl.String or "
        "pl.Decimal(12, 2), and cast to any other in the function.",
    )
