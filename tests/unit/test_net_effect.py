"""What a merging destination is sent has the effect of applying each change in turn."""

import random

import polars as pl
import pytest

from tabsdatak._columns import OLD_PREFIX, OP, UNCHANGED
from tabsdatak._errors import CodedError
from tabsdatak.api import ApiException
from tabsdatak.conn.common.types import MergeCfg
from tabsdatak.conn.postgres import PostgresDest

SEG, ORD = "@td.cdc.meta.seg", "@td.cdc.meta.ord"
# Polars would read two of these names as patterns.
KEY, VALUES = "^id$", ["a", "*"]
SCHEMA = {KEY: pl.Int32, "a": pl.Int64, "*": pl.Int64, OLD_PREFIX + KEY: pl.Int32, OP: pl.String}
SCHEMA |= {UNCHANGED: pl.List(pl.String), SEG: pl.Decimal(38, 0), ORD: pl.Int64}


@pytest.fixture
def pack(tmp_path):
    def pack(frame, on=("id",), given=(), **config):
        merge = PostgresDest(["t"], "merge", merge_cfg=[MergeCfg(on, **config)])
        given = [pl.LazyFrame(each) for each in given]
        return merge._pack(0, pl.DataFrame(frame).lazy(), tmp_path / "0", given).collect()

    return pack


def random_changes(rng, table):
    """Changes to `table`, which are applied to it one by one as they are made."""
    for number in range(rng.randrange(14)):
        op, key, old, unchanged = rng.choices("iudt", [5, 12, 3, 1])[0], rng.randrange(5), None, []
        row = {name: 100 * number + place for place, name in enumerate(VALUES)}
        if op == "t":
            table.clear()
        elif op == "d":
            table.pop(key, None)
        else:
            if op == "u":
                old, unchanged = rng.choice([None, *range(5)]), rng.sample(VALUES, rng.randrange(3))
            earlier = table.pop(key if old is None else old, row)
            table[key] = row | {name: earlier[name] for name in unchanged}
        place = {SEG: number // 3, ORD: number % 3}
        key = None if op == "t" else key
        yield row | place | {KEY: key, OLD_PREFIX + KEY: old, OP: op, UNCHANGED: unchanged}


def applied(net, table):
    """What a connector makes of the net effect."""
    rows = net.to_dicts()
    result = {} if "t" in net["@td.net.op"] else dict(table)
    for row in rows:
        result.pop(row[KEY], None)
        if row["@td.net.op"] == "u":
            earlier = table.get(row.get("@td.net.from.0"), row)
            result[row[KEY]] = {
                name: (earlier if row.get(f"@td.net.gap.{number}") else row)[name]
                for number, name in enumerate(VALUES, 1)
            }
    return result


def test_the_net_effect_is_that_of_each_change_in_order(pack):
    for seed in range(120):
        rng = random.Random(seed)
        before = {key: {"a": -key, "*": -10 - key} for key in rng.sample(range(5), 3)}
        after = dict(before)
        changes = list(random_changes(rng, after))
        rng.shuffle(changes)

        net = pack(pl.DataFrame(changes, schema=SCHEMA), on=[KEY])

        assert len({row[KEY] for row in net.to_dicts()}) == len(net), seed
        assert applied(net, before) == after, seed


def test_without_an_op_the_last_row_of_each_key_wins(pack):
    net = pack({"a": [1, 1, 1], "b": ["x", "y", "x"], "v": [1, 2, 3]}, on=["a", "b"])
    assert net.rows() == [(1, "y", 2, "u"), (1, "x", 3, "u")]


def test_a_null_place_stays_behind_the_row_before(pack):
    net = pack({"id": [1, 1, 1], "v": ["second", "third", "first"], SEG: [2, None, 1]})
    assert net["v"].to_list() == ["third"]


def test_an_op_column_of_another_name_is_not_data(pack):
    net = pack({"id": [1, 2], "v": [1, 2], "do": ["u", "d"], OP: ["d", "i"]}, op_column="do")
    assert net.rows() == [(1, 1, "u"), (2, None, "d")]


def test_an_empty_frame_needs_no_keys(pack):
    assert pack({"v": []}).is_empty()


def test_lost_deletes_draw_a_warning(pack, capsys):
    pack({"id": [1], OP: ["u"]}, given=[{"id": [1, 2], OP: ["u", "d"]}])
    assert "warning: table t: the run was given deletes" in capsys.readouterr().err


CHANGE = {"id": [1], "body": [None], OP: ["u"], UNCHANGED: [["body"]]}


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        ({"v": [1]}, {}, "no column 'id', which is a key"),
        ({"id": [1, None]}, {}, "null in the key column 'id'"),
        ({"id": [None], OP: ["d"]}, {}, "a delete carries no id"),
        ({"id": [1], OP: ["x"]}, {}, "unknown op 'x'"),
        ({"id": [1, 2], OP: ["i", None]}, {}, "unknown op null"),
        ({"id": [1], OP: [1]}, {}, "must be text"),
        ({"id": [1], SEG: [1.5]}, {}, "must be a whole number"),
        ({"id": [1]}, {"op_column": "do"}, "no column 'do'"),
        ({"id": [1]}, {"given": [CHANGE]}, "deleted rows would be stored as live ones"),
        ({"id": [1], OP: ["u"]}, {"given": [CHANGE]}, "would become null"),
        (pl.DataFrame(CHANGE).rename({"body": "text"}), {"given": [CHANGE]}, "renamed to 'text'"),
    ],
)
def test_what_makes_no_sense_as_changes_is_refused(pack, frame, options, words):
    with pytest.raises(CodedError, match=f"INVALID_MERGE: .*{words}"):
        pack(frame, **options)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: PostgresDest("t"), r"Write tables=\['t'\]"),
        (lambda: PostgresDest([]), "tables is empty"),
        (lambda: PostgresDest(["t"], "upsert"), "if_table_exists cannot be 'upsert'"),
        (lambda: PostgresDest(["t"], schema_evolution="add"), "schema_evolution cannot be"),
        (lambda: PostgresDest(["t"], "merge"), "0 items for 1 table"),
        (lambda: PostgresDest(["t"], merge_cfg=[MergeCfg(["id"])]), 'if_table_exists="merge"'),
        (lambda: MergeCfg([]), "no keys"),
        (lambda: MergeCfg(["id", "id"]), "more than once"),
        (lambda: MergeCfg(["@td.kafka.key"]), "cannot be a key"),
    ],
)
def test_a_mistaken_declaration_raises_at_once(declare, words):
    with pytest.raises(ApiException, match=words):
        declare()
