"""What `ServiceLogSrc` and its fetchers refuse when the function is decorated."""

import pytest

from tabsdatak.api import ApiException
from tabsdatak.conn.servicelog import ServiceLogSrc, SqlFetcher, TableFetcher

STATE = TableFetcher("state")


def source(*fetchers, keys=("id",), **options):
    return ServiceLogSrc(list(fetchers), keys, **options)


def sql(**options):
    return SqlFetcher("shop.users", **{"connections": ["a"]} | options)


@pytest.mark.parametrize(
    ("declare", "named"),
    [
        (source, "1 to 1,000 fetchers"),
        (lambda: source("state"), "a list of TableFetcher or SqlFetcher"),
        (lambda: source(STATE, keys="id"), "Write keys=['id']"),
        (lambda: source(STATE, keys=[]), "keys is empty"),
        (lambda: source(STATE, keys=["id", "id"]), "more than once"),
        (lambda: source(STATE, finite=1), "True or False"),
        (lambda: source(STATE, desired_cycle_secs=0), "a number from 0.1"),
        (lambda: source(STATE, desired_cycle_secs=float("nan")), "not nan"),
        (lambda: source(STATE, desired_partition_count=2.0), "a whole number from 1 to 256"),
        (lambda: source(STATE, desired_partition_count=True), "not True"),
        (lambda: source(STATE, sql()), "two columns named 'ispresent'"),
        (lambda: source(sql(value_columns=["d"], prefix="i")), "two columns named 'id'"),
        (lambda: TableFetcher("state@HEAD"), "not a valid table name"),
        (lambda: TableFetcher("state", value_columns="v"), "Write value_columns=['v']"),
        (lambda: TableFetcher("state", prefix=None), "prefix must be text"),
        (lambda: sql(connections=[]), "connections is empty"),
        (lambda: sql(connections=["mysql://db"]), "not a valid collection name"),
        (lambda: sql(attempts=0), "attempts must be"),
        (lambda: sql(retry_secs=-1), "retry_secs must be"),
    ],
)
def test_each_mistake_is_named(declare, named):
    with pytest.raises(ApiException) as raised:
        declare()
    assert named in str(raised.value)


def test_a_key_among_the_value_columns_is_dropped():
    both, only = sql(value_columns=["id", "v"]), TableFetcher("t", value_columns=["id"], prefix="t")
    fetchers = source(both, only)._settings()["fetchers"]
    assert [each["value_columns"] for each in fetchers] == [["v"], []]
    assert source(both, keys=["v"])._settings()["fetchers"][0]["value_columns"] == ["id"]
