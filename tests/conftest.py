"""The fixtures of the end-to-end tests. `harness/` explains what they give."""

import itertools
from contextlib import ExitStack

import pytest

from harness import Postgres, Server, Tdk

pytest_plugins = ["harness.db2", "harness.kafka", "harness.mysql", "harness.s3"]

LOGS = pytest.StashKey[dict]()
SHOWN_LOG_LINES = 60


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the big cases at their full size")


def pytest_configure(config):
    config.addinivalue_line("markers", "server(**env): environment variables for the server")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show, with a failure, how the logs of the test's servers end."""
    report = yield
    if report.failed and report.when == "call":
        for title, server in item.stash.get(LOGS, {}).items():
            lines = server.log.splitlines()[-SHOWN_LOG_LINES:]
            report.sections.append((title, "\n".join(lines)))
    return report


def show_log_on_failure(request, title, server):
    request.node.stash.setdefault(LOGS, {})[title] = server


@pytest.fixture(scope="session")
def sized(request):
    """`sized(small, full)` is `full` under `--full`, else `small`."""
    return lambda small, full: full if request.config.getoption("--full") else small


@pytest.fixture(scope="session")
def postgres():
    """The cluster that tests share. A test that would disturb it uses `new_postgres`."""
    with Postgres() as cluster:
        yield cluster


@pytest.fixture
def db(postgres):
    """An empty database in the shared cluster."""
    database = postgres.create_database()
    yield database
    database.drop()


@pytest.fixture
def new_postgres(request):
    """Starts a cluster for this test alone. Takes the arguments of `Postgres`."""
    with ExitStack() as clusters:

        def start(*arguments, **options):
            cluster = clusters.enter_context(Postgres(*arguments, **options))
            show_log_on_failure(request, f"log of Postgres in {cluster.folder}", cluster)
            return cluster

        yield start


@pytest.fixture
def new_server(request, tmp_path):
    """Starts a Tabletide server on a fresh home. Takes environment variables by keyword."""
    numbers = itertools.count(1)
    with ExitStack() as servers:

        def start(**env):
            server = Server(tmp_path / f"server{next(numbers)}", **env)
            show_log_on_failure(request, f"log of tdkserver in {server.folder}", server)
            return servers.enter_context(server)

        yield start


@pytest.fixture
def server(request, new_server):
    """A running server. `@pytest.mark.server(TDK_SLOTS=4)` sets its environment."""
    env = {}
    for marker in request.node.iter_markers("server"):
        env = marker.kwargs | env
    return new_server(**env)


@pytest.fixture
def tdk(server):
    """`tdk`, logged in to `server`."""
    return Tdk(server)
