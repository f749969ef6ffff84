"""What only S3 has: pages, logins, uploads in parts, and conditional writes."""

import hashlib
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from e2e.file_helpers import Prefix, failure
from harness import until

STAMP = "tabletide-delivery"
READ = """
    @publisher(Src(["in/*.csv"]), ["rows"])
    def take(files):
        return concat(files)
"""
WRITE = """
    @subscriber(Dest(["latest.csv"]), ["lab/numbers"])
    def export(numbers):
        return numbers
"""


@pytest.fixture
def down():
    """An endpoint that refuses connections: its port is held, and nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def relay(s3, meddle):
    """An endpoint in front of `s3`. `meddle(method, path, forward)` gives each answer.

    `forward()` gives the server's `(status, headers, body)`. The headers say the body's length, so
    a shorter body is a connection that breaks.
    """

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            sent = self.rfile.read(int(self.headers.get("content-length", 0)))

            def forward():
                with closing(HTTPConnection("127.0.0.1", s3.port)) as upstream:
                    upstream.request(self.command, self.path, sent or None, dict(self.headers))
                    response = upstream.getresponse()
                    headers = dict(response.getheaders())
                    headers.pop("Transfer-Encoding", None)
                    return response.status, headers, response.read()

            status, headers, body = meddle(self.command, self.path, forward)
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_listing_of_several_pages_is_complete(tdk, bucket):
    place = Prefix(bucket)
    wanted = ["in/0000.csv", "in/0999.csv", "in/1000.csv", "in/z\x01\n.csv"]
    others = [f"in/{number:04}.txt" for number in range(1, 999)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: place.put(path, ""), [*others, "in/folder.csv/"]))
    for path in wanted:
        place.put(path, "n\n1\n")
    bucket.put("some base-not/in/0001.csv", "n\n1\n")
    lake = place.connect(tdk)
    lake.register(place.code(READ))
    lake.trigger("take")
    assert lake.read("rows")["@td.file.path"].to_list() == wanted


def test_a_bad_connection_fails_the_plan_by_name_and_shows_no_key(tdk, server, lab, bucket, down):
    s3 = bucket.server
    place = Prefix(bucket)
    place.put("in/a.csv", "n\n1\n")
    lake = place.connect(tdk)
    lake.register(place.code(READ + WRITE))
    wrong_keys = s3.keys | {"secret_access_key": "hunter2"}
    printed = ""
    for changes, reading, writing in [
        ({"endpoint": down}, "SOURCE_UNAV", "DESTINATION_UNAV"),
        ({"bucket": "absent"}, "SOURCE_SETUP.*NoSuchBucket", "DESTINATION_REFUSED.*NoSuchBucket"),
        ({"credentials": wrong_keys}, "SOURCE_LOGIN", "Check the connection's credentials"),
        ({"credentials": s3.keys_allowing("s3:ListBucket")}, "s3:GetObject", "s3:PutObject"),
    ]:
        place.connect(tdk, **changes)
        read, written = failure(lake, "take"), failure(lab, "count")
        assert re.search(reading, read), read
        assert re.search(writing, written), written
        printed += read + written + lake.run("connection check", status=1).stdout
        printed += tdk.run("collection get --name files").stdout
    assert lab.versions("numbers") == []
    for secret in [
        "hunter2",
        s3.keys["secret_access_key"],
        changes["credentials"]["session_token"],
    ]:
        assert secret not in printed + server.log

    # The permissions that the errors name are enough.
    named = re.findall(r"s3:\w+", written)
    credentials = {
        "kind": "awsAccessSecretKeyCredentials",
        "apiVersion": "1.0",
        "type": "tabsdatak.conn.common.types:AwsAccessSecretKey",
        "spec": s3.keys_allowing(*set(named)),
    }
    place.connect(tdk, credentials=credentials)
    lake.run("connection check")
    lake.trigger("take")
    lab.trigger("count")
    assert place.text("latest.csv") == "n\n1\n"


def test_a_large_object_goes_up_and_down_in_bounded_memory(tdk, server, lab, bucket, sized):
    megabytes = sized(20, 400)
    place = Prefix(bucket)
    lake = place.connect(tdk)
    lake.register(
        place.code(f"""
        @subscriber(Dest(["big.csv"]), ["lab/numbers"])
        def export(numbers):
            lines = 1 if n_of(numbers) == 1 else {megabytes} * 1024
            return pl.select(line=pl.int_range(lines).cast(pl.String).str.pad_start(1023, "x"))

        @publisher(Src(["big.csv"]), ["counted"])
        def take(big: TableFrameSpec):
            return big.select(n=col("line").str.strip_chars_start("x").n_unique())
        """)
    )
    lab.trigger("count")
    lake.trigger("take")
    before = server.peak_memory()
    lab.trigger("count")
    lake.trigger("take")

    assert server.peak_memory() - before < 100 << 20
    assert lake.rows("counted") == [{"n": megabytes * 1024}]
    assert place.bucket.head(f"{place.base}big.csv")["ETag"].endswith(f'-{megabytes // 8 + 1}"')
    expected = hashlib.sha256(b"line\n")
    for number in range(megabytes * 1024):
        expected.update(f"{number:x>1023}\n".encode())
    assert hashlib.sha256(place.get("big.csv")).digest() == expected.digest()


def test_busy_servers_broken_downloads_and_lost_answers_are_retried(tdk, lab, s3, bucket):
    seen, completions = set(), []

    def fail_once(method, path, forward):
        is_first = (method, path) not in seen
        seen.add((method, path))
        if is_first and ("list-type" in path or "partNumber" in path):
            return 503, {}, b""
        status, headers, body = forward()
        if method == "POST" and "uploadId" in path:
            completions.append(status)
        is_cut = is_first and (path.endswith("a.csv") or (method == "POST" and "uploadId" in path))
        return status, headers, body[:-2] if is_cut else body

    place = Prefix(bucket)
    place.put("in/a.csv", "n\n1\n2\n")
    with relay(s3, fail_once) as endpoint:
        lake = place.connect(tdk, endpoint=endpoint)
        lake.register(place.code(READ + WRITE))
        lake.trigger("take")
        lab.trigger("count")
    assert lake.read("rows")["n"].to_list() == [1, 2]
    assert (place.text("latest.csv"), completions.count(200)) == ("n\n1\n", 1)


def test_a_write_never_replaces_that_of_a_later_delivery(tdk, lab, s3, bucket):
    """Another writer gets in at the worst moment: between the last look and the write."""
    place = Prefix(bucket)
    key = f"{place.base}latest.csv"
    intruders = []

    def intrude(method, path, forward):
        if method == "POST" and "uploadId" in path and intruders:
            contents, metadata = intruders.pop()
            bucket.put(key, contents, Metadata=metadata)
        return forward()

    with relay(s3, intrude) as endpoint:
        place.connect(tdk, endpoint=endpoint).register(place.code(WRITE))
        intruders.append(("someone else's", {}))
        lab.trigger("count")
        assert place.text("latest.csv") == "n\n1\n"

        subscriber, number = bucket.head(key)["Metadata"][STAMP].split("/")
        assert number == "1"
        intruders.append(("later", {STAMP: f"{subscriber}/3"}))
        plan = lab.launch("count")
        until(lambda: "DELIVERY_MISMATCH" in str(tdk.plan(plan)), lambda: tdk.plan(plan))
        assert (place.text("latest.csv"), tdk.plan(plan)["status"]) == ("later", "delivering")

        place.delete("latest.csv")
        assert tdk.ended(plan)["status"] == "committed"
        assert (place.text("latest.csv"), place.drafts("latest.csv")) == ("n\n2\n", [])
