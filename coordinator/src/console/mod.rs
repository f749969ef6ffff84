//! The web console: static pages, and the JSON that they read. That JSON is no public API.
//!
//! Every route is a `GET` that changes nothing, so a request forged by another site has no effect.

mod answer;
mod assets;
mod graph;
mod live;
mod plans;
mod rows;
mod samples;
mod sign_in;
mod streams;
mod tables;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use serde::Deserialize;
use tabletide_common::Name;

use self::samples::Samples;
use crate::api::{Api, Keys};

/// Trusted Types with no policy make the browser refuse to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The length of a list that is not to be cut.
const ALL: u32 = 1_000_000;

#[derive(Clone)]
struct Console {
    api: Api,
    keys: Keys,
    samples: Arc<Samples>,
}

/// The query of a request. Each route reads the fields that it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    collection: String,
    /// A table's may end in `@version`.
    name: String,
    plan: String,
    status: String,
    limit: u32,
}

impl Asked {
    fn subject(&self) -> Name {
        Name::new(&self.collection, self.name.split('@').next().unwrap_or_default())
    }
}

/// Also starts sampling the streams, until the routes are dropped.
pub(crate) fn routes(api: Api, keys: Keys) -> Router {
    let console = Console { samples: Samples::start(api.clone()), api, keys };
    assets::routes()
        .route("/api/changes", get(live::changes))
        .route("/api/server", get(live::server))
        .route("/api/graph", get(graph::all))
        .route("/api/function", get(graph::function))
        .route("/api/tables", get(tables::list))
        .route("/api/table", get(tables::one))
        .route("/api/table/rows", get(tables::rows))
        .route("/api/table/lineage", get(tables::lineage))
        .route("/api/table/quality", get(tables::quality))
        .route("/api/plans", get(plans::list))
        .route("/api/plan", get(plans::one))
        .route("/api/plan/logs", get(plans::logs))
        .route("/api/streams", get(streams::list))
        .route("/api/stream", get(streams::one))
        .route("/api/stream/logs", get(streams::logs))
        .route_layer(from_fn_with_state(console.clone(), sign_in::guard))
        .route(sign_in::PATH, get(sign_in::enter))
        .layer(map_response(harden))
        .with_state(console)
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
