"""What `tdk` prints, in each format."""

import json
from datetime import datetime

import pytest

from e2e.cli_helpers import CHAIN


@pytest.fixture
def shop(tdk):
    return tdk.collection("shop")


def test_plans_tables_and_lineage_have_their_documented_fields(tdk, shop):
    assert shop.register(CHAIN) == {"count": "created", "double": "created"}
    plan = shop.trigger("count")

    assert (plan["status"], plan["trigger"], plan["error"]) == ("committed", "manual", None)
    assert isinstance(plan["id"], str)
    assert datetime.fromisoformat(plan["created_at"]) <= datetime.fromisoformat(plan["finished_at"])
    run = plan["runs"][1]
    assert (run["function"], run["status"], run["error"]) == ("shop/double", "succeeded", None)
    assert run["reads"] == [{"table": "shop/counts", "version": 1}]
    assert run["writes"] == [{"table": "shop/doubles", "version": 1}]
    assert tdk.plan(plan["id"]) == plan
    assert tdk.logs(plan["id"]) == {"shop/count": "counting\n"}
    [version] = shop.versions("doubles")
    assert (
        version.items() >= {"version": 1, "plan": plan["id"], "rows": 1, "has_data": True}.items()
    )
    assert shop.json("table schema --name doubles") == [{"name": "n", "type": "Int64"}]
    lineage = shop.json("table lineage --name counts --downstream")
    assert [(each["table"], each["depth"]) for each in lineage] == [
        ("shop/counts", 0),
        ("shop/doubles", 1),
    ]
    assert tdk.plans("--fn", "shop/double", "--status", "committed") == [plan]
    assert tdk.plans("--fn", "other") == tdk.plans("--status", "failed") == []


def test_every_command_prints_in_every_format(tdk, shop):
    shop.register(CHAIN)
    plan = shop.trigger("count")["id"]
    for command, word in {
        "status": "workers",
        "worker list": "slots",
        "collection list": "shop",
        "collection get -n shop": "shop",
        "connection template --type postgres": "connectionDef",
        "fn list": "double",
        "fn get -c shop -n double": "shop/doubles",
        "fn disable -c shop -n double": "double",
        "fn enable -c shop -n double": "double",
        "fn update -c shop -n double --run-timeout 2h": "double",
        "plan list": "committed",
        f"plan get --plan {plan}": "shop/doubles",
        f"plan logs --plan {plan}": "counting",
        "table list": "doubles",
        "table schema -c shop -n counts": "Int64",
        "table versions -c shop -n counts": "has_data",
        "table data -c shop -n counts": "0",
        "table lineage -c shop -n doubles": "shop/counts",
        "graph": "shop/double",
        "completion bash": "lineage",
    }.items():
        assert word in json.dumps(tdk.json(command)), command
        assert word in tdk.run(f"-o yaml {command}").stdout, command
        assert word.lower() in tdk.run(command).stdout.lower(), command
    assert shop.run("table data -o yaml -n counts").stdout == "- n: 0\n"
    assert tdk.json("stream list") == []


INCREMENTAL = """
    @transformer([], [Append("log"), Merge("state", keys=["n"]), "plain"])
    def write():
        return one(1), one(1), one(1)

    @transformer(["log@NEW"], [Append("copy")])
    def follow(log):
        return concat(log)
"""


def test_modes_and_keys_are_shown(shop):
    shop.register(INCREMENTAL)
    shop.trigger("write")

    for shown in shop.json("fn get -n write"), shop.json("graph")[0]:
        assert shown["modes"] == {
            "shop/log": "append",
            "shop/state": "merge",
            "shop/plain": "replace",
        }
        assert shown["keys"] == {"shop/state": ["n"]}
    assert "shop/log (append), shop/state (merge on n), shop/plain" in shop.run("graph").stdout
    [state] = [table for table in shop.json("table list") if table["name"] == "state"]
    assert (state["mode"], state["keys"], state["head"]["rows"]) == ("merge", ["n"], 1)
    assert state["bytes_kept"] > 0
    assert "keep_days=7" in shop.run("table list").stdout


def test_retain_replaces_both_limits(shop):
    shop.register(INCREMENTAL)
    for flags, versions, days in [
        ("--keep-versions 3 --keep-days 0.5", 3, 0.5),
        ("--keep-versions 2", 2, None),
        ("--keep-all", None, None),
        ("--default", None, 7),
    ]:
        retention = shop.json(f"table retain -n log {flags}")["retention"]
        assert retention == {"keep_versions": versions, "keep_days": days}
    assert shop.run("table retain -n plain --default").stdout == "shop/plain keeps every version.\n"
    for flags in ["", "--keep-versions 0", "--keep-days nan", "--keep-all --keep-days 1"]:
        shop.error(f"table retain -n log {flags}", status=2)


def test_a_rebuild_needs_yes(shop):
    shop.register(INCREMENTAL)
    shop.trigger("write")

    preview = shop.run("fn update -n write --rebuild -o json")
    assert [function["name"] for function in json.loads(preview.stdout)] == ["write", "follow"]
    assert "--yes" in preview.stderr
    shop.trigger("write")
    assert len(shop.rows("log")) == len(shop.rows("copy")) == 2

    shop.run("fn update -n write --rebuild --yes")
    shop.trigger("write")
    assert len(shop.rows("log")) == len(shop.rows("copy")) == 1
    shop.error("fn update -n write --yes", status=2)


def test_a_list_is_newest_first_and_says_when_it_is_cut(shop):
    shop.register(CHAIN)
    plans = [shop.trigger("count")["id"] for _ in range(3)]

    cut = shop.run("plan list -o json --max-result 2")
    assert [plan["id"] for plan in json.loads(cut.stdout)] == [plans[2], plans[1]]
    assert "--max-result" in cut.stderr
    assert shop.run("plan list --max-result 3").stderr == ""
    assert "3 in all" in shop.run("table data --name counts --len 2").stderr
    assert shop.run("table data --name counts --len 3").stderr == ""
    assert shop.json("table data --name counts --len 0") == []


def test_a_version_is_picked_by_selector_time_or_plan(shop):
    shop.register(CHAIN)
    plans = [shop.trigger("count")["id"] for _ in range(3)]
    second = shop.versions("doubles")[1]

    expected = [{"n": 0}, {"n": 2}]
    assert shop.rows("doubles@HEAD~1") == shop.rows("doubles@2") == expected
    assert shop.rows("doubles", "--at", second["committed_at"]) == expected
    assert shop.rows("doubles", "--at-plan", plans[1]) == expected


def test_the_graph_tells_triggers_from_other_inputs(shop):
    shop.register(CHAIN)

    assert shop.run("graph --format mermaid").stdout.splitlines() == [
        "flowchart LR",
        '  n0[("shop/counts")]',
        '  n1["shop/count"]',
        '  n2["shop/double"]',
        '  n3[("shop/doubles")]',
        "  n0 -.-> n1",
        "  n1 --> n0",
        "  n0 --> n2",
        "  n2 --> n3",
    ]
    assert "n0 -> n1 [style=dashed];" in shop.run("graph --format dot").stdout
