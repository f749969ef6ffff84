"""A password is used in every way, well and badly, and then looked for everywhere."""

import base64
from urllib.parse import quote

from e2e.common import OFTEN_CHECKPOINTED, insert
from harness import Tdk, connection_file
from harness.calls import Grpc, http_get
from harness.otlp import Collector

WRONG = "planted/wrong+8f31c2"
API_KEY = "planted-key-77b0e4"
FUNCTIONS = """
    @subscriber(PostgresDest(["copy"]), ["t"])
    def send(changes):
        return changes.select("id")

    @transformer([], ["never"])
    def leak():
        print(dict(os.environ))
        raise ValueError(os.environ["API_KEY"])
"""


def spellings(secret):
    plain = secret.encode()
    return {plain, quote(secret, safe="").encode(), plain.hex().encode(), base64.b64encode(plain)}


def test_it_is_in_no_log_error_trace_reply_etcd_value_or_object(new_cluster, db):
    with Collector() as collector:
        cluster = new_cluster(2, 1, TDK_LOG="debug", **collector.env, **OFTEN_CHECKPOINTED)
        tdk = Tdk(cluster)
        db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
        shop = tdk.collection("shop", db)
        shop.publish(["t"])
        shop.register(FUNCTIONS, "--secret", "API_KEY", env={"API_KEY": API_KEY})
        insert(db, 1)
        shop.wait()
        shown = [str(shop.trigger("leak", status=8))]

        in_uri = db.uri.replace("://", f"://{db.user}:{quote(WRONG, safe='')}@")
        for uri in (f"{in_uri}?no_such_option=1", f"{in_uri[:-1]}\n", in_uri):
            file = tdk.write("bad.yaml", connection_file(uri, db.user, WRONG))
            shown.append(
                str(tdk.run("collection update --name shop --conn-file", file, status=None))
            )
        tdk.run(
            "collection update --name shop --conn-file", shop.connection_file(db, password=WRONG)
        )
        assert shop.stream_when("backoff")["error"].startswith("SOURCE_LOGIN")
        shown += [str(shop.trigger("send", status=8)), str(shop.run("connection check", status=1))]

        replies = every_reply(cluster, [plan["id"] for plan in tdk.plans()])
        assert cluster.stop() == 0
        assert cluster.store.objects("checkpoints")
        places = {
            "errors": "".join(shown).encode(),
            "replies": replies,
            "logs": cluster.log.encode(),
            "traces": collector.everything,
            "etcd, the store and the nodes": cluster.everything_kept(),
        }

    tokens = [*cluster.keys.values(), cluster.env["TDK_WORKER_TOKEN"]]
    for place, found in places.items():
        assert b"shop" in found, f"{place} were not searched"
        for secret in (db.password, WRONG, API_KEY, *tokens):
            assert not any(spelling in found for spelling in spellings(secret)), (place, secret)


def every_reply(cluster, plans):
    """What each method that reads, and each page, says of the collection and its plans."""
    subjects = {"collection": "shop", "name": "feed"}
    calls = [
        *((method, {}) for method in ("ListCollections", "ListFunctions", "ListStreams")),
        *((method, {}) for method in ("ListPlans", "ListTables", "ListTokens", "GetGraph")),
        *((method, subjects) for method in ("GetFunction", "GetStream", "GetStreamLogs")),
        *((method, {"plan": plan}) for method in ("GetPlan", "GetPlanLogs") for plan in plans),
        ("GetCollection", {"name": "shop"}),
    ]
    with Grpc(**cluster.login) as grpc:
        replies = [
            reply.SerializeToString()
            for method, fields in calls
            for reply in grpc.stream(method, **fields)
        ]
    for page in ("metrics", "api/graph", "api/function?collection=shop&name=leak"):
        with http_get(f"{cluster.http}/{page}", cluster.login["token"]) as response:
            replies.append(response.read())
    return b"".join(replies)
