"""`functions`: registering and planning, beside 10,000 other functions and beside none.

The 10,000 are chains of ten, registered from ten files. The chain that is timed touches none of
them. Each time is that of a whole `tdk` command, as a median of seven; registering includes
starting Python. Registering 1,000 at once is timed for the first file and for the last.
"""

from statistics import median

from bench.measure import Times, timed, timed_plan

# No faster than the graph that they touch, give or take the noise of a short command.
TARGET = 1.25
STEP = """
    @transformer({inputs}, ["t{number}"])
    def f{number}(*inputs):
        return one({number})
"""


def chains(functions):
    inputs = ([f"t{number - 1}"] if number % 10 else [] for number in range(functions))
    return "".join(STEP.format(inputs=each, number=number) for number, each in enumerate(inputs))


def measure(bench):
    per_file = bench.scaled(1000)
    with bench.tdk("empty") as empty, bench.tdk("crowded") as crowded:
        files = [register(crowded, f"crowd{number}", per_file) for number in range(10)]
        names = (f"chain{number}" for number in range(1_000_000))
        registering = bench.alternate(
            lambda: median(register(empty, next(names), 10) for _ in range(7)),
            lambda: median(register(crowded, next(names), 10) for _ in range(7)),
        )
        labs = [tdk.collection("lab") for tdk in (empty, crowded)]
        for lab in labs:
            lab.register(chains(10))
            lab.trigger("f0")
        planning = bench.alternate(
            *(lambda lab=lab: median(timed_plan(lab, "f0") for _ in range(7)) for lab in labs)
        )
    beside = f"beside {per_file * 10:,} and none"
    return [
        Times(files[0], files[-1]).figure(f"registering {per_file:,}, last and first", TARGET),
        registering.figure(f"registering 10, {beside}", TARGET),
        planning.figure(f"a plan of 10, {beside}", TARGET),
    ]


def register(tdk, name, functions):
    collection = tdk.collection(name)
    return timed(collection.run, "fn register --path", collection.write(chains(functions)))
