//! Tells open pages when to look again, and how the server is.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::State;
use axum::response::sse::{Event, Sse};
use axum::{Extension, Json};
use futures::{Stream, stream};
use serde_json::json;
use tabletide_common::Timestamp;
use tabletide_proto::api::server_service_server::ServerService;
use tabletide_proto::api::{GetStatusRequest, ListWorkersRequest};
use tokio::time::{sleep, timeout};
use tonic::Request;

use super::Console;
use super::answer::{Answer, to_json};
use super::sign_in::Visitor;

/// However busy the catalog is, a page hears of it no more often than this.
const SHORTEST_GAP: Duration = Duration::from_millis(750);
/// Lag, logs and workers change without a record in the log.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// Each event holds the server's clock, in milliseconds. They end once the token is revoked.
pub(super) async fn changes(
    State(console): State<Console>,
    Extension(visitor): Extension<Visitor>,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    Sse::new(stream::unfold(None, move |seen: Option<u64>| {
        let (console, visitor) = (console.clone(), visitor.clone());
        async move {
            if seen.is_some() {
                sleep(SHORTEST_GAP).await;
            }
            let change = (console.api.handle)
                .until(move |scheduler| Some(scheduler.sequence()).filter(|it| Some(*it) != seen));
            let seen = match timeout(LONGEST_WAIT, change).await {
                Ok(sequence) => Some(sequence.ok()?),
                Err(_) => seen,
            };
            let event = Event::default().data((Timestamp::now().0 / 1000).to_string());
            console.admits(&visitor).then_some((Ok(event), seen))
        }
    }))
}

pub(super) async fn server(State(Console { api, .. }): State<Console>) -> Answer {
    let status = api.get_status(Request::new(GetStatusRequest::default())).await?.into_inner();
    let workers = api.list_workers(Request::new(ListWorkersRequest::default())).await?.into_inner();
    Ok(Json(json!({ "status": to_json(&status)?, "workers": to_json(&workers)?["workers"] })))
}
