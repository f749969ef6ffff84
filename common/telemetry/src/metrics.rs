//! The process's Prometheus metrics.

use std::sync::{LazyLock, PoisonError, RwLock};

use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::registry::{Metric, Registry};

pub const METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(|| RwLock::new(new_registry()));

/// Adds a metric to the process's, as `tabletide_NAME`. Call it once for each name.
///
/// A counter's name gets `_total`, and `help` gets its full stop.
pub fn metric<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.write().unwrap_or_else(PoisonError::into_inner).register(name, help, metric.clone());
    metric
}

/// An empty registry, for values that hold for one scrape only.
pub fn new_registry() -> Registry {
    Registry::with_prefix("tabletide")
}

/// The body of `/metrics`.
pub fn render_metrics() -> String {
    render_metrics_with(&new_registry())
}

/// The same, with `more` after the process's own.
pub fn render_metrics_with(more: &Registry) -> String {
    let own = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode_registry(&mut text, &own)
        .and_then(|()| encode_registry(&mut text, more))
        .and_then(|()| encode_eof(&mut text));
    text
}
