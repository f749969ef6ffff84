"""Fits Polars to a run's memory limit, which the worker enforces.

Left alone, Polars sizes its buffers by the machine: with 16 threads, a plain filter reads more than
a gigabyte ahead, and a sort spills only when the whole machine runs short.
"""

import functools
import os

import polars as pl

# A row group in flight is held as read, as decoded, as transformed and as encoded.
_BYTES_PER_ROW_GROUP = 512 << 20
# The rest is for the interpreter, those row groups, and what the allocator has yet to give back.
_SHARE_BEFORE_SPILLING = 0.4


@functools.lru_cache(maxsize=1)
def fit_to(limit_bytes: int) -> None:
    row_groups = min(limit_bytes // _BYTES_PER_ROW_GROUP, 2 * pl.thread_pool_size())
    budget_mb = int(limit_bytes * _SHARE_BEFORE_SPILLING) >> 20
    os.environ["POLARS_ROW_GROUP_PREFETCH_SIZE"] = str(max(row_groups, 1))
    os.environ["POLARS_OOC_MEMORY_BUDGET_MB"] = str(max(budget_mb, 1))
    pl.Config.reload_env_vars()
