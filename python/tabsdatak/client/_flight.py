"""The calls."""

import os

import polars as pl
import pyarrow as pa
from pyarrow import flight

from tabsdatak._errors import ApiException
from tabsdatak.client._connection import call, server_error
from tabsdatak.client._login import find_login


def read_table(
    ref: str,
    *,
    server: str | None = None,
    token: str | None = None,
    tls_ca: str | os.PathLike[str] | None = None,
) -> pl.DataFrame:
    """Reads one version of a table. If a failover cuts the read short, it starts again.

    Args:
        ref: `collection/table[@version]`, by default the newest version.
        server: `host:port` or a URL, or several with commas; `https://` means TLS. By default
            `TDK_SERVER`, or else that of the saved login.
        token: By default `TDK_TOKEN`, or else the saved login's if this is its server.
        tls_ca: A PEM file of the authorities to trust. By default `TDK_TLS_CA`, or else the saved
            login's if this is its server, or else the system's.

    Raises:
        ApiException: With the server's code, such as `NOT_FOUND` or `VERSION_EXPIRED`.
    """

    def read(client: flight.FlightClient, options: flight.FlightCallOptions) -> pa.Table:
        return client.do_get(flight.Ticket(ref.encode()), options).read_all()

    return pl.DataFrame(call(find_login(server, token, tls_ca), read))


def sql(
    query: str,
    *,
    server: str | None = None,
    token: str | None = None,
    tls_ca: str | os.PathLike[str] | None = None,
) -> pl.DataFrame:
    """Runs a read-only query over `collection.table` names, all at one consistent moment.

    The other arguments are as for `read_table`.

    Raises:
        ApiException: With the server's code, such as `INVALID_QUERY`.
    """

    def read(client: flight.FlightClient, options: flight.FlightCallOptions) -> pa.Table:
        info = client.get_flight_info(flight.FlightDescriptor.for_command(query.encode()), options)
        try:
            parts = [client.do_get(each.ticket, options).read_all() for each in info.endpoints]
        except (pa.ArrowException, flight.FlightError) as error:
            # A result is kept by the leader that ran the query, and a new leader knows of none.
            if (refusal := server_error(error)) and refusal.code == "NOT_FOUND":
                raise ApiException("UNAVAILABLE", "the query's result was lost") from None
            raise
        return pa.concat_tables(parts)

    return pl.DataFrame(call(find_login(server, token, tls_ca), read))
