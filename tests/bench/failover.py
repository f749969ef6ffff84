"""`failover`: how long commits stop when the leader, a worker or both are lost.

Two coordinators and two workers run with the default `--failover-secs`, and a stream with
`low_latency=True` follows a table. The leader, the stream's worker or both are lost: killed, which
closes their connections, or frozen, which leaves them open as the loss of a machine does.

The time runs from the signal until `tdk stream wait`, started after one more row has been
inserted, reports that row committed. Each figure is the worst of the runs. Between losses the
cluster is made whole again.
"""

from bench import orders
from bench.measure import Figure, progress, seconds, timed
from harness.client import PROMPTLY
from harness.cluster import Node

TARGET_SECS = 10
LOSSES = {"killed": Node.kill, "frozen": Node.pause}
VICTIMS = {"the leader": ["leader"], "the worker": ["worker"], "both": ["leader", "worker"]}
INSERT = "INSERT INTO orders SELECT g.* FROM nextval('ids') n, gen(n, n) g"


def measure(bench):
    with orders.database() as db, bench.cluster("cluster", coordinators=2, workers=2) as tdk:
        db.execute("CREATE SEQUENCE ids")
        shop = orders.publish(tdk, db, rules=PROMPTLY)
        figures = []
        for how, lose in LOSSES.items():
            for who, roles in VICTIMS.items():
                worst = max(outage(shop, db, roles, lose) for _ in range(bench.runs))
                what, target = f"commits resume with {who} {how}", f"at most {TARGET_SECS} s"
                figures.append(Figure(what, seconds(worst), "", "", target, worst <= TARGET_SECS))
        published = shop.changes("orders")["id"].to_list()
        assert published == [id_ for [id_] in db.rows("SELECT id FROM orders ORDER BY id")]
    return figures


def outage(shop, db, roles, lose):
    cluster = shop.tdk.server
    nodes = {"leader": cluster.leader, "worker": cluster.node(shop.stream()["worker"])}
    victims = [nodes[role] for role in roles]

    def commit():
        db.execute(INSERT)
        shop.wait()

    def lose_and_commit():
        for node in victims:
            lose(node)
        commit()

    elapsed = timed(lose_and_commit)
    progress(f"{seconds(elapsed)} after `{lose.__name__}` of {victims}")
    for node in victims:
        node.restart()
    commit()
    return elapsed
