"""Under `--full`: the cases that depend most on the server's version, on Postgres 13 and 18."""

from functools import partial

import pytest

from e2e import test_postgres_added_tables as added_tables
from e2e import test_postgres_changes as changes
from e2e import test_postgres_columns as columns
from e2e import test_postgres_continuity as continuity
from e2e import test_postgres_partitions as partitions
from e2e import test_postgres_positions as positions
from e2e import test_postgres_pressure as pressure
from e2e import test_postgres_stripes as stripes
from e2e import test_postgres_types as types
from e2e.common import NO_RETRIES
from e2e.postgres_helpers import data, failure, follow, warnings
from harness import Postgres, until

pytestmark = [pytest.mark.full, pytest.mark.server(**NO_RETRIES)]

test_types = types.test_values_are_exact_whatever_the_display_settings
test_change_columns = changes.test_the_change_columns
test_crashes = positions.test_transactions_arrive_in_commit_order_across_a_crash
test_lost_positions = positions.test_a_position_that_no_longer_holds_stops_the_stream
test_altered_columns = columns.test_rows_that_change_unseen_raise_a_warning_with_the_way_out
test_added_table = added_tables.test_a_table_that_comes_back_is_loaded_anew
test_partitions = partitions.test_partitions_come_under_their_table
test_partition_warnings = partitions.test_rows_that_come_or_go_with_a_partition_draw_a_warning
test_swaps = continuity.test_no_batch_closes_after_a_table_is_swapped_under_a_running_stream
test_young_publication = continuity.test_changes_from_before_the_publication_are_never_passed_over
test_backlog = pressure.test_a_large_backlog_arrives_once_however_it_is_read
test_failover = continuity.test_a_promoted_standby_serves_only_a_position_before_its_fork


def only_on(version):
    return pytest.mark.parametrize("version", [version], indirect=True)


@pytest.fixture(scope="module", params=[13, 18])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def postgres(version):
    with Postgres(version=version) as cluster:
        yield cluster


@pytest.fixture
def new_postgres(new_postgres, version):
    return partial(new_postgres, version=version)


@only_on(13)
def test_a_large_table_is_loaded_without_range_scans(shop, db):
    stripes.fill_big(db)
    follow(shop, ["big"])
    assert shop.changes("big")["id"].to_list() == list(range(1, stripes.ROWS + 1))
    # Each stripe would have been a scan of the whole table.
    scanned = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'big'"
    shop.run("stream disable --name feed")
    assert until(lambda: db.value(scanned), "the load's statistics") == stripes.ROWS


@only_on(18)
@stripes.paused_uploads
def test_a_large_table_is_loaded_in_stripes(shop, db, server):
    stripes.test_stripes_show_the_snapshot_in_order_and_changes_follow(shop, db, server)


@only_on(18)
def test_generated_columns_are_left_out_or_refused(shop, db):
    db.execute(
        """CREATE TABLE g (id int PRIMARY KEY, a int,
               b int GENERATED ALWAYS AS (a * 2) STORED, c int GENERATED ALWAYS AS (a * 3) VIRTUAL);
           INSERT INTO g VALUES (1, 3)""",
        "CREATE PUBLICATION stored FOR TABLE g WITH (publish_generated_columns = stored)",
        "CREATE TABLE whole (LIKE g INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL",
    )
    follow(shop, ["g"])
    shop.publish(["g"], name="stored", outputs=["stored"])
    shop.publish(["whole"], name="whole")
    db.execute("UPDATE g SET a = 4")

    assert [warning.split()[3] for warning in warnings(shop)] == ["b", "c"]
    assert data(shop.changes("g")).rows() == [(1, 3), (1, 4)]
    assert "publish_generated_columns = none" in failure(shop, "SOURCE_SETUP", "stored")
    assert "holds the generated column b" in failure(shop, "SOURCE_SETUP", "whole")
