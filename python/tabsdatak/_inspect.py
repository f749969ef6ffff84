"""`python -m tabsdatak._inspect FILE [FUNC] --out RESULT`: how `tdk fn register` reads a file.

RESULT gets JSON: the `functions` that the file declares and any `warnings`, or else an `error`.
"""

import argparse
import ast
import json
import os
import sys
import warnings
from collections.abc import Collection
from pathlib import Path

from tabsdatak._checks import check_name
from tabsdatak._errors import invalid
from tabsdatak._failure import describe, is_own
from tabsdatak._loader import DECORATE, declared_in, find, flush_output, load


def _inspect(file: Path, function: str | None) -> dict[str, object]:
    if not file.is_file():
        raise invalid(f"{file} is not a file", "Give the path of a Python file, as FILE[::FUNC].")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DeprecationWarning)
        module = load(file)
    declarations = {function: find(module, function)} if function else declared_in(module)
    if not declarations:
        raise invalid(f"{file.name} declares no function", DECORATE)
    for name in declarations:
        check_name("function", name)
    _check_defined_once(file, declarations)
    notes = (
        f"{Path(each.filename).relative_to(file.parent)}:{each.lineno}: {each.message}"
        for each in caught
        if is_own(each.filename, file.parent)
    )
    return {
        "warnings": list(dict.fromkeys(notes)),
        "functions": [declaration.spec(name) for name, declaration in declarations.items()],
    }


def _check_defined_once(file: Path, names: Collection[str]) -> None:
    """Python lets a second `def` replace the first, and the module keeps no trace of it."""
    with warnings.catch_warnings(action="ignore"):  # importing has already given them
        statements = ast.parse(file.read_bytes()).body
    lines: dict[str, int] = {}
    for each in statements:
        if not (isinstance(each, ast.FunctionDef) and each.name in names):
            continue
        if not any(isinstance(decorator, ast.Call) for decorator in each.decorator_list):
            continue
        if (first := lines.setdefault(each.name, each.lineno)) != each.lineno:
            raise invalid(
                f"{file.name} declares {each.name} twice, on lines {first} and {each.lineno}",
                "Give each function a name of its own.",
            )


def _main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("file", type=Path)
    parser.add_argument("function", nargs="?")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    file, out = arguments.file.parent.resolve() / arguments.file.name, arguments.out.absolute()

    os.dup2(2, 1)
    sys.stdout = sys.stderr
    sys.dont_write_bytecode = True  # leave the user's folder as it is
    try:
        if file.is_file():
            os.chdir(file.parent)  # as in a run, where included files are beside the code
        result = _inspect(file, arguments.function)
    except BaseException as error:
        failure = describe(
            error,
            file.parent,
            code="INVALID_FUNCTION",
            fix=f"Registering imports {file.name} here, so it and all it imports must load.",
        )
        result = {"error": failure}
    out.write_text(json.dumps(result))
    flush_output()
    os._exit(0)  # without waiting for threads that the file started


if __name__ == "__main__":
    _main()
