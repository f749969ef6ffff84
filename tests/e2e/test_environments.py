"""What a function finds around it: its own modules, secrets and packages, and no other's."""

import zipfile

import pytest

from e2e.common import numbers, runs

# With one slot, whatever could be shared between runs is.
pytestmark = pytest.mark.server(TDK_SLOTS=1)

SECRET = "s3cret-9d41c07be2"
USES_GREETER = """
    @transformer([], ["{name}"])
    def {name}():
        import greeter
        return one(greeter.VERSION)
"""


def test_runners_stay_warm(lab, tdk):
    lab.register("""
        @transformer([], ["out"])
        def often():
            visit("often")
    """)

    for _ in range(5):
        lab.trigger("often")

    assert len(set(tdk.gate("often").visitors)) < 3


def test_module_state_never_reaches_another_bundle(lab, tdk):
    for name in ("ant", "bee"):
        tdk.write(f"lab/{name}/shared.py", f"OWNER = {name!r}; callers = set()")
        source = f"""
            import json, shared

            @transformer([], ["{name}"])
            def {name}():
                shared.callers.add("{name}")
                vars(json).setdefault("callers", set()).add("{name}")
                os.environ.setdefault("FIRST_CALLER", "{name}")
                return one(" ".join(
                    [shared.OWNER, *shared.callers, *json.callers, os.environ["FIRST_CALLER"]]
                ))
        """
        lab.register(source, bundle=name)

    for name in ("ant", "bee", "ant", "bee"):
        lab.trigger(name)

    assert numbers(lab, "ant") == ["ant ant ant ant"] * 2
    assert numbers(lab, "bee") == ["bee bee bee bee"] * 2


def test_a_secret_is_set_for_its_function_alone_and_masked_in_logs(lab, tdk):
    file = lab.write("""
        @transformer([], ["lengths"])
        def trusted():
            key = os.environ["API_KEY"]
            print("the key is", key)
            for letter in key:
                os.write(1, letter.encode())
            assert not is_open("broken"), f"{key} was refused"
            return one(len(key))

        @transformer(["lengths"], ["leaks"])
        def neighbour(lengths):
            return one("API_KEY" in os.environ)
    """)
    lab.run("fn register --path", f"{file}::trusted", "--secret=API_KEY", env={"API_KEY": SECRET})
    lab.run("fn register --path", f"{file}::neighbour")

    committed = lab.trigger("trusted")
    tdk.gate("broken").open()
    failed = lab.trigger("trusted", status=8)

    assert (numbers(lab, "lengths"), numbers(lab, "leaks")) == ([len(SECRET)], [False])
    assert "the key is ***" in tdk.logs(committed["id"])["lab/trusted"]
    assert "*** was refused" in runs(failed)["trusted"]["error"]
    assert SECRET not in f"{failed} {tdk.logs(committed['id'])} {tdk.logs(failed['id'])}"


def test_a_secret_stays_through_updates_until_it_is_replaced(lab):
    source = """
        @transformer([], ["lengths"])
        def trusted():
            return one(len(os.environ["API_KEY"]))
    """
    assert "API_KEY" in lab.refusal(source, "--secret", "API_KEY")
    lab.register(source, "--secret", "API_KEY", env={"API_KEY": "x" * 10})
    lab.register(source.replace("len(", "0 + len("), "--update")
    lab.trigger("trusted")

    lab.run("fn update --name trusted --secret API_KEY", env={"API_KEY": "x" * 20})
    lab.trigger("trusted")

    assert numbers(lab, "lengths") == [10, 20]


@pytest.mark.both_modes
def test_a_runner_inherits_no_credential_of_the_server(lab, server):
    # A cluster's worker has real ones.
    names = ["TDK_TOKEN", "TDK_WORKER_TOKEN", "AWS_SECRET_ACCESS_KEY"]
    credentials = {name: server.env.get(name, SECRET) for name in names}
    server.restart(**credentials)
    lab.register("""
        @transformer([], ["environment"])
        def snoop():
            return one(repr(os.environ))
    """)

    lab.trigger("snoop")

    [inherited] = numbers(lab, "environment")
    assert [name for name, value in credentials.items() if value in inherited] == []


def greeter_wheel(tdk, version):
    """Build a wheel of the module `greeter`, so that no package index is needed."""
    path = tdk.folder / f"greeter-{version}-py3-none-any.whl"
    info = f"greeter-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("greeter.py", f"VERSION = {version!r}\n")
        metadata = f"Metadata-Version: 2.1\nName: greeter\nVersion: {version}\n"
        wheel.writestr(f"{info}/METADATA", metadata)
        tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        wheel.writestr(f"{info}/WHEEL", tags)
        wheel.writestr(f"{info}/RECORD", "")
    return path


def register_requiring(lab, name, requirement):
    file = lab.tdk.write(f"{name}.txt", f"--no-index\n{requirement}\n")
    lab.register(USES_GREETER.format(name=name), "--requirements", file, bundle=name)


def test_requirements_give_a_function_an_environment_that_is_built_once(lab, tdk, server):
    wheels = {"old": greeter_wheel(tdk, "1.0"), "new": greeter_wheel(tdk, "2.0")}
    for name, wheel in wheels.items():
        register_requiring(lab, name, wheel)
        lab.trigger(name)
    lab.register(USES_GREETER.format(name="bare"))

    wheels["old"].unlink()
    server.restart()
    lab.trigger("old")

    assert (numbers(lab, "old"), numbers(lab, "new")) == (["1.0", "1.0"], ["2.0"])
    assert "No module named 'greeter'" in runs(lab.trigger("bare", status=8))["bare"]["error"]


def test_a_requirement_that_cannot_be_installed_fails_its_run_until_it_can(lab, tdk):
    register_requiring(lab, "needy", f"--find-links {tdk.folder}\ngreeter==3.0")

    error = runs(lab.trigger("needy", status=8))["needy"]["error"]

    assert error.startswith("ENVIRONMENT")
    assert "greeter" in error
    assert lab.trigger("count")["status"] == "committed"
    greeter_wheel(tdk, "3.0")
    lab.trigger("needy")
    assert numbers(lab, "needy") == ["3.0"]
