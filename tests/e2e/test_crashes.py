"""What a crash of the server leaves half done is done once after it.

`test_conformance.py` kills the server under load, with each kind of source.
"""

import random

import pytest

from e2e.bank_helpers import BANK, assert_exact
from e2e.common import OFTEN_CHECKPOINTED, batches, insert, numbers, statuses
from harness import pgbench, until, wait_until_gone

HOLD_BATCHES = {"TDK_FAILPOINTS": "before-batch-ready=pause"}


@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_pgbench_replays_exactly_and_always_balances_under_sigkill(tdk, server, db, sized):
    pgbench.initialize(db, scale=sized(1, 10))
    bank = tdk.collection("bank", db)
    with pgbench.load(db, rate=sized(150, 1000)):
        kill_during_the_full_load(server, bank)
        kill_while_streaming(server, bank, db, times=sized(7, 50))
    bank.wait(timeout=sized(120, 1200))

    assert_exact(bank, db)


def kill_during_the_full_load(server, bank):
    """Kill once as the load begins, and twice when it has stored some rows."""
    # However fast the load is, it cannot end while its batch is held.
    with server.paused("before-batch-ready"):
        server.restart(**HOLD_BATCHES)
        bank.run("fn register --path", BANK)
        bank.stream_when("loading")
        for _ in range(2):
            server.kill()
            before = server.stored_files()
            server.start(**HOLD_BATCHES)
            until(lambda before=before: server.stored_files() - before, "a part of the load")
            assert bank.versions("account_changes") == []
        server.kill()
    server.start()


def kill_while_streaming(server, bank, db, times):
    """Kill after a seeded number of transactions, and every other time after a commit too."""
    rng = random.Random(7)
    for round_ in range(times):
        if round_ % 2 == 0:
            committed = len(bank.versions("totals"))
            until(lambda seen=committed: bank.versions("totals")[seen:], "another version")
        goal = pgbench.transactions(db) + rng.randrange(200)
        until(lambda goal=goal: pgbench.transactions(db) >= goal, "more transactions")
        server.restart()


@pytest.mark.both_modes
@pytest.mark.parametrize("failpoint", ["stream-event", "before-part-upload"])
def test_a_change_lands_once_after_a_crash_at(failpoint, shop, server, db):
    insert(db, 1)
    shop.publish(["t"])
    shop.wait()
    server.kill()
    insert(db, 2, 3)

    server.start(TDK_FAILPOINTS=f"{failpoint}=abort")
    assert server.wait_for_exit() != 0
    server.start()
    shop.wait()
    insert(db, 4)
    shop.wait()

    assert batches(shop) == [[1], [2, 3], [4]]


@pytest.mark.both_modes
def test_an_open_batch_with_stored_parts_lands_once_after_a_crash(shop, server, db):
    small_buffer = {"tabsdata.cdc.buffer.max_rows": 2}
    shop.publish(["t"], start_from="tail", rules={"batch_max_secs": 3600}, src_cfg=small_buffer)
    shop.wait()
    insert(db, 1, 2, 3)
    until(server.stored_files, "a part")

    server.restart()
    insert(db, 4)
    shop.wait()

    assert batches(shop) == [[1, 2, 3, 4]]


@pytest.mark.both_modes
def test_runners_die_with_the_server_and_their_plan_commits_once_after_it(lab, tdk, server):
    lab.register("""
        @transformer(["numbers"], ["copies"])
        def copy(numbers):
            gate("copy")
            return numbers
    """)
    copy = tdk.gate("copy")
    first, second = lab.launch("count"), lab.launch("count")
    runner = copy.reached()

    server.kill()
    wait_until_gone(runner)
    server.start()
    assert lab.versions("numbers") == []
    copy.open()

    assert [tdk.ended(plan)["status"] for plan in (first, second)] == ["committed"] * 2
    assert statuses(tdk.plan(first))["copy"] == "succeeded"
    assert numbers(lab, "numbers") == numbers(lab, "copies") == [1, 2]
