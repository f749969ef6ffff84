import importlib
import inspect
import pickle
import pkgutil
import typing
from collections.abc import Sequence

import pytest

import tabsdatak
from tabsdatak.api import (
    ApiException,
    CronTrigger,
    TableFrameSpec,
    TableFramesSpec,
    TablesTrigger,
    TrxCtx,
    stream_publisher,
    transformer,
)
from tabsdatak.api._annotations import Shape, shape_of
from tabsdatak.conn.common.types import UserPassword
from tabsdatak.conn.postgres import LsnPosition, PostgresCdcStreamSrc
from tabsdatak.tableframe import TableFrame


def source(**changes):
    settings = {"tables": ["a", "b"], "replication_slot": "s", "start_from": "full"}
    return PostgresCdcStreamSrc(**settings | changes)


def publisher():
    return stream_publisher(source(), ["out"], batch_max_secs=60)


def returning(annotation):
    def function(a): ...

    function.__annotations__["return"] = annotation
    return transformer(["a"], ["x", "y"])(function)


async def coroutine(a): ...


def generator(a):
    yield a


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: transformer("a", ["x"]), r"Write input_tables=\['a'\]"),
        (lambda: transformer(["a"], "x"), "output_tables must be a list"),
        (lambda: transformer(["a"], [1]), "output_tables must be a list"),
        (lambda: transformer(["a"], []), "output_tables is empty"),
        (lambda: transformer(["a"], ["c/x"]), "names a collection"),
        (lambda: transformer(["a"], ["x", "x"]), "more than once"),
        (lambda: transformer(["a"], ["x\n"]), "not a valid table name"),
        (lambda: transformer(["a"], ["é"]), "not a valid table name"),
        (lambda: transformer(["a"], ["x" * 65]), "not a valid table name"),
        (lambda: transformer(["1c/a@NEW"], ["x"]), "not a valid collection name"),
        (lambda: transformer(["c/d/a"], ["x"]), "not a valid table name"),
        (lambda: transformer(["a"] * 1001, ["x"]), "the limit is 1,000"),
        (lambda: transformer([], [f"x{n}" for n in range(1001)]), "the limit is 1,000"),
        (lambda: transformer(["a"], ["x"], trigger_by=["a"]), "must be a trigger"),
        (lambda: transformer(["a"], ["x"], on_tables=["x"]), "on_tables must be a list"),
        (lambda: transformer(["a"], ["x"])(lambda: 0), "0 parameters, but has 1 input table"),
        (lambda: transformer(["a"], ["x"])(lambda a, b: 0), "2 parameters, but has 1 input"),
        (lambda: transformer(["a"], ["x"])(lambda ctx: 0), "0 parameters besides its context"),
        (lambda: transformer(["a"], ["x"])(lambda a, *, b: 0), "2 parameters"),
        (lambda: transformer(["a"], ["x"])(lambda ctx, a: 0), "must be the last"),
        (lambda: transformer(["a"], ["x"])(coroutine), "not a plain function"),
        (lambda: transformer(["a"], ["x"])(generator), "not a plain function"),
        (lambda: publisher()(lambda a: 0), "1 parameter, but has 2 source slots"),
        (lambda: publisher()(lambda a, b, ctx: 0), "takes only its slots"),
        (lambda: stream_publisher("db", ["x"], batch_max_rows=1), "must be a stream source"),
        (lambda: returning(tuple[TableFrameSpec]), "return 1 value, but has 2 output tables"),
        (lambda: returning("tuple[Unknown, td.Unknown, None]"), "return 3 values"),
        (lambda: returning("typing.Tuple[Unknown]"), "return 1 value"),
        (lambda: TablesTrigger(["a@HEAD"]), "not a valid table name"),
        (lambda: CronTrigger(5), "mask must be text"),
        (lambda: source(tables=[]), "tables is empty"),
        (lambda: source(tables=["t"] * 1001), "the limit is 1,000"),
        (lambda: source(start_from="now"), "Use one of 'full', 'tail', 'head'"),
        (lambda: source(replication_slot_behavior="drop"), "Use one of 'create', 'reuse'"),
        (lambda: source(src_cfg={"k": object()}), r"src_cfg\['k'\]"),
        (lambda: LsnPosition("16B3748"), "not a log sequence number"),
        (lambda: LsnPosition(-1), "not a log sequence number"),
        (lambda: LsnPosition(2**64), "not a log sequence number"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(mistake, message):
    with pytest.raises(ApiException, match=message) as raised:
        mistake()
    assert raised.value.code == "INVALID_FUNCTION"
    assert str(pickle.loads(pickle.dumps(raised.value))).startswith("INVALID_FUNCTION: ")


@pytest.mark.parametrize(
    "annotation",
    [tuple[int, int], tuple[int, ...], tuple, "tuple[A, b.B] | None", "Unknown", "not Python!"],
)
def test_a_return_annotation_that_does_not_contradict_passes(annotation):
    assert inspect.signature(returning(annotation)).return_annotation == annotation


@pytest.mark.parametrize(
    ("annotation", "shape"),
    [
        (TableFrameSpec, Shape.FRAME),
        (typing.Annotated[TableFrame, "note"], Shape.FRAME),
        ("td.TableFrameSpec", Shape.FRAME),
        ("Optional['TableFrame']", Shape.FRAME),
        ("pl.LazyFrame", Shape.FRAME),
        (TableFramesSpec, Shape.LIST),
        (Sequence[TableFrameSpec], Shape.LIST),
        (list, Shape.LIST),
        ("TableFramesSpec", Shape.LIST),
        ("list[Unknown] | None", Shape.LIST),
        ("Alias", Shape.LIST),
        ("TransactionCtx", Shape.CONTEXT),
        (TrxCtx | None, Shape.CONTEXT),
        (typing.Any, Shape.UNSTATED),
        (object, Shape.UNSTATED),
        (inspect.Parameter.empty, Shape.UNSTATED),
        ("Unknown", Shape.UNSTATED),
        ("Loop", Shape.UNSTATED),
    ],
)
def test_annotations_are_understood_even_when_they_do_not_resolve(annotation, shape):
    assert shape_of(annotation, {"Alias": TableFramesSpec, "Loop": "[Loop][0]"}) is shape


def test_a_decorated_function_is_still_itself():
    def count(a: TableFrameSpec, ctx: TrxCtx):
        """Counts."""
        ctx.set_attr("runs", ctx.get_attr("runs") + 1)
        return a

    decorated, ctx = transformer(["a"], ["x"])(count), TrxCtx({"runs": 1})
    assert decorated("frame", ctx=ctx) == "frame"
    assert (ctx.get_attr("runs"), ctx.get_attr("unset")) == (2, None)
    assert (decorated.__name__, decorated.__doc__) == ("count", "Counts.")
    assert inspect.signature(decorated) == inspect.signature(count)


def test_an_attribute_of_another_type_is_refused_where_it_is_set():
    with pytest.raises(TypeError, match="'seen' cannot hold a value of type list"):
        TrxCtx().set_attr("seen", [1])


def test_a_password_is_not_shown():
    assert "hunter2" not in repr(UserPassword("me", "hunter2"))


def test_only_promised_modules_are_public():
    found = (each.name for each in pkgutil.walk_packages(tabsdatak.__path__, "tabsdatak."))
    public = {name.removeprefix("tabsdatak.") for name in found if "._" not in name}
    assert public == {
        "api",
        "client",
        "conn",
        "conn.common",
        "conn.common.types",
        *(f"conn.{name}" for name in ("postgres", "mysql", "db2", "kafka", "servicelog")),
        *(f"conn.{name}" for name in ("localfile", "s3")),
        "dataquality",
        "tableframe",
        *(f"tableframe.{name}" for name in ("datatypes", "expr", "functions", "selectors")),
    }
    for module in (importlib.import_module(f"tabsdatak.{name}") for name in public):
        assert all(hasattr(module, name) for name in getattr(module, "__all__", ()))


def test_a_type_that_is_not_text_is_told_its_spelling():
    with pytest.raises(ApiException, match='Write "string"'):
        PostgresCdcStreamSrc(["t"], "slot", "full", types={"a": int})
