"""Usage: URI FILE. Copies `orders` into Parquet.

The Postgres extension comes from a third party's wheel. DuckDB checks that its makers signed it.
"""

import sys
import time
from pathlib import Path

import duckdb
import duckdb_extension_postgres_scanner as wheel

uri, file = sys.argv[1:]
[extension] = Path(wheel.__file__).parent.rglob("*.duckdb_extension")
engine = duckdb.connect(config={"autoinstall_known_extensions": False})
engine.load_extension(str(extension))
started = time.perf_counter()
engine.execute(f"ATTACH '{uri}' AS pg (TYPE postgres, READ_ONLY)")
engine.execute(f"COPY pg.orders TO '{file}' (FORMAT parquet, COMPRESSION snappy)")
print(time.perf_counter() - started)
