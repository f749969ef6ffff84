"""The manual's blocks of code, and a shell in which to follow them."""

import os
import re
import subprocess
from pathlib import Path

from harness.server import environment, installed

ROOT = Path(__file__).parents[2]


def blocks(page, heading=""):
    """The language and text of each block of a page, from a heading on."""
    text = (ROOT / page).read_text()
    start = text.index(f"# {heading}\n") if heading else 0
    return re.findall(r"^```(\w*)\n(.*?)^```", text[start:], re.DOTALL | re.MULTILINE)


def shell(script, node, cwd, path=(), **env):
    """Run commands with the settings of `node`, and return what they printed."""
    env = environment(node.home, node.env | env)
    env["PATH"] = os.pathsep.join(map(str, [installed("tdk").parent, *path, env["PATH"]]))
    command = ["bash", "-ec", script]
    ran = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, f"{script}\n{ran.stdout}{ran.stderr}"
    return ran.stdout
