//! File sets: the store, Parquet files and the rules of schemas.
