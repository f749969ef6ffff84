//! The HTTP port.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tabletide_common::{Code, Context, Result};
use tokio::net::TcpListener;

use crate::actor::Handle;

pub(crate) async fn serve_http(handle: Handle, listener: TcpListener) -> Result<()> {
    let routes = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready));
    let served = axum::serve(listener, routes.with_state(handle)).await;
    served.context(Code::Unavailable, "cannot serve HTTP")
}

async fn ready(State(handle): State<Handle>) -> (StatusCode, &'static str) {
    match handle.ask(|scheduler| Ok(scheduler.workers().len())).await {
        Ok(0) => (StatusCode::SERVICE_UNAVAILABLE, "no worker is connected\n"),
        Ok(_) => (StatusCode::OK, "ready\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
    }
}
