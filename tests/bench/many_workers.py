"""`workers`: 20 independent plans that each wait a second, on four workers and on one.

Each worker has one slot. The time runs from starting 20 `tdk fn trigger` at once until the last has
seen its plan commit, after one round that is not timed. The cluster of one worker stands as the
limit.
"""

from concurrent.futures import ThreadPoolExecutor

from bench.measure import Figure, seconds, timed

PLANS = 20
WORKERS = 4
TARGET = 3.5
WAITER = """
    @transformer([], ["t{number}"])
    def wait{number}():
        time.sleep({secs})
        return one({number})
"""


def measure(bench):
    with (
        bench.cluster("one", TDK_SLOTS=1) as one,
        bench.cluster("many", workers=WORKERS, TDK_SLOTS=1) as many,
    ):
        slow, fast = (warm_functions(tdk, secs=bench.scale) for tdk in (one, many))
        times = bench.alternate(lambda: timed(run_all, slow), lambda: timed(run_all, fast))
    gain = times.limit / times.ours
    what = f"{PLANS} plans that wait {bench.scale:g} s, on {WORKERS} workers against one"
    against = seconds(times.limit), f"{gain:.2f}x sooner", f"at least {TARGET}x"
    return [Figure(what, seconds(times.ours), *against, met=gain >= TARGET)]


def warm_functions(tdk, secs):
    lab = tdk.collection("lab")
    lab.register("".join(WAITER.format(number=number, secs=secs) for number in range(PLANS)))
    run_all(lab)
    return lab


def run_all(lab):
    with ThreadPoolExecutor(PLANS) as pool:
        plans = pool.map(lab.trigger, [f"wait{number}" for number in range(PLANS)])
        assert [plan["status"] for plan in plans] == ["committed"] * PLANS
