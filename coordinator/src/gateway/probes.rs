//! The HTTP paths that need no token. They tell of one process, and show no data.

use std::future::ready;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tabletide_common::Result;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::{Tls, Upstream, listen, tls};

/// Serves a worker's HTTP port, until it is dropped.
pub async fn serve_probes(
    listener: TcpListener,
    tls: Option<Tls>,
    is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> Result<()> {
    let routes = routes(is_ready, || ready(tabletide_telemetry::render_metrics()));
    tokio::select! {
        () = tls::keep_renewed(tls.clone()) => Ok(()),
        served = listen::serve_http(listener, tls, routes) => served,
    }
}

pub(super) fn of_coordinator(upstream: watch::Receiver<Upstream>) -> Router {
    let leader = upstream.clone();
    routes(
        move || leader.borrow().is_known(),
        move || {
            let handle = match &*upstream.borrow() {
                Upstream::Here(routes) => Some(routes.handle.clone()),
                Upstream::Nobody | Upstream::Elsewhere(_) => None,
            };
            async move { crate::observe::metrics(handle.as_ref()).await }
        },
    )
}

fn routes<Metrics: Future<Output = String> + Send + 'static>(
    is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
    metrics: impl Fn() -> Metrics + Clone + Send + Sync + 'static,
) -> Router {
    let readiness = move || {
        ready(if is_ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        })
    };
    let metrics = move || {
        let text = metrics();
        async move { ([(CONTENT_TYPE, tabletide_telemetry::METRICS_CONTENT_TYPE)], text.await) }
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}
