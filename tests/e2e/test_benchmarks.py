"""The benchmarks still run, and their own checks hold. Their times mean nothing at this size.

`w4`, `commits` and those beside other tools are left out: they need what `make bench` installs.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# They start their own servers, so --cluster would only repeat them.
pytestmark = pytest.mark.embedded
SLOWER = ["w1-cluster", "failover", "workers", "functions", "idle", "soak"]


@pytest.mark.parametrize(
    "workload",
    [
        "w1",
        "w1-merge",
        "w1-mysql",
        "w2",
        "w3",
        "w3-bundles",
        "w5",
        "query",
        "deliver",
        "csv",
        "service-log",
        "scan",
        "latency",
        "transaction",
        "steps",
        "filter",
        *(pytest.param(name, marks=pytest.mark.full) for name in SLOWER),
    ],
)
def test_a_workload_runs_at_a_tiny_scale(workload, tmp_path):
    ran = subprocess.run(
        [
            sys.executable,
            "-m",
            "bench",
            workload,
            "--scale=0.005",
            "--runs=1",
            "--folder",
            tmp_path,
        ],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
        check=False,
    )

    assert ran.returncode == 0, ran.stderr
    assert f"| {workload} " in ran.stdout
