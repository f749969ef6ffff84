"""`Append` and `Merge`, as declared."""

import pytest

from tabsdatak.api import ApiException, Append, Merge, transformer
from unit.processes import inspect_file, write_code


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Append("other/t"), "names a collection"),
        (lambda: Append(["t"]), "not a valid table name"),
        (lambda: Merge("1t", ["id"]), "not a valid table name"),
        (lambda: Merge("t", "id"), r"Write keys=\['id'\]"),
        (lambda: Merge("t", [1]), "list of column names"),
        (lambda: Merge("t", []), "no keys"),
        (lambda: Merge("t", [""]), "an empty key"),
        (lambda: Merge("t", ["id", "id"]), "more than once"),
        (lambda: Merge("t", ["@td.cdc.meta.tx"]), "cannot be a key"),
        (lambda: transformer([], Append("t")), r"Write output_tables=\[Append"),
        (lambda: transformer([], ["t", Merge("t", ["id"])]), "more than once"),
    ],
)
def test_a_mistake_raises_where_it_is_made(declare, message):
    with pytest.raises(ApiException, match=message) as caught:
        declare()
    assert caught.value.code == "INVALID_FUNCTION"


def test_quality_tables_of_an_incremental_table_accumulate(tmp_path):
    code = """
    @transformer(
        [],
        ["r", Append("a"), Merge("m", keys=["k", "l"])],
        on_tables=[DataQuality(table, IsNotNull(), Summary()) for table in "ram"],
    )
    def f():
        pass
    """
    [function] = inspect_file(write_code(tmp_path / "code", code))["functions"]
    assert function["outputs"] == [
        {"table": "r", "mode": "replace", "keys": []},
        {"table": "a", "mode": "append", "keys": []},
        {"table": "m", "mode": "merge", "keys": ["k", "l"]},
    ]
    assert [each["mode"] for each in function["action_outputs"]] == ["replace", "append", "append"]
