"""Builds `venv` from `requirements.txt`, both in the current folder. The worker runs this.

The environment holds the function's requirements and links to the worker's `tabsdatak` and, unless
the requirements bring their own, to its Polars. So nothing else is downloaded.
"""

import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from uv import find_uv_bin


def _uv(*arguments: str) -> None:
    status = subprocess.run([find_uv_bin(), "--quiet", *arguments], check=False).returncode
    if status != 0:
        sys.exit(status)


def _polars_folders() -> set[Path]:
    """The packages and metadata of Polars and of its compiled runtimes."""
    return {
        Path(str(distribution.locate_file(file.parts[0])))
        for distribution in metadata.distributions()
        if distribution.name == "polars" or distribution.name.startswith("polars-runtime")
        for file in distribution.files or []
        if file.parts[0] != ".."
    }


def _build(venv: Path) -> None:
    _uv("venv", "--clear", "--no-project", "--python", sys.executable, str(venv))
    _uv("pip", "install", "--python", str(venv), "--requirement", "requirements.txt")
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(venv)}))
    linked = {Path(__file__).parent}
    if not (packages / "polars").exists():
        linked |= _polars_folders()
    for folder in linked:
        if not (packages / folder.name).exists():
            (packages / folder.name).symlink_to(folder)


if __name__ == "__main__":
    _build(Path("venv").absolute())
