"""The tutorial runs as written, and the manual's commands, links and codes exist."""

import re
import shlex
import subprocess
from functools import cache
from pathlib import Path

import pytest

from harness import Server
from harness.manual import ROOT, blocks, shell
from harness.postgres import program
from harness.server import installed

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@cache
def help_of(*words):
    command = [installed(words[0]), *words[1:], "--help"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def subcommands(*words):
    listed = help_of(*words).partition("\nCommands:\n")[2].partition("\n\n")[0]
    return set(re.findall(r"^  (\w+)", listed, re.MULTILINE)) - {"help"}


def commands(*words):
    yield words
    for name in sorted(subcommands(*words)):
        yield from commands(*words, name)


def unknown_words(line):
    """What a command line names that `--help` does not know."""
    words = shlex.split(line, comments=True)
    command, rest = words[:1], words[1:]
    while rest and rest[0] in subcommands(*command):
        command.append(rest.pop(0))
    if rest and subcommands(*command) and not rest[0].startswith("-"):
        return rest[:1]
    known = re.findall(r"--[\w-]+", help_of(*command))
    return [word for word in rest if word.startswith("--") and word.split("=")[0] not in known]


def command_lines(text):
    return re.findall(r"(?:^|`|&& |\| ) *(tdk(?:server)? [a-z-][^`\n|&<>]*)", text, re.MULTILINE)


def test_the_tutorial_runs_as_written(tmp_path, db):
    server, folder, printed = Server(tmp_path / "server"), tmp_path, ""
    database = db.uri.replace("://", f"://{db.user}:{db.password}@")
    try:
        for language, text in blocks("docs/tutorial.md"):
            if language == "sh":
                printed = shell(
                    text, server, folder, [Path(program("psql")).parent], DATABASE=database
                )
                folder = tmp_path / "shop"
            elif language == "text":
                shown = re.findall(r"[\w-]*\w", printed)
                assert shown[-len(text.split()) :] == text.split()
            else:
                (folder / text.split()[1]).write_text(text)
    finally:
        server.run("stop", status=None)


@pytest.mark.parametrize("name", ["tdk", "tdkserver"])
def test_every_command_has_an_example_and_is_in_the_manual(name):
    manual = "".join(page.read_text() for page in PAGES)
    for words in commands(name):
        example = help_of(*words).partition("\nExample")[2]
        assert " ".join(words) in example, words
        assert not any(map(unknown_words, command_lines(example))), words
        assert " ".join(words[1:]) in manual, words
        for flag in re.findall(r"^ +(?:-\w, )?(--[\w-]+)", help_of(*words), re.MULTILINE):
            assert flag in (*re.findall(r"--[\w-]+", manual), "--version"), (words, flag)


def test_every_command_in_the_manual_exists():
    lines = [line for page in PAGES for line in command_lines(page.read_text())]
    assert len(lines) > 50
    assert [line for line in lines if unknown_words(line)] == []


def test_every_link_leads_somewhere_and_every_page_is_linked():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    linked = set()
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)
            if page.name == "README.md":
                linked.add(target)
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_every_error_code_is_explained():
    source = (ROOT / "common/src/error.rs").read_text()
    codes = set(re.findall(r'"([A-Z][A-Z_\d]+)"', source))
    assert len(codes) > 30
    assert codes <= set(re.findall(r"`(\w+)`", (ROOT / "docs/errors.md").read_text()))
