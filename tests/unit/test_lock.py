"""`requirements.lock` agrees with `pyproject.toml`. `scripts/lock-python` writes it anew."""

import re
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def applies(requirement, extras=()):
    marker = requirement.marker
    return not marker or any(marker.evaluate({"extra": extra}) for extra in ["", *extras])


def versions(pins):
    """The version of each `name==version` that applies to this Python."""
    pins = filter(applies, map(Requirement, pins))
    return {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pins}


def needed(requirements, extras=()):
    """These requirements and theirs, as far as the installed packages tell."""
    for requirement in map(Requirement, requirements or ()):
        if applies(requirement, extras):
            yield requirement
            yield from needed(metadata.requires(requirement.name), requirement.extras)


LOCKED = versions(
    re.findall(r"^(\w.*?) \\$", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
)


def test_the_lock_holds_all_that_the_wheel_needs_and_no_more():
    requirements = list(needed(PROJECT["project"]["dependencies"]))
    assert set(LOCKED) == {canonicalize_name(each.name) for each in requirements}
    for each in requirements:
        assert LOCKED[canonicalize_name(each.name)] in each.specifier, each


def test_the_locked_versions_are_those_that_the_tests_run_with():
    tested = versions(PROJECT["dependency-groups"]["dev"])
    direct = [canonicalize_name(Requirement(it).name) for it in PROJECT["project"]["dependencies"]]
    assert {name: LOCKED[name] for name in direct} == {name: tested[name] for name in direct}
