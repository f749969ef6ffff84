"""Declaring incremental outputs, and reading tables over Arrow Flight."""

import json

import polars as pl
from pyarrow import flight


class Code(str):
    """Python source, such as `Merge(...)`, for a place where values are written by `repr`."""

    __repr__ = str.__str__


def do_get(server, ticket):
    """A Flight reader of `collection/table[@version]`."""
    login = json.loads((server.home / "login.json").read_text())
    client = flight.connect("grpc://" + login["server"].rpartition("/")[2])
    header = (b"authorization", f"Bearer {login['token']}".encode())
    return client.do_get(flight.Ticket(ticket), flight.FlightCallOptions(headers=[header]))


def fetch(server, ticket):
    """All that `do_get` gives, as a frame."""
    return pl.from_arrow(do_get(server, ticket).read_all())
