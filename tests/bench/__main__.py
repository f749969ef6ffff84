"""Runs the chosen workloads and prints their figures."""

import argparse
import pkgutil
import sys
import tempfile
from pathlib import Path

from bench.measure import Bench, table

# Each is imported when it is run, as some need packages that only `make bench` installs.
WORKLOADS = {
    "w1": "backlog:many_transactions",
    "w1-merge": "backlog:into_merge",
    "w1-mysql": "mysql_backlog:many_transactions",
    "w1-cluster": "backlog:on_a_cluster",
    "w1-debezium": "backlog:beside_debezium",
    "w2": "full_load:measure",
    "w2-peers": "full_load:beside_peers",
    "w3": "chain:one_bundle",
    "w3-bundles": "chain:ten_bundles",
    "w3-dagster": "chain:beside_dagster",
    "w4": "upsert:measure",
    "w5": "messages:measure",
    "query": "query:measure",
    "deliver": "deliver:measure",
    "csv": "csv_file:measure",
    "service-log": "service_log:measure",
    "scan": "aged_scan:measure",
    "latency": "latency:measure",
    "transaction": "backlog:one_transaction",
    "steps": "many_steps:measure",
    "filter": "large_filter:measure",
    "failover": "failover:measure",
    "workers": "many_workers:measure",
    "commits": "many_commits:measure",
    "functions": "many_functions:measure",
    "idle": "idle_streams:measure",
    "soak": "soak:measure",
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's size")
    parser.add_argument(
        "--folder",
        default="/var/tmp",
        help="where Tabletide's data goes (default: /var/tmp, as /tmp may not be a disk)",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"no workload is named {unknown.pop()}: choose from {', '.join(WORKLOADS)}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be positive")
    return arguments


def main():
    arguments = parse_arguments()
    figures = []
    for name in arguments.names or WORKLOADS:
        print(f"{name}:", file=sys.stderr)
        workload = pkgutil.resolve_name(f"bench.{WORKLOADS[name]}")
        with tempfile.TemporaryDirectory(prefix="tabletide-bench-", dir=arguments.folder) as folder:
            measured = workload(Bench(Path(folder), arguments.runs, arguments.scale))
        figures += [(name, figure) for figure in measured]
    print(table(figures))
    if arguments.scale != 1:
        print(f"\nAt scale {arguments.scale:g}. The targets are meant for scale 1.")


main()
