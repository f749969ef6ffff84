"""`steps`: how the time of a plan grows from 100 trivial steps to 1,000.

A step adds 1 to a table of one row. In a chain each step reads the one before it, and in a fan
all read the first. The plan of 100 stands as the limit of the plan of 1,000.

The time is that of the whole command `tdk fn trigger`, after one plan that is not timed.
"""

from bench.measure import timed_plan

FIRST = """
    @transformer([], ["t1"])
    def step1():
        return one(1)
"""
STEP = """
    @transformer(["t{parent}"], ["t{step}"])
    def step{step}(frame):
        return frame.with_columns(col("n") + 1)
"""
# The step whose table each step reads.
SHAPES = {"chain": lambda step: step - 1, "fan": lambda step: 1}


def measure(bench):
    return [measure_shape(bench, shape) for shape in SHAPES]


def measure_shape(bench, shape):
    few = bench.scaled(100)
    with bench.tdk(shape) as tdk:
        small, large = (warm_pipeline(tdk, SHAPES[shape], steps) for steps in (few, 10 * few))
        times = bench.alternate(
            lambda: timed_plan(small, "step1"), lambda: timed_plan(large, "step1")
        )
    return times.figure(f"a {shape} of {10 * few:,} steps, against {few:,}", 12)


def warm_pipeline(tdk, parent_of, steps):
    lab = tdk.collection(f"steps{steps}")
    rest = (STEP.format(parent=parent_of(step), step=step) for step in range(2, steps + 1))
    lab.register(FIRST + "".join(rest))
    plan = lab.json("fn trigger --name step1")
    assert [run["status"] for run in plan["runs"]] == ["succeeded"] * steps
    return lab
