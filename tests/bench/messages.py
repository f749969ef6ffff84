"""`w5`: a million JSON messages in one partition, to a committed version.

The limit is a Python consumer: confluent-kafka, Polars' `read_ndjson` on each 50,000 messages, and
one Parquet file. It runs in a process of its own, and its imports are not counted. Our time runs
from the start of `tdk stream enable` to the end of `tdk stream wait`, and our CPU is that of
`tdkserver` and its runners meanwhile. Both results must equal the source.

The stand-in broker ignores fetch limits and sends the whole partition as one answer. So neither
side can overlap fetching with parsing, and the memory figure says nothing about a real broker.
"""

import hashlib
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import polars as pl
from confluent_kafka import Consumer, Producer, TopicPartition

from bench import orders
from bench.measure import PATIENCE_SECS, Figure, Times, mebibytes
from harness.kafka import Kafka, publish
from harness.tables import Code

SCHEMA = {
    "id": pl.Int64,
    "customer_id": pl.Int32,
    "status": pl.String,
    "amount": pl.Decimal(12, 2),
    "created_at": pl.Datetime("us", "UTC"),
    "note": pl.String,
    "paid": pl.Boolean,
    "score": pl.Float64,
}
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.6fZ"
WHOLE_PARTITION = {"receive.message.max.bytes": 1_000_000_000}
AT_ONCE = 50_000


def measure(bench):
    count = bench.scaled(1_000_000)
    source = generate(count)
    their_cpu, our_cpu, peaks = [], [], []

    def theirs():
        file = bench.folder / "consumer.parquet"
        config = kafka.client_config(group_id="w5", enable_auto_commit=False) | WHOLE_PARTITION
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            elapsed, cpu = process.submit(consume, config, "orders", count, file).result()
        assert pl.read_parquet(file).equals(source)
        their_cpu.append(cpu)
        return elapsed

    def ours():
        with bench.tdk(f"server{len(peaks)}") as tdk:
            shop = disabled_stream(tdk, kafka)
            before = cpu_seconds(tdk.server.pid)
            elapsed = orders.timed_stream(shop, "stream enable", count)
            our_cpu.append(cpu_seconds(tdk.server.pid) - before)
            peaks.append(tdk.server.peak_memory())
            assert shop.read("orders").select(*SCHEMA).equals(source)
        return elapsed

    with Kafka() as kafka:
        produce(kafka, kafka.create_topic("orders"), source)
        times = bench.alternate(theirs, ours)
    cpu = Times(median(their_cpu), median(our_cpu))
    memory = "tdkserver's peak memory, with the whole partition in one fetch"
    return [
        times.figure(f"{count:,} JSON messages", 0.75),
        cpu.figure("CPU for them", 1),
        Figure(memory, mebibytes(max(peaks)), "", "", "none", met=True),
    ]


def generate(count):
    """The rows of `gen` in `orders.py`."""
    i = pl.col("id")
    start = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp()) * 1_000_000
    notes = [f"note no {hashlib.md5(b'%d' % n).hexdigest()}" for n in range(1, count + 1)]
    rows = pl.DataFrame({"id": range(1, count + 1), "note": notes}).with_columns(
        customer_id=i * 7919 % 100_000,
        status=(i % 4).replace_strict(dict(enumerate(["new", "paid", "shipped", "cancelled"]))),
        amount=(i * 104_729 % 10_000_000).cast(pl.Decimal(12, 2)) / 100,
        created_at=start + i * 1_000_001,
        paid=i % 3 == 0,
        score=(i * 48_271 % 2_147_483_647) / 2_147_483_647,
    )
    return rows.select(*SCHEMA).cast(SCHEMA)


def produce(kafka, topic, rows):
    producer = Producer(kafka.client_config(linger_ms=50))
    plain = rows.with_columns(
        pl.col("amount").cast(pl.String).cast(pl.Float64),
        pl.col("created_at").dt.to_string(TIME_FORMAT),
    )
    for some in plain.iter_slices(AT_ONCE):
        for line in some.write_ndjson().splitlines():
            producer.produce(topic, line)
        assert producer.flush(PATIENCE_SECS) == 0


def consume(config, topic, count, file):
    """The seconds that it took, on the clock and on the CPU."""
    started, cpu_started = time.perf_counter(), time.process_time()
    consumer, frames = Consumer(config), []
    consumer.assign([TopicPartition(topic, 0, 0)])
    while count:
        if messages := consumer.consume(min(AT_ONCE, count), 1.0):
            frames.append(parse(b"\n".join([message.value() for message in messages])))
            count -= len(messages)
    pl.concat(frames).write_parquet(file, compression="snappy")
    spent = time.perf_counter() - started, time.process_time() - cpu_started
    consumer.close()
    return spent


def parse(lines):
    plain = pl.read_ndjson(lines, schema=SCHEMA | {"amount": pl.Float64, "created_at": pl.String})
    return plain.with_columns(
        pl.col("amount").cast(SCHEMA["amount"]),
        pl.col("created_at").str.to_datetime(TIME_FORMAT, time_unit="us", time_zone="UTC"),
    )


def disabled_stream(tdk, kafka):
    """Its function has run once, on another topic, so that its runner has started."""
    shop = kafka.collection(tdk, "shop", conn_cfg=WHOLE_PARTITION)
    schema = Code(f"eval({repr(SCHEMA)!r}, vars(pl))")
    arguments = {"output": "orders", "schema": schema, "rules": orders.ONE_BATCH}
    other = kafka.create_topic()
    produce(kafka, other, generate(1))
    publish(shop, topic=other, **arguments)
    shop.wait()
    shop.run("stream disable --name feed")
    publish(shop, "--update", topic="orders", **arguments)
    return shop


def cpu_seconds(pid):
    """Of a process and all below it, ended ones included."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [child for listed in lists for child in listed.read_text().split()]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))
