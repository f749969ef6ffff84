"""Registering, updating and deleting functions, and what goes into their bundles."""

import os

from e2e.common import numbers, runs

PAIR = """
    @transformer(["middle"], ["end"])
    def second(middle):
        return middle

    @transformer(["numbers"], ["middle"])
    def first(numbers):
        return one(n_of(numbers) * 10)
"""


def names(collection):
    return {function["name"] for function in collection.json("fn list")}


def test_a_whole_file_is_registered_in_dependency_order(lab):
    assert list(lab.register(PAIR).items()) == [("first", "created"), ("second", "created")]
    assert {table["name"] for table in lab.json("table list")} == {"numbers", "middle", "end"}


def test_one_function_can_be_picked_from_a_file(lab):
    lab.run("fn register --path", f"{lab.write(PAIR)}::first")

    assert names(lab) == {"count", "first"}


def test_a_file_is_registered_whole_or_not_at_all(lab):
    assert "numbers" in lab.refusal(PAIR.replace('["end"]', '["end", "numbers"]'))

    assert names(lab) == {"count"}


def test_registering_again_needs_update_which_does_nothing_without_a_change(lab):
    lab.register(PAIR)
    before = lab.json("fn get --name first")

    error = lab.refusal(PAIR, bundle="main")
    changes = lab.register(PAIR, "--update")

    assert "ALREADY_EXISTS" in error
    assert "--update" in error
    assert changes == {"first": "unchanged", "second": "unchanged"}
    assert lab.json("fn get --name first") == before


def test_updated_code_takes_effect_at_the_next_run(lab):
    lab.register(PAIR)
    lab.trigger("count")

    lab.register(PAIR.replace("* 10", "* 11"), "--update")
    lab.trigger("count")
    lab.register(PAIR, "--update")
    lab.trigger("count")

    assert numbers(lab, "end") == [10, 22, 30]


def test_a_running_plan_never_mixes_old_and_new_code(lab, tdk):
    source = """
        @transformer([], ["middle"])
        def first():
            gate("first")
            return one("old")

        @transformer(["middle"], ["end"])
        def second(middle):
            return one(n_of(middle) + " old")
    """
    lab.register(source)
    plan = lab.launch("first")
    tdk.gate("first").reached()

    lab.register(source.replace("old", "new"), "--update")
    tdk.gate("first").open()
    tdk.ended(plan)
    lab.trigger("first")

    assert numbers(lab, "end") in (["old old", "new new"], ["new new", "new new"])


def test_an_update_switches_a_files_functions_together(lab):
    lab.register(PAIR)
    swapped = """
        @transformer(["numbers"], ["middle"])
        def second(numbers):
            return numbers

        @transformer(["middle"], ["end"])
        def first(middle):
            return middle
    """

    lab.register(swapped, "--update")

    assert list(runs(lab.trigger("count"))) == ["count", "second", "first"]


def test_a_bundle_holds_sibling_modules_and_included_files_only(lab, tdk):
    for name, text in {
        "rules.py": "FACTOR = 2",
        "tools/__init__.py": "",
        "tools/text.py": "def shout(text): return text.upper()",
        "data/greeting.txt": "hello",
        "notes.txt": "",
        ".hidden/private.py": "",
        "env/pyvenv.cfg": "",
        "env/lib/library.py": "",
    }.items():
        tdk.write(f"lab/main/{name}", text)
    source = """
        import rules

        @transformer([], ["greetings", "files"])
        def greet():
            from tools.text import shout
            here = Path(__file__).parent
            files = [str(path.relative_to(here)) for path in here.rglob("*.*")]
            greeting = shout((here / "data/greeting.txt").read_text()) * rules.FACTOR
            return one(greeting), one(sorted(file for file in files if "__pycache__" not in file))
    """
    lab.register(source, "--include", "data/*.txt")
    lab.trigger("greet")

    tdk.write("lab/main/rules.py", "FACTOR = 1 + 2")
    assert lab.register(source, "--include", "data/*.txt", "--update") == {"greet": "updated"}
    lab.trigger("greet")

    assert numbers(lab, "greetings") == ["HELLO" * 2, "HELLO" * 3]
    assert lab.rows("files") == [
        {
            "n": [
                "data/greeting.txt",
                "functions.py",
                "rules.py",
                "tools/__init__.py",
                "tools/text.py",
            ]
        }
    ]


def test_a_bundle_may_come_near_its_limit_but_not_pass_it(lab, tdk):
    source = """
        @transformer([], ["sizes"])
        def weigh():
            return one(Path(__file__).with_name("model.bin").stat().st_size)
    """
    model = tdk.write("lab/main/model.bin", "")
    model.write_bytes(os.urandom(17 << 20))
    assert "16 MiB" in lab.refusal(source, "--include", "*.bin", bundle="main")

    model.write_bytes(os.urandom(15 << 20))
    lab.register(source, "--include", "*.bin")
    lab.trigger("weigh")

    assert numbers(lab, "sizes") == [15 << 20]


def test_deleting_keeps_the_tables_and_another_function_may_take_them_over(lab):
    lab.register(PAIR)
    lab.trigger("count")
    assert "CONFLICT" in lab.error("table delete --name middle")

    lab.run("fn delete --name first")
    assert list(runs(lab.trigger("count"))) == ["count"]
    assert "NOT_FOUND" in lab.error("fn trigger --name first")
    heir = """
        @transformer(["numbers"], ["middle"])
        def heir(numbers):
            return numbers
    """
    lab.register(heir, bundle="heir")
    lab.trigger("count")

    assert numbers(lab, "middle") == numbers(lab, "end") == [10, 3]


def test_a_deleted_table_starts_again_from_version_one(lab):
    lab.register(PAIR)
    lab.trigger("count")
    lab.run("fn delete --name second")
    lab.run("table delete --name end")

    lab.register(PAIR, "--update")
    lab.trigger("count")

    assert [version["version"] for version in lab.versions("end")] == [1]
    assert numbers(lab, "end") == [20]
