//! Takes a call to whoever leads, and ends it when that changes.

use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use http::HeaderValue;
use http::header::HOST;
use tabletide_common::{Code, Error};
use tokio::sync::watch;
use tower::ServiceExt;

use super::forward::{FORWARDED_FOR_HOST, Link};
use crate::api::{self, Protocol, WORKER_SERVICE};

/// Enough for an election and for the winner to load its catalog.
const WAIT_FOR_LEADER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Target {
    Nobody,
    Here(api::Routes),
    Elsewhere(Link),
}

#[derive(Clone)]
pub(super) struct Relay(pub watch::Receiver<Target>);

impl Relay {
    /// Takes every call that `local` has no route for.
    pub(super) fn behind(&self, local: Router, protocol: Protocol) -> Router {
        let relay = self.clone();
        local.fallback(move |request: Request| relay.clone().pass(protocol, request))
    }

    pub(super) async fn pass(mut self, protocol: Protocol, mut request: Request) -> Response {
        let known = self.0.wait_for(|target| !matches!(target, Target::Nobody));
        drop(tokio::time::timeout(WAIT_FOR_LEADER, known).await);
        let target = self.0.borrow_and_update().clone();

        // One hop at most, so that two standbys cannot pass a call round. A worker is alive while
        // its connection is, so that connection must be to the leader itself.
        let may_forward = !request.headers().contains_key(FORWARDED_FOR_HOST)
            && !request.uri().path().starts_with(WORKER_SERVICE);
        restore_host(&mut request);
        let answer = async move {
            match target {
                Target::Here(api::Routes { grpc, http, .. }) => {
                    let routes = if protocol == Protocol::Grpc { grpc } else { http };
                    let Ok(response) = routes.oneshot(request).await;
                    Ok(response)
                }
                Target::Elsewhere(link) if may_forward => link.forward(protocol, request).await,
                Target::Elsewhere(_) => Err(unavailable("this coordinator does not lead")),
                Target::Nobody => Err(Code::Unavailable
                    .because("no coordinator leads at the moment")
                    .fix("Try again. If it lasts, check that the coordinators reach etcd.")),
            }
        };
        let answer = async move { answer.await.unwrap_or_else(|error| protocol.refuse(error)) };
        protocol.until(self.changed(), answer).await
    }

    async fn changed(mut self) -> Error {
        unavailable(match self.0.changed().await {
            Ok(()) => "the leader has changed",
            Err(_) => "the server is stopping",
        })
    }
}

fn unavailable(cause: &str) -> Error {
    Code::Unavailable.because(cause).fix("Try again.")
}

/// Leaves in `Host` the name that the client called, by whichever version of HTTP and whichever
/// coordinator the call came.
fn restore_host(request: &mut Request) {
    let authority = request.uri().authority();
    let authority = authority.and_then(|name| HeaderValue::from_str(name.as_str()).ok());
    let headers = request.headers_mut();
    if let Some(host) = headers.remove(FORWARDED_FOR_HOST).or(authority) {
        headers.insert(HOST, host);
    }
}
