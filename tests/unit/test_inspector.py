import pytest

from unit.processes import inspect_file, write_code


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "code"


def test_a_file_is_described(folder):
    write_code(
        folder,
        """
        @transformer(["a"], ["theirs"])
        def imported(a): ...

        def make(table):
            return transformer([], [table], trigger_by=TablesTrigger([]))(lambda: None)
        """,
        "sibling.py",
    )
    file = write_code(
        folder,
        """
        from sibling import imported, make
        print("noise")

        @stream_publisher(
            PostgresCdcStreamSrc(["public.t"], "s", LsnPosition(2**32 + 255),
                                 types={"c": "string"}),
            ["t"], flush_interval_mins=2)
        def publish(t): ...

        @transformer(["c/t@NEW"], ["u"], CronTrigger("@hourly"),
                     [DataQuality("u", [IsNull()], [Summary(), Enrich("rich")])])
        def transform(t, ctx): ...

        alias = transform
        made = make("v")
        """,
    )
    result = inspect_file(file)
    publish, transform, made = result["functions"]
    assert publish["stream"] == {
        "source": "PostgresCdcStreamSrc",
        "settings": {
            "tables": ["public.t"],
            "replication_slot": "s",
            "start_from": {"lsn": "1/FF"},
            "replication_slot_behavior": "create",
            "publication_name": None,
            "columns_format": "columns",
            "flatten_columns": True,
            "src_cfg": {},
            "types": {"c": "string"},
        },
        "batch": {
            "batch_min_secs": None,
            "batch_max_secs": None,
            "batch_max_rows": None,
            "batch_max_bytes": None,
            "batch_idle_secs": None,
            "flush_interval_mins": 2,
            "low_latency": False,
        },
    }
    assert transform == {
        "name": "transform",
        "kind": "transformer",
        "inputs": ["c/t@NEW"],
        "outputs": [{"table": "u", "mode": "replace", "keys": []}],
        "action_outputs": [
            {"table": "u_dq_summary", "mode": "replace", "keys": []},
            {"table": "rich", "mode": "replace", "keys": []},
        ],
        "trigger": {"cron": {"mask": "@hourly", "timezone": "UTC"}},
        "stream": None,
        "source": None,
        "destination": None,
    }
    assert (made["name"], made["trigger"]) == ("made", {"tables": []})
    [warning] = result["warnings"]
    assert warning.startswith("pipeline.py:11: flush_interval_mins is deprecated")
    assert sorted(each.name for each in folder.iterdir()) == ["pipeline.py", "sibling.py"]


def test_one_function_is_picked_from_a_file_named_like_a_library(folder):
    code = """
        import json
        first = transformer([], [json.loads('"a"')])(lambda: None)
        second = transformer([], ["b"])(lambda: None)
        """
    result = inspect_file(write_code(folder, code, "json.py"), "second")
    assert [each["name"] for each in result["functions"]] == ["second"]


@pytest.mark.parametrize(
    ("code", "function", "cause", "traceback"),
    [
        ("x = 1", [], "declares no function", ""),
        ("def f(): ...", ["f"], "f in pipeline.py is not decorated", ""),
        ("f = transformer([], ['t'])(lambda: 0)", ["g"], "has no function 'g'", ""),
        ("_f = transformer([], ['t'])(lambda: 0)", [], "not a valid function name", ""),
        ("@transformer([], ['t'])\ndef f(): ...\n" * 2, [], "f twice, on lines 8 and 10", ""),
        ("def f(:", [], "SyntaxError", 'File "pipeline.py", line 7'),
        ("import absent", [], "No module named 'absent'", 'File "pipeline.py", line 7'),
        ("raise SystemExit(3)", [], "SystemExit: 3", 'File "pipeline.py", line 7'),
    ],
)
def test_a_bad_file_gives_one_error(folder, code, function, cause, traceback):
    error = inspect_file(write_code(folder, code), *function)["error"]
    assert error["code"] == "INVALID_FUNCTION"
    assert cause in error["cause"]
    assert traceback in error["traceback"]
    assert error["traceback"].count("File ") == bool(traceback)


def test_a_decorators_error_keeps_its_code(folder):
    code = "stream_publisher(PostgresCdcStreamSrc(['t'], 's', 'full'), ['t'], batch_max_secs=5)"
    error = inspect_file(write_code(folder, code))["error"]
    assert error["code"] == "API_29"
    assert error["cause"].startswith("batch_max_secs must be")
    assert "low_latency" in error["fix"]


def test_a_missing_file_is_named(folder):
    assert "pipeline.py is not a file" in inspect_file(folder / "pipeline.py")["error"]["cause"]
