"""Benchmarks: each workload beside its limit, which is the least that the same work could cost.

    make bench                          # all of them, on a release build
    make bench ONLY=w1 ARGS='--runs 1'  # one, once
    PYTHONPATH=tests .venv/bin/python -m bench w1 --scale 0.1   # on whatever is installed

Runs of the limit and of Tabletide alternate, so that both meet the same machine, and a time is the
median of the runs. Tabletide is timed from outside, from before `tdk` starts until it has heard
that the last version is committed and durable. Every result is checked before it counts. Each
module states its method.
"""
