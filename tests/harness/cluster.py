"""Coordinators and workers on etcd and S3, run through the installed program.

    def test_a_plan_outlives_its_leader(new_cluster):
        cluster = new_cluster(coordinators=2, workers=2, **QUICK_FAILOVER)
        tdk = Tdk(cluster)
        cluster.leader.kill()

To break one node's connections to etcd or S3, start it behind a proxy:

    with Proxy(cluster.etcd.port) as proxy:
        cluster.coordinator.restart(TDK_ETCD=proxy.url)  # or AWS_ENDPOINT_URL
"""

import json
import re
import secrets
from contextlib import ExitStack, contextmanager

from harness.programs import reserved_port
from harness.server import Process
from harness.store import BucketStore, FolderStore, contents, parquet_files
from harness.waiting import until

# So long that a busy machine never passes for a lost one.
PATIENT = {"TDK_FAILOVER_SECS": 30}
# For a test that waits for a lease or a silent peer to time out.
QUICK_FAILOVER = {"TDK_FAILOVER_SECS": 4}


class Node(Process):
    """A coordinator or a worker. It keeps its name and its ports from one start to the next."""

    def __init__(self, role, folder, **env):
        self.name = folder.name
        self._held = [reserved_port(), reserved_port()]
        self.port, self.http_port = (each.getsockname()[1] for each in self._held)
        ports = {"TDK_PORT": self.port, "TDK_HTTP_PORT": self.http_port, "TDK_BIND": "127.0.0.1"}
        super().__init__(role, folder, **ports | env)

    def __repr__(self):
        return self.name

    def __exit__(self, *_):
        self.kill()
        for each in self._held:
            each.close()

    @property
    def url(self):
        """Where a coordinator serves gRPC."""
        return f"{self._scheme}://127.0.0.1:{self.port}"

    @property
    def http(self):
        """The URL of its HTTP port."""
        return f"{self._scheme}://127.0.0.1:{self.http_port}"

    @property
    def leads(self):
        """Whether it runs, and takes itself for the leader."""
        said = re.findall(r"\b(leading|standing by)\b", self.recent_log)
        return self.running and not self.asleep and said[-1:] == ["leading"]


class Cluster:
    """Nodes inside `folder`, with a prefix of their own in `etcd` and their store in `bucket`.

    Keyword arguments are environment variables for every node; a node's `env` is its own. As a
    whole it does what a `Server` does, so that one test serves both.
    """

    def __init__(self, folder, etcd, bucket, coordinators=1, workers=1, **env):
        self.folder = folder
        self.home = folder / "home"
        self.etcd = etcd
        self.prefix = etcd.new_prefix()
        self.bucket = bucket
        self.store = BucketStore(bucket, "store")
        self.env = {
            **PATIENT,
            **etcd.environment,
            **bucket.server.environment,
            "TDK_ETCD_PREFIX": self.prefix,
            "TDK_STORE": self.store.url,
            "TDK_WORKER_TOKEN": secrets.token_hex(20),
            **env,
        }
        # Workers get neither.
        self.keys = {
            name: self.env.pop(name, secrets.token_hex(20))
            for name in ("TDK_ADMIN_TOKEN", "TDK_SECRET_KEY")
        }
        self.coordinators = []
        self.workers = []
        self.home.mkdir(parents=True, exist_ok=True)
        for _ in range(coordinators):
            self.new_coordinator()
        for _ in range(workers):
            self.new_worker()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        for node in self.nodes:
            node.__exit__()

    def new_coordinator(self, **env):
        """One more, yet to be started."""
        folder = self.folder / f"coordinator{len(self.coordinators) + 1}"
        self.coordinators.append(Node("coordinator", folder, **self.env | self.keys | env))
        (self.home / "login.json").write_text(json.dumps(self.login))
        return self.coordinators[-1]

    def new_worker(self, **env):
        """One more, yet to be started."""
        folder = self.folder / f"worker{len(self.workers) + 1}"
        self.workers.append(Node("worker", folder, **self.env | {"TDK_NAME": folder.name} | env))
        return self.workers[-1]

    @property
    def login(self):
        """The `server` and `token` that `tdk` uses. It knows every coordinator."""
        servers = ",".join(node.url.removeprefix("http://") for node in self.coordinators)
        trust = {"tls_ca": str(self.env["TDK_TLS_CA"])} if "TDK_TLS_CA" in self.env else {}
        return {"server": servers, "token": self.keys["TDK_ADMIN_TOKEN"]} | trust

    @property
    def nodes(self):
        return self.coordinators + self.workers

    def node(self, name):
        [node] = [node for node in self.nodes if node.name == name]
        return node

    @property
    def coordinator(self):
        """The only one."""
        [node] = self.coordinators
        return node

    @property
    def worker(self):
        """The only one."""
        [node] = self.workers
        return node

    @property
    def leader(self):
        """Waits until exactly one coordinator leads."""

        def alone():
            leaders = [node for node in self.coordinators if node.leads]
            return len(leaders) == 1 and leaders[0]

        return until(alone, "one coordinator to lead")

    @property
    def standby(self):
        """The coordinator, of two, that does not lead."""
        [node] = set(self.coordinators) - {self.leader}
        return node

    @property
    def http(self):
        return self.leader.http

    @property
    def running(self):
        return all(node.running for node in self.nodes)

    @property
    def log(self):
        return "".join(node.log for node in self.nodes)

    def start(self, **env):
        for nodes in (self.coordinators, self.workers):
            for node in [node.launch(**env) for node in nodes]:
                node.wait_until_ready()
        return self

    def stop(self):
        """Shut down the workers and then the coordinators, and return the worst exit status."""
        return max((node.stop() for node in reversed(self.nodes) if node.running), key=abs)

    def kill(self):
        """`kill -9`. All are frozen first, so that none of them sees another go."""
        for node in self.nodes:
            if node.running:
                node.pause()
        for node in self.nodes:
            node.kill()

    def restart(self, **env):
        self.kill()
        return self.start(**env)

    def wait_for_exit(self):
        """Wait until a node ends, as at an `abort` failpoint; kill the rest; return its status."""
        ended = until(lambda: [node for node in self.nodes if not node.running], "a node to end")
        self.kill()
        return ended[0].wait_for_exit()

    @contextmanager
    def paused(self, failpoint):
        """Hold whatever reaches `failpoint` on any node."""
        with ExitStack() as pauses:
            for node in self.nodes:
                pauses.enter_context(node.paused(failpoint))
            yield

    def stored_files(self):
        """The Parquet files in its store, committed or not."""
        return parquet_files(self.store)

    def everything_kept(self):
        """The bytes of all that it has in etcd, in the store and on its nodes. Stop it first."""
        in_etcd = b"".join(self.etcd.dump(self.prefix).values())
        return in_etcd + contents(self.store, *(FolderStore(node.home) for node in self.nodes))

    def peak_memory(self):
        """The sum of its nodes' peaks."""
        return sum(node.peak_memory() for node in self.nodes)
