"""The service log's programs in examples/."""

from decimal import Decimal

import pytest

from e2e.common import NO_RETRIES
from e2e.test_examples import EXAMPLES

pytestmark = pytest.mark.server(**NO_RETRIES)


def test_expiry_removes_the_sessions_that_have_grown_old(shop, db):
    db.execute(
        "CREATE TABLE visits (id bigserial PRIMARY KEY, session text, at timestamptz)",
        """INSERT INTO visits (session, at) SELECT session, now() - days * interval '1 day'
           FROM (VALUES ('old', 40), ('back', 40), ('back', 1), ('new', 0)) v (session, days)""",
    )
    code = (EXAMPLES / "expiry.py").read_text()
    hurried = code.replace("desired_cycle_secs=3600", "desired_cycle_secs=0.5")
    shop.run("fn register --path", shop.tdk.write("example/expiry.py", hurried))
    shop.wait("read_activity")
    shop.wait("find_idle")

    assert sorted(shop.read("sessions@1")["session"]) == ["back", "new", "old"]
    assert sorted(shop.read("sessions")["session"]) == ["back", "new"]


def test_fullstate_makes_the_state_table_equal_to_the_one_in_mysql(tdk, mydb):
    mydb.execute(
        "CREATE TABLE products (sku bigint PRIMARY KEY, price decimal(10, 2))",
        "INSERT INTO products VALUES (1, 1.10), (2, 2.20), (3, 3.30), (4, NULL)",
    )
    for replica in ["primary", "standby"]:
        tdk.connected(replica, "mysql:MySQLSrcConn", mydb.spec)
    shop = tdk.collection("shop")

    def prices():
        shop.wait("compare")
        return shop.read("prices").sort("sku").rows()

    shop.run("fn register --path", EXAMPLES / "fullstate.py")
    assert prices() == mydb.rows("TABLE products")
    mydb.execute(
        "UPDATE products SET price = 9 WHERE sku = 2",
        "DELETE FROM products WHERE sku = 3",
        "INSERT INTO products VALUES (5, NULL)",
    )
    shop.run("stream enable --name compare")

    assert prices() == [(1, Decimal("1.10")), (2, Decimal(9)), (4, None), (5, None)]
    assert sorted(shop.read("differences")["sku"]) == [2, 3, 5]
