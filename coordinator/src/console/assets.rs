//! The files of the pages, built into the program.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::Console;

macro_rules! files {
    ($($path:literal,)*) => {
        &[$((concat!("/", $path), include_str!(concat!("assets/", $path))),)*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "index.html",
    "pages/function.js",
    "pages/graph-model.js",
    "pages/graph.js",
    "pages/plans.js",
    "pages/streams.js",
    "pages/tables.js",
    "pages/workers.js",
    "parts.js",
    "plot.js",
    "style.css",
    "vendor/dagre.LICENSE.txt",
    "vendor/dagre.js",
];

pub(super) fn routes() -> Router<Console> {
    FILES.iter().fold(Router::new(), |routes, &(path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/plain; charset=utf-8",
        };
        routes.route(path.trim_end_matches("index.html"), get(([(CONTENT_TYPE, kind)], text)))
    })
}
