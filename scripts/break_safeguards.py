"""Breaks each safeguard in turn, and shows which check of the simulation catches it.

It edits the source in place, and puts it back. Run it on a clean checkout, after `make setup`.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SIMULATION = ["cargo", "test", "--workspace", "--lib", "the_promises_hold_under_faults"]
# A file, the safeguard in it, and what takes its place.
SAFEGUARDS = {
    "the epoch check": (
        "coordinator/catalog/src/decide/streams.rs",
        "stream.epoch == epoch && stream.worker.is_some()",
        "stream.worker.is_some()",
    ),
    "acknowledging only after the log": (
        "coordinator/src/scheduler/readers.rs",
        "self.journal.then(reader.worker.deferred(order::Kind::UpdateStream(update)));",
        "reader.worker.deferred(order::Kind::UpdateStream(update))();",
    ),
    "the commit's precondition": (
        "coordinator/catalog/src/decide/follow_up.rs",
        "=> self.catalog.pins_hold(plan),",
        "=> true,",
    ),
    "the delivery number": (
        "worker/connectors/api/src/delivery.rs",
        "return Ok(false);",
        "return Ok(true);",
    ),
    "the collector's ownership rule": (
        "coordinator/src/upkeep/collector.rs",
        "is_some_and(|owner| snapshot.has_ended(owner))",
        "is_some()",
    ),
    "deleting from a compaction what was deleted meanwhile": (
        "common/table/src/incremental/rewrite.rs",
        "&*files[at].deleted - &*input.deleted",
        "&*files[at].deleted - &*files[at].deleted",
    ),
}


def catcher(file, safeguard, broken):
    """The seed and the message of the check that fails, or `None`."""
    source = file.read_text()
    assert source.count(safeguard) == 1, f"{file} no longer has {safeguard!r}"
    try:
        file.write_text(source.replace(safeguard, broken))
        ran = subprocess.run(SIMULATION, cwd=ROOT, capture_output=True, text=True, check=False)
    finally:
        file.write_text(source)
    assert "running 1 test" in ran.stdout, ran.stderr
    found = re.search(r"panicked at [^\n]*\n([^\n]{,150}).*SEEDS=(\d+)", ran.stdout, re.DOTALL)
    return found and f"seed {found[2]}: {found[1]}"


def main():
    missed = False
    for name, (path, safeguard, broken) in SAFEGUARDS.items():
        caught = catcher(ROOT / path, safeguard, broken)
        print(f"{name}: {caught or 'NOT CAUGHT'}", flush=True)
        missed |= not caught
    sys.exit(missed)


main()
