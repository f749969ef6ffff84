"""The decorators. They check what needs no catalog; the coordinator checks the rest."""

import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tabsdatak._checks import (
    check_distinct,
    check_list,
    check_table_reference,
    check_type,
    table_list,
)
from tabsdatak._errors import invalid
from tabsdatak.api._bases import Dest, OnTablesAction, Src, StreamSrc, connector_class
from tabsdatak.api._batch_rules import BatchRules
from tabsdatak.api._declaration import Declaration, Function
from tabsdatak.api._outputs import Append, Merge, Output, Replace
from tabsdatak.api._signature import match_signature
from tabsdatak.api._triggers import Trigger, trigger_spec

_OutputTables: TypeAlias = Sequence[str | Append | Merge]
_OnTables: TypeAlias = Sequence[OnTablesAction] | OnTablesAction | None


def publisher(
    source: Src,
    output_tables: _OutputTables,
    trigger_by: Trigger | None = None,
    on_tables: _OnTables = None,
) -> Callable[[Function], Function]:
    """Declares a function that makes tables from a source, which is read once in each run.

    The function takes one parameter per slot of the source, and optionally `ctx` after them. It
    returns one frame per output; `None` leaves that table as it is.

    Args:
        source: What to read, through the connection of the function's collection.
        output_tables: Names in the function's own collection, bare or in `Append` or `Merge`.
        trigger_by: By default it runs only by hand.
        on_tables: Actions on the returned frames, such as `DataQuality`.

    Raises:
        ApiException: The declaration is malformed, or does not match the function.
    """
    check_type("source", source, Src, "a source such as PostgresSrc or LocalFileSrc")
    outputs = _outputs(output_tables)
    actions = _actions(on_tables, outputs)
    trigger = trigger_spec(trigger_by)
    slots = source._slot_count()

    def decorate(function: Function) -> Function:
        signature = match_signature(
            function, slots=slots, slot_noun="source slot", outputs=len(outputs), context=True
        )
        return Declaration(
            "publisher", signature, outputs, actions, trigger=trigger, source=source
        ).attach(function)

    return decorate


def transformer(
    input_tables: Sequence[str],
    output_tables: _OutputTables,
    trigger_by: Trigger | None = None,
    on_tables: _OnTables = None,
) -> Callable[[Function], Function]:
    """Declares a function that makes tables from tables.

    The function takes one parameter per input, and optionally `ctx` after them. It returns one
    frame per output; `None` leaves that table as it is.

    Args:
        input_tables: Each is `[collection/]table[@versions]`.
        output_tables: Names in the function's own collection, bare or in `Append` or `Merge`.
        trigger_by: By default, a new version of any input.
        on_tables: Actions on the returned frames, such as `DataQuality`.

    Raises:
        ApiException: The declaration is malformed, or does not match the function.
    """
    inputs = _inputs(input_tables)
    outputs = _outputs(output_tables)
    actions = _actions(on_tables, outputs)
    trigger = trigger_spec(trigger_by)

    def decorate(function: Function) -> Function:
        signature = match_signature(
            function, slots=len(inputs), slot_noun="input table", outputs=len(outputs), context=True
        )
        return Declaration(
            "transformer", signature, outputs, actions, inputs=inputs, trigger=trigger
        ).attach(function)

    return decorate


def subscriber(
    destination: Dest, input_tables: Sequence[str], trigger_by: Trigger | None = None
) -> Callable[[Function], Function]:
    """Declares a function that sends tables to a destination, if and when its plan commits.

    The function takes one parameter per input, and optionally `ctx` after them. It returns one
    frame per slot of the destination; `None` writes nothing there.

    Args:
        destination: Where to write, through the connection of the function's collection.
        input_tables: Each is `[collection/]table[@versions]`.
        trigger_by: By default, a new version of any input.

    Raises:
        ApiException: The declaration is malformed, or does not match the function.
    """
    check_type("destination", destination, Dest, "one such as PostgresDest or LocalFileDest")
    inputs = _inputs(input_tables)
    trigger = trigger_spec(trigger_by)

    def decorate(function: Function) -> Function:
        signature = match_signature(
            function,
            slots=len(inputs),
            slot_noun="input table",
            outputs=destination._slot_count(),
            output_noun="destination slot",
            context=True,
        )
        return Declaration(
            "subscriber", signature, (), (), inputs=inputs, trigger=trigger, destination=destination
        ).attach(function)

    return decorate


def stream_publisher(
    source: StreamSrc,
    output_tables: _OutputTables,
    *,
    batch_min_secs: float | None = None,
    batch_max_secs: float | None = None,
    batch_max_rows: int | None = None,
    batch_max_bytes: int | None = None,
    batch_idle_secs: float | None = None,
    on_tables: _OnTables = None,
    flush_interval_mins: float | None = None,
    low_latency: bool = False,
) -> Callable[[Function], Function]:
    """Declares a function that runs once for each batch of a stream.

    The function takes one list of frames per slot of the source. It returns one frame per output;
    `None` adds a version without data.

    Args:
        source: What to read.
        output_tables: Names in the function's own collection, bare or in `Append` or `Merge`.
        batch_min_secs: No batch closes sooner after the one before. 60 by default.
        batch_max_secs: A batch with data is due after this long.
        batch_max_rows: A batch is due once this many rows wait.
        batch_max_bytes: A batch is due once this many bytes wait.
        batch_idle_secs: An empty batch runs after this long without data.
        on_tables: Actions on the returned frames, such as `DataQuality`.
        flush_interval_mins: Deprecated; `batch_max_secs` in minutes.
        low_latency: Lowers the floor of the three times, and the default minimum, from 60 to 0.1.

    Raises:
        ApiException: The declaration is malformed, or does not match the function.
    """
    rules = BatchRules(
        batch_min_secs=batch_min_secs,
        batch_max_secs=batch_max_secs,
        batch_max_rows=batch_max_rows,
        batch_max_bytes=batch_max_bytes,
        batch_idle_secs=batch_idle_secs,
        flush_interval_mins=flush_interval_mins,
        low_latency=low_latency,
    )
    if flush_interval_mins is not None:
        warnings.warn(
            f"flush_interval_mins is deprecated: use batch_max_secs={flush_interval_mins * 60:.0f}",
            DeprecationWarning,
            stacklevel=2,
        )
    check_type("source", source, StreamSrc, "a stream source such as PostgresCdcStreamSrc")
    outputs = _outputs(output_tables)
    actions = _actions(on_tables, outputs)
    stream: dict[str, object] = {
        "source": connector_class(source),
        "settings": source._settings(),
        "batch": rules.spec(),
    }
    slots = source._slot_count()

    def decorate(function: Function) -> Function:
        signature = match_signature(
            function, slots=slots, slot_noun="source slot", outputs=len(outputs), context=False
        )
        return Declaration("stream_publisher", signature, outputs, actions, stream=stream).attach(
            function
        )

    return decorate


def _inputs(input_tables: Sequence[str]) -> tuple[str, ...]:
    inputs = table_list("input_tables", input_tables)
    for reference in inputs:
        check_table_reference(reference.partition("@")[0])
    return inputs


def _outputs(output_tables: _OutputTables) -> tuple[Output, ...]:
    check_list("output_tables", output_tables, str | Output, "table names")
    outputs = tuple(Replace(each) if isinstance(each, str) else each for each in output_tables)
    if not outputs:
        raise invalid("output_tables is empty", "Name at least one table.")
    check_distinct("output_tables", table_list("output_tables", [each.table for each in outputs]))
    return outputs


def _actions(on_tables: _OnTables, outputs: tuple[Output, ...]) -> tuple[OnTablesAction, ...]:
    if on_tables is None:
        return ()
    actions = [on_tables] if isinstance(on_tables, OnTablesAction) else on_tables
    check_list("on_tables", actions, OnTablesAction, "actions such as DataQuality")
    tables = [each.table for each in outputs]
    for action in actions:
        if action.table not in tables:
            raise invalid(
                f"{type(action).__name__} is set on {action.table!r}, which is not an output",
                "Name a table of output_tables.",
            )
    written = [*tables, *(table for action in actions for table in action._further_tables())]
    subject = "output_tables together with on_tables"
    check_distinct(subject, table_list(subject, written))
    return tuple(actions)
