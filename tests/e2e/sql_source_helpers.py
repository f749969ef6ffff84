"""What the tests of the SQL sources share."""

from e2e.common import runs

_IMPORTS = """\
from datetime import *
from decimal import Decimal

from tabsdatak.conn.mysql import *
"""


def queries(source, name, texts, arguments=""):
    """Code of a publisher that writes the result of each query to `<name><n>`, from 0."""
    slots = ", ".join(f"slot{number}" for number in range(len(texts)))
    outputs = [f"{name}{number}" for number in range(len(texts))]
    return (
        f"@publisher({source}({texts!r}, {arguments}), {outputs!r})\n"
        f"def {name}({slots}):\n    return {slots}\n"
    )


def register(collection, *functions):
    collection.register("\n".join([_IMPORTS, *functions]), "--update")


def failure(collection, name):
    """The error of a run that must fail."""
    return runs(collection.trigger(name, status=8))[name]["error"]
