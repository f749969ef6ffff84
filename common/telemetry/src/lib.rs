//! Logs, traces and metrics.
//!
//! Traces and metrics leave the server for systems with other readers, so they hold names, counts
//! and error codes only. No log line becomes part of a span: an error's text may quote a row.

mod export;
mod logs;
mod metrics;
pub mod trace;

use std::time::Duration;

use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tabletide_common::{Code, Context, Result};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub use crate::logs::LogFormat;
pub use crate::metrics::{
    METRICS_CONTENT_TYPE, metric, new_registry, render_metrics, render_metrics_with,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A dead collector must not hold up a stop for long.
const LONGEST_FLUSH: Duration = Duration::from_secs(3);

#[must_use = "spans that wait for export are lost without `finish`"]
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
}

/// Starts logging, and tracing if the `OTEL_*` variables name a collector.
///
/// Call it once, inside a runtime that runs until [`Telemetry::finish`] has returned.
pub fn start(role: &'static str, format: LogFormat) -> Result<Telemetry> {
    let traces = export::Exporter::from_env()?.map(|exporter| trace::provider(role, exporter));
    tracing_subscriber::registry()
        .with(traces.as_ref().map(trace::layer))
        .with(logs::layer(format))
        .with(logs::filter())
        .try_init()
        .context(Code::Internal, "cannot start logging")?;

    let build = Family::<_, Gauge>::default();
    build.get_or_create(&[("role", role), ("version", VERSION)]).set(1);
    metric("build_info", "Always 1, with the role and the release of this process", build);
    Ok(Telemetry { traces })
}

impl Telemetry {
    /// Sends the spans that wait for export.
    pub async fn finish(self) {
        let Some(traces) = self.traces else { return };
        // The exporter logs its own failures.
        let _ =
            tokio::task::spawn_blocking(move || traces.shutdown_with_timeout(LONGEST_FLUSH)).await;
    }
}
