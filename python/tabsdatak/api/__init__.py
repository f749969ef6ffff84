"""Declare functions: the tables that they read and write, and what triggers them."""

from tabsdatak._errors import ApiException
from tabsdatak.api._annotations import TableFrameSpec, TableFramesSpec
from tabsdatak.api._bases import Dest, OnTablesAction, Src, StreamSrc
from tabsdatak.api._context import TransactionCtx, TrxCtx
from tabsdatak.api._decorators import publisher, stream_publisher, subscriber, transformer
from tabsdatak.api._outputs import Append, Merge
from tabsdatak.api._triggers import AllTablesTrigger, CronTrigger, TablesTrigger

__all__ = [
    "AllTablesTrigger",
    "ApiException",
    "Append",
    "CronTrigger",
    "Dest",
    "Merge",
    "OnTablesAction",
    "Src",
    "StreamSrc",
    "TableFrameSpec",
    "TableFramesSpec",
    "TablesTrigger",
    "TransactionCtx",
    "TrxCtx",
    "publisher",
    "stream_publisher",
    "subscriber",
    "transformer",
]
