"""The programs in examples/ and the demo run as they are."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import OP, Collection
from harness.client import connection_file

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


def test_billing_publishes_a_full_load_and_then_changes(tdk, db):
    db.execute(
        "CREATE TABLE clients (id int PRIMARY KEY, name text)",
        "CREATE TABLE invoices (id bigint PRIMARY KEY, client int, total numeric(12, 2))",
        "INSERT INTO clients VALUES (1, 'Ada'); INSERT INTO invoices VALUES (10, 1, 99.50)",
        "DROP ROLE IF EXISTS replicator",
        f"CREATE ROLE replicator SUPERUSER LOGIN PASSWORD '{db.password}'",
    )
    connection = (EXAMPLES / "billing.yaml").read_text()
    file = tdk.write("shop.yaml", connection.replace("postgres://127.0.0.1:5432/shop", db.uri))
    tdk.run("collection create --name shop --conn-file", file, env={"SHOP_PASSWORD": db.password})
    shop = Collection(tdk, "shop")

    shop.run("fn register --path", f"{EXAMPLES}/billing.py::billing")
    shop.wait("billing")
    db.execute("UPDATE invoices SET total = 120; INSERT INTO clients VALUES (2, 'Grace')")
    db.execute("DELETE FROM invoices")
    shop.wait("billing")

    invoices = [frame.select(OP, "id", "total").rows() for frame in shop.history("invoice_changes")]
    assert invoices == [
        [("i", 10, Decimal("99.50"))],
        [("u", 10, Decimal("120.00")), ("d", 10, None)],
    ]
    clients = [frame.select(OP, "name").rows() for frame in shop.history("client_changes")]
    assert clients == [[("i", "Ada")], [("i", "Grace")]]
    assert db.slots() == ["billing"]


@contextmanager
def demo():
    """The demo's process, which must leave no file behind."""
    with TemporaryDirectory() as scratch:
        # Under root, Postgres runs as another user.
        Path(scratch).chmod(0o755)
        with subprocess.Popen(
            [sys.executable, ROOT / "scripts" / "demo.py"],
            env=os.environ | {"PYTHONPATH": str(ROOT / "tests"), "TMPDIR": scratch},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        ) as process:
            try:
                yield process
            finally:
                process.terminate()
        assert not list(Path(scratch).iterdir())


def test_the_demo_checks_its_result_and_cleans_up():
    with demo() as process:
        output, _ = process.communicate()
    assert process.returncode == 0, output
    assert "ok  bank/accounts equals pgbench_accounts (rows: 100,000)" in output
    assert "ok  bank/overdrafts is what Postgres computes" in output
    assert "ok  the three totals are equal" in output


def test_the_demo_cleans_up_after_ctrl_c():
    with demo() as process:
        assert any("as they arrive" in line for line in process.stdout)
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate()
    assert process.returncode == 128 + signal.SIGINT, output
    assert "Traceback" not in output


def test_the_readme_runs_as_written(tdk, db):
    db.execute(
        "CREATE TABLE orders (id int PRIMARY KEY, country text, amount int)",
        "INSERT INTO orders VALUES (1, 'ES', 2), (2, 'ES', 3)",
    )
    readme = (ROOT / "README.md").read_text()
    tdk.write("shop.py", re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    template, *commands = (
        shlex.split(line, comments=True) for line in re.findall(r"^tdk (.*)", readme, re.MULTILINE)
    )
    assert "uri:" in tdk.run("", *template[: template.index(">")]).stdout
    tdk.write("shop.yaml", connection_file(db.uri, db.user, db.password))
    for command in commands:
        printed = tdk.json("", *command)
    assert printed == [{"country": "ES", "amount": 5}]
