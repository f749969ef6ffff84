"""Answers requests, one run or query at a time."""

import functools
import io
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from pathlib import Path
from typing import NoReturn

import polars as pl

from tabsdatak._errors import ApiException
from tabsdatak._failure import Failure, describe
from tabsdatak._loader import find, flush_output, load
from tabsdatak._runner import attributes, memory, parcels, query
from tabsdatak._runner.channel import Channel
from tabsdatak._runner.inputs import Inputs
from tabsdatak._runner.outputs import Outputs
from tabsdatak._runner.parquet import COMPRESSION
from tabsdatak._runner.protocol import Request, Success
from tabsdatak._runner.returned import OutputError
from tabsdatak._runner.trace import Trace
from tabsdatak.api._declaration import Declaration


def serve(channel: Channel) -> NoReturn:
    _warm_up()
    channel.send({"ready": True})
    for request in channel.requests():
        trace = Trace(channel, request.get("traceparent"))
        reply = query.answer(request) if "sql" in request else _answer(request, trace)
        flush_output()
        channel.send(reply)
    os._exit(0)


def _warm_up() -> None:
    """Polars' first query starts its threads, and takes many times as long as later ones."""
    buffer = io.BytesIO()
    pl.LazyFrame({"n": [1]}).sink_parquet(buffer, compression=COMPRESSION)
    pl.scan_parquet(buffer.getvalue()).with_columns(pl.col("n") + 1).collect()


def _answer(request: Request, trace: Trace) -> Mapping[str, object]:
    function = None
    try:
        os.chdir(request["bundle"])
        if limit := request.get("memory_bytes"):
            memory.fit_to(limit)
        trace.enter("import")
        function, declaration = _function(request["bundle"], request["file"], request["function"])
        return _run(function, declaration, request, trace)
    except BaseException as error:  # `sys.exit` and Polars' panics fail a run like anything else
        failure = _describe(error, request, function)
    with suppress(Exception):
        print("{traceback}{code}: {cause}".format_map(failure), file=sys.stderr)
    return {"error": failure}


@functools.cache
def _function(bundle: str, file: str, name: str) -> tuple[Callable[..., object], Declaration]:
    module = load(Path(bundle, file))
    declaration = find(module, name)
    return getattr(module, name), declaration


def _run(
    function: Callable[..., object], declaration: Declaration, request: Request, trace: Trace
) -> Success:
    trace.enter("read")
    folder = request["output_dir"]
    inputs = Inputs(request["inputs"], declaration.source, folder)
    arguments: list[object] = [*inputs.arguments(declaration.signature.slots)]
    context = attributes.decode(request["attributes"])
    trace.enter("call")
    match declaration.signature.context:
        case None:
            returned = function(*arguments)
        case Parameter(kind=Parameter.POSITIONAL_ONLY):
            returned = function(*arguments, context)
        case Parameter(name=name):
            returned = function(*arguments, **{name: context})
    trace.enter("write")
    changed_attributes = attributes.encode(context)
    if declaration.destination is None:
        outputs = Outputs(declaration, inputs, folder).store(returned)
    else:
        outputs = parcels.pack(declaration.destination, returned, inputs, folder)
    return Success(outputs=outputs, attributes=changed_attributes)


def _describe(
    error: BaseException, request: Request, function: Callable[..., object] | None
) -> Failure:
    name, file = request["function"], request["file"]
    describe_failure = functools.partial(
        describe,
        folder=Path(request["bundle"]),
        code="FUNCTION_FAILED",
        fix=f"Correct {name} in {file}, and register the file again with `--update`.",
    )
    if isinstance(error, OutputError):
        return describe_failure(error.reason, subject=error.subject, function=function)
    failure = describe_failure(error)
    if isinstance(error, ApiException):
        failure["code"] = "FUNCTION_FAILED"  # the declaration passed where it was registered
    return failure
