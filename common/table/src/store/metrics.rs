//! What this process has asked of the store.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tabletide_telemetry::metric;

type ByOperation = Family<[(&'static str, &'static str); 1], Counter>;

static REQUESTS: LazyLock<ByOperation> = LazyLock::new(|| {
    metric("store_requests", "Requests to the store, each retry included", Family::default())
});
static FAILURES: LazyLock<ByOperation> =
    LazyLock::new(|| metric("store_failures", "Store requests that failed", Family::default()));
pub(super) static READ_BYTES: LazyLock<Counter> =
    LazyLock::new(|| counter("store_read_bytes", "Bytes fetched from the store"));
pub(super) static WRITTEN_BYTES: LazyLock<Counter> =
    LazyLock::new(|| counter("store_written_bytes", "Bytes written to the store"));
pub(super) static CACHE_HITS: LazyLock<Counter> =
    LazyLock::new(|| counter("store_cache_hits", "Data files that were found in the cache"));
pub(super) static CACHE_MISSES: LazyLock<Counter> =
    LazyLock::new(|| counter("store_cache_misses", "Data files that had to be downloaded"));
pub(super) static CACHE_BYTES: LazyLock<Gauge> = LazyLock::new(|| {
    metric("store_cache_bytes", "Size of the data files in the cache", Gauge::default())
});

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Get,
    Put,
    List,
    Delete,
}

impl Operation {
    pub(super) fn counted<T, E>(self, outcome: Result<T, E>) -> Result<T, E> {
        self.add(1, outcome.is_err().into());
        outcome
    }

    pub(super) fn add(self, requests: u64, failures: u64) {
        let name = match self {
            Self::Get => "get",
            Self::Put => "put",
            Self::List => "list",
            Self::Delete => "delete",
        };
        REQUESTS.get_or_create(&[("operation", name)]).inc_by(requests);
        FAILURES.get_or_create(&[("operation", name)]).inc_by(failures);
    }
}

/// Shows every series from zero on, without which a rate misses its first rise.
pub(super) fn register() {
    for operation in [Operation::Get, Operation::Put, Operation::List, Operation::Delete] {
        operation.add(0, 0);
    }
    for counter in [&READ_BYTES, &WRITTEN_BYTES, &CACHE_HITS, &CACHE_MISSES] {
        LazyLock::force(counter);
    }
    LazyLock::force(&CACHE_BYTES);
}

fn counter(name: &'static str, help: &'static str) -> Counter {
    metric(name, help, Counter::default())
}
