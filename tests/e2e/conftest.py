"""The two collections that most tests start from."""

import pytest

from e2e.common import COUNT


@pytest.fixture
def lab(tdk):
    """A collection whose function `count`, triggered by hand, writes 1, 2, ... to `numbers`."""
    lab = tdk.collection("lab")
    lab.register(COUNT, bundle="count")
    return lab


@pytest.fixture
def shop(tdk, db):
    """A collection connected to `db`, which has the empty table `t (id, v)`."""
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    return tdk.collection("shop", db)
