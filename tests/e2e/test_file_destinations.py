"""Subscribers that write local files and S3."""

import gzip
import io
from datetime import datetime

import polars as pl

from e2e.common import COUNT
from e2e.file_helpers import Folder, failure, place_fixture
from harness import until

place = place_fixture()

EXPORT = """
    @subscriber(Dest(["latest.csv", "all/${EXEC_PLAN_ID}/n.csv"]), ["lab/numbers"])
    def export(numbers):
        return numbers, numbers
"""


def test_every_format_is_written_and_a_fixed_path_replaced(tdk, lab, place):
    fixed = ["a b+é&%20.csv", "deep/er/n.json.gz", "n.avro", "n.parquet", "none.json"]
    place.connect(tdk).register(
        place.code(f"""
        paths = [*{fixed!r}, "at/${{TRIGGERED_ON}}_${{EXEC_PLAN_ID}}.csv", "skipped.csv"]

        @subscriber(Dest(paths, format_cfg={{"CSV": {{"separator": ";"}}}}), ["lab/numbers"])
        def export(numbers):
            rows = numbers.with_columns(lit("x").alias("@td.ours"), text=lit("=1"))
            return rows, rows, rows, rows, rows.clear(), numbers, None
        """)
    )
    dated = {}
    for n in [1, 2]:
        plan = lab.trigger("count")
        moment = datetime.fromisoformat(plan["created_at"])
        name = f"at/{moment:%Y%m%dT%H%M%S}.{moment.microsecond // 1000:03}Z_{plan['id']}.csv"
        dated[name] = f"n\n{n}\n"

    assert place.paths() == sorted([*fixed, *dated])
    assert {name: place.text(name) for name in dated} == dated
    assert place.text(fixed[0]) == "n;text\n2;'=1\n"
    assert gzip.decompress(place.get(fixed[1])) == b'{"n":2,"text":"=1"}\n'
    assert pl.read_avro(io.BytesIO(place.get("n.avro"))).rows() == [(2, "=1")]
    assert pl.read_parquet(place.get("n.parquet")).rows() == [(2, "=1")]
    assert place.get("none.json") == b""


def test_a_path_that_cannot_be_written_fails_the_plan_and_leaves_nothing(tdk, lab, place):
    place.put("first.csv", "old")
    place.put("second.csv/inside", "")
    lake = place.connect(tdk)
    code = """
        @subscriber(Dest(["first.csv", "new/folder.csv"]), ["lab/numbers"])
        def first(numbers):
            return numbers, numbers

        @subscriber(Dest([{!r}]), ["lab/numbers"])
        def second(numbers):
            return numbers
    """
    lake.register(place.code(code.format("second.csv")))
    assert '"second.csv" cannot be written: it is a folder' in failure(lab, "count")
    report = lake.run("connection check", status=1).stdout
    assert "ok     first.csv can be written" in report
    assert "UNMET  second.csv can be written" in report

    lake.register(place.code(code.format("first.csv")), "--update")
    assert "cannot both be written by one plan" in failure(lab, "count")

    assert lab.versions("numbers") == []
    assert (place.paths(), place.text("first.csv")) == (["first.csv", "second.csv/inside"], "old")
    assert place.drafts("first.csv") == place.drafts("new/folder.csv") == []


def test_a_second_destination_that_fails_takes_back_the_first(tdk, lab, place, tmp_path):
    place.connect(tdk).register(place.code(EXPORT))
    other = Folder(tmp_path / "other")
    other.connect(tdk, "other").register(other.code(EXPORT))
    (tmp_path / "outside").mkdir()
    (other.path / "all").symlink_to(tmp_path / "outside")

    assert 'the link "all" leads outside base_path' in failure(lab, "count")
    until(lambda: not place.drafts("latest.csv"), "the drafts to go")
    assert (place.paths(), lab.versions("numbers")) == ([], [])
    assert list((tmp_path / "outside").iterdir()) == []


def test_a_crash_at_any_point_delivers_once_and_leaves_no_litter(tdk, server, place):
    lab = tdk.collection("lab")
    lab.register(COUNT)
    place.connect(tdk).register(place.code(EXPORT))
    place.put("latest.csv", "n\n0\n")
    delivered = {}
    for n, point in enumerate(["after-prepare", "before-confirm", "after-confirm"], 1):
        server.restart(TDK_FAILPOINTS=f"{point}=pause")
        with server.paused(point):
            plan = lab.launch("count")
            until(lambda point=point: f"paused at failpoint {point}" in server.log, point)
            server.kill()
        is_confirmed = point == "after-confirm"
        assert place.text("latest.csv") == f"n\n{n if is_confirmed else n - 1}\n"
        assert bool(place.drafts("latest.csv")) != is_confirmed

        server.start()
        assert tdk.ended(plan)["status"] == "committed"
        delivered |= {"latest.csv": f"n\n{n}\n", f"all/{plan}/n.csv": f"n\n{n}\n"}
        assert {path: place.text(path) for path in place.paths()} == delivered
        assert not any(map(place.drafts, delivered))


def test_a_filled_in_template_passes_the_check_and_shows_no_key(tdk, bucket, tmp_path):
    keys = bucket.server.keys
    blanks = {
        "/path/to/folder": str(tmp_path),
        "BUCKET": bucket.name,
        "# endpoint: http://127.0.0.1:9000": f"endpoint: {bucket.server.endpoint}",
    }
    for system, kind in [("localfile", "LocalFileDest"), ("s3", "S3Dest")]:
        template = tdk.run("connection template --type", kind).stdout
        assert f"type: tabsdatak.conn.{system}:{kind}Conn" in template
        for blank, value in blanks.items():
            template = template.replace(blank, value)
        assert system == "localfile" or f"\n  endpoint: {bucket.server.endpoint}\n" in template
        file = tdk.write("template.yaml", template)
        env = {f"AWS_{name.upper()}": value for name, value in keys.items()}
        tdk.run(f"collection create --name {system} --conn-file", file, env=env)
        assert "can be written" in tdk.run("connection check --coll", system).stdout
        shown = tdk.run(f"collection get --name {system} -o json").stdout
        assert "base_path" in shown
        assert keys["secret_access_key"] not in shown
    assert bucket.objects() == bucket.unfinished_uploads("any-file") == []
