"""The fixtures of the end-to-end tests. `harness/` explains what they give."""

import itertools
from contextlib import ExitStack

import pytest

from harness import Cluster, Postgres, Server, Tdk
from harness.programs import reserved_port

pytest_plugins = ["harness.db2", "harness.etcd", "harness.kafka", "harness.mysql", "harness.s3"]

MARKERS = [
    "server(**env): environment variables for the server",
    "full: runs only under --full",
    "embedded: is about the embedded server itself, so --cluster leaves it out",
    "both_modes: runs on a cluster too, even without --cluster",
]
LOGS = pytest.StashKey[list]()
SHOWN_LOG_LINES = 60


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the big cases at their full size")
    parser.addoption(
        "--cluster", action="store_true", help="run the tests of a `server` on a cluster"
    )


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_modes") and not metafunc.config.option.cluster:
        metafunc.parametrize("deployment", ["embedded", "cluster"], indirect=True)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if item.get_closest_marker("full") and not config.option.full:
            return False
        if not config.option.cluster:
            return True
        has_a_server = {"deployment", "module_server"} & set(item.fixturenames)
        return has_a_server and not item.get_closest_marker("embedded")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show, with a failure, how the logs of the test's servers end."""
    report = yield
    if report.failed and report.when == "call":
        for title, server in item.stash.get(LOGS, []):
            for node in getattr(server, "nodes", [server]):
                lines = node.log.splitlines()[-SHOWN_LOG_LINES:]
                report.sections.append((f"log of {title} in {node.folder}", "\n".join(lines)))
    return report


def show_log_on_failure(request, title, server):
    request.node.stash.setdefault(LOGS, []).append((title, server))


@pytest.fixture(scope="session")
def sized(request):
    """`sized(small, full)` is `full` under `--full`, else `small`."""
    return lambda small, full: full if request.config.getoption("--full") else small


@pytest.fixture
def dead_port():
    """A loopback port that refuses connections."""
    with reserved_port() as holder:
        yield holder.getsockname()[1]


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
            show_log_on_failure(request, "Postgres", cluster)
            return cluster

        yield start


@pytest.fixture
def deployment(request):
    """What `server` is: `embedded` or `cluster`."""
    return getattr(request, "param", "cluster" if request.config.option.cluster else "embedded")


@pytest.fixture
def new_cluster(request, tmp_path):
    """Starts a `Cluster`, on the shared etcd and S3 unless it is given an `etcd` or a `bucket`."""
    numbers = itertools.count(1)
    with ExitStack() as clusters:

        def start(coordinators=1, workers=1, *, etcd=None, bucket=None, **env):
            etcd = etcd or request.getfixturevalue("etcd")
            bucket = bucket or request.getfixturevalue("s3").create_bucket()
            folder = tmp_path / f"cluster{next(numbers)}"
            cluster = Cluster(folder, etcd, bucket, coordinators, workers, **env)
            show_log_on_failure(request, "tdkserver", cluster)
            return clusters.enter_context(cluster)

        yield start


@pytest.fixture
def new_server(request, tmp_path, deployment, new_cluster):
    """Starts a fresh Tabletide, as `deployment` says. Takes environment variables by keyword."""
    numbers = itertools.count(1)
    with ExitStack() as servers:

        def start(**env):
            server = Server(tmp_path / f"server{next(numbers)}", **env)
            show_log_on_failure(request, "tdkserver", server)
            return servers.enter_context(server)

        yield new_cluster if deployment == "cluster" else start


@pytest.fixture
def server(request, new_server):
    """A running server. `@pytest.mark.server(TDK_SLOTS=4)` sets its environment."""
    env = {}
    for marker in request.node.iter_markers("server"):
        env = marker.kwargs | env
    return new_server(**env)


@pytest.fixture(scope="module")
def module_server(request, tmp_path_factory):
    """A running server that the tests of one module share."""
    folder = tmp_path_factory.mktemp("server")
    if request.config.option.cluster:
        etcd, s3 = map(request.getfixturevalue, ["etcd", "s3"])
        server = Cluster(folder, etcd, s3.create_bucket())
    else:
        server = Server(folder)
    with server:
        yield server


@pytest.fixture
def tdk(server):
    """`tdk`, logged in to `server`."""
    return Tdk(server)
