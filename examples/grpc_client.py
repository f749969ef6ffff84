"""Registers a function, triggers it and follows its plan, with nothing but generated stubs.

pip install grpcio grpcio-tools
mkdir stubs
python -m grpc_tools.protoc -I proto --python_out=stubs --grpc_python_out=stubs \\
    proto/tabletide/v1/*.proto
PYTHONPATH=stubs TDK_SERVER=127.0.0.1:2457 TDK_TOKEN=... python examples/grpc_client.py
"""

import os
import sys
import time
import uuid
from pathlib import Path

import grpc
from tabletide.v1 import collections_pb2, functions_pb2, plans_pb2, tables_pb2
from tabletide.v1.collections_pb2_grpc import CollectionServiceStub
from tabletide.v1.functions_pb2_grpc import FunctionServiceStub
from tabletide.v1.plans_pb2_grpc import PlanServiceStub
from tabletide.v1.tables_pb2_grpc import TableServiceStub

COLLECTION = "numbers"
CODE = b"""
import polars as pl
from tabsdatak.api import transformer

@transformer([], ["squares"])
def square():
    return pl.DataFrame({"n": [1, 2, 3]}).with_columns(square=pl.col("n") ** 2)
"""
# What the decorator declares. The server does not run the code to find out.
SPEC = functions_pb2.FunctionSpec(
    name="square",
    kind=functions_pb2.FUNCTION_KIND_TRANSFORMER,
    file="square.py",
    outputs=[functions_pb2.OutputSpec(table="squares")],
)
SIGNED = {"metadata": [("authorization", f"Bearer {os.environ['TDK_TOKEN']}")]}
OUTAGE_SECS = 30


def connect():
    scheme, _, address = os.environ.get("TDK_SERVER", "127.0.0.1:2457").rpartition("://")
    if scheme != "https":
        return grpc.insecure_channel(address)
    authority = os.environ.get("TDK_TLS_CA")
    roots = Path(authority).read_bytes() if authority else None
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(roots))


def retrying(call, request):
    """Rides through a failover. A repeat has the same `request_id`, and so no second effect."""
    deadline = None
    while True:
        try:
            return call(request, **SIGNED)
        except grpc.RpcError as error:
            deadline = deadline or time.monotonic() + OUTAGE_SECS
            if error.code() != grpc.StatusCode.UNAVAILABLE or time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def register(channel):
    collection = collections_pb2.CreateCollectionRequest(
        request_id=uuid.uuid4().hex, name=COLLECTION, update=True
    )
    retrying(CollectionServiceStub(channel).CreateCollection, collection)
    functions = functions_pb2.RegisterFunctionsRequest(
        request_id=uuid.uuid4().hex,
        collection=COLLECTION,
        functions=[SPEC],
        bundle={"files": [{"path": SPEC.file, "contents": CODE}]},
        mode=functions_pb2.REGISTER_MODE_CREATE_OR_UPDATE,
    )
    retrying(FunctionServiceStub(channel).RegisterFunctions, functions)


def trigger(channel):
    request = functions_pb2.TriggerFunctionRequest(
        request_id=uuid.uuid4().hex, collection=COLLECTION, name=SPEC.name
    )
    return retrying(FunctionServiceStub(channel).TriggerFunction, request).plan


def follow(channel, plan_id):
    """Returns the plan as it ended."""

    def watch(request, **options):
        for update in PlanServiceStub(channel).WatchPlan(request, **options):
            print(f"plan {plan_id}: {plans_pb2.PlanStatus.Name(update.plan.status)}")
        return update.plan

    return retrying(watch, plans_pb2.WatchPlanRequest(plan=plan_id))


def read(channel, plan_id):
    """The table as that plan left it, as CSV."""

    def download(request, **options):
        parts = TableServiceStub(channel).ReadTable(request, **options)
        return b"".join(part.data for part in parts).decode()

    table = tables_pb2.TableRef(collection=COLLECTION, name="squares", at={"plan": plan_id})
    request = tables_pb2.ReadTableRequest(table=table, format=tables_pb2.FILE_FORMAT_CSV)
    return retrying(download, request)


def main():
    with connect() as channel:
        register(channel)
        plan = follow(channel, trigger(channel))
        if plan.status != plans_pb2.PLAN_STATUS_COMMITTED:
            sys.exit(f"{plan.error.code}: {plan.error.cause}\n{plan.error.traceback}")
        print(read(channel, plan.id), end="")


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as error:
        sys.exit(error.details())
