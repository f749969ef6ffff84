"""Other tools, at the same jobs.

Each script runs in the environment of the group `peers`, and prints its seconds, without imports.
"""

import subprocess
import tempfile
from pathlib import Path

from harness.programs import server_program


def peer_secs(script, *arguments):
    command = [server_program("peers", "python"), Path(__file__).with_name(script), *arguments]
    # Debezium writes a log wherever it runs.
    with tempfile.TemporaryDirectory() as folder:
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr[-2000:]
    return float(ran.stdout.splitlines()[-1])
