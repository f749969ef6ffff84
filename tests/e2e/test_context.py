"""`ctx`: attributes that a function keeps between runs."""

from e2e.common import numbers, runs

TALLY = """
    @transformer([], ["tallies"])
    def tally(ctx: TrxCtx):
        ctx.set_attr("runs", (ctx.get_attr("runs") or 0) + 1)
        return one(ctx.get_attr("runs"))

    @transformer(["tallies"], ["never"])
    def after(tallies, ctx):
        assert ctx.get_attr("runs") is None, "attributes belong to one function"
        assert not is_open("broken")
"""


def test_attributes_commit_with_the_plan_and_only_with_it(lab, tdk, server):
    lab.register(TALLY)
    lab.trigger("tally")

    tdk.gate("broken").open()
    lab.trigger("tally", status=8)
    tdk.gate("broken").close()
    server.restart()
    lab.trigger("tally")

    assert numbers(lab, "tallies") == [1, 2]


def test_attributes_keep_their_types(lab):
    lab.register("""
        from datetime import UTC, date, datetime
        from decimal import Decimal

        VALUES = [
            "2031-02-03", "ñ\\0", 2**70, 1.0, 0.1 + 0.2, float("inf"), True, None,
            date(2031, 2, 3), datetime(2031, 2, 3, 4, 5, 6, 7), datetime(2031, 2, 3, tzinfo=UTC),
            Decimal("1.500"),
        ]

        @transformer([], ["intact"])
        def keep(ctx):
            kept = [ctx.get_attr(str(index)) for index in range(len(VALUES))]
            for index, value in enumerate(VALUES):
                ctx.set_attr(str(index), value)
            return one(repr(kept) == repr(VALUES))
    """)

    lab.trigger("keep")
    lab.trigger("keep")

    assert numbers(lab, "intact") == [False, True]


def test_attributes_beyond_the_limit_fail_the_run(lab):
    lab.register("""
        @transformer([], ["out"])
        def hoard(ctx):
            ctx.set_attr("big", "x" * 70_000)
            return one(1)
    """)

    plan = lab.trigger("hoard", status=8)

    assert "64 KiB" in runs(plan)["hoard"]["error"]


def test_an_update_keeps_attributes_and_new_cursors_unless_it_resets_the_state(lab):
    source = """
        @transformer(["numbers@NEW"], ["seen"])
        def look(new, ctx):
            ctx.set_attr("runs", (ctx.get_attr("runs") or 0) + 1)
            return one(repr((ctx.get_attr("runs"), n_of(new))))
    """
    lab.register(source)
    lab.trigger("count")
    assert lab.register(source.replace("new", "fresh"), "--update") == {"look": "updated"}
    lab.trigger("count")

    lab.run("fn update --name look --reset-state")
    lab.trigger("count")

    assert numbers(lab, "seen") == ["(1, [1])", "(2, [2])", "(1, [1, 2, 3])"]
