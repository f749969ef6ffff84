"""Declaring incremental outputs, and reading tables over Arrow Flight."""

import polars as pl
from pyarrow import flight


class Code(str):
    """Python source, such as `Merge(...)`, for a place where values are written by `repr`."""

    __repr__ = str.__str__


def do_get(server, ticket, address=None):
    """A Flight reader of `collection/table[@version]`. `address` picks one of several nodes."""
    login = server.login
    client = flight.connect("grpc://" + (address or login["server"]).rpartition("/")[2])
    header = (b"authorization", f"Bearer {login['token']}".encode())
    return client.do_get(flight.Ticket(ticket), flight.FlightCallOptions(headers=[header]))


def fetch(server, ticket, address=None):
    """All that `do_get` gives, as a frame."""
    return pl.from_arrow(do_get(server, ticket, address).read_all())
