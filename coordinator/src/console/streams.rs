use axum::Json;
use axum::extract::{Query, State};
use serde_json::json;
use tabletide_common::{Name, Result};
use tabletide_proto::api::stream_service_server::StreamService;
use tabletide_proto::api::{
    GetStreamLogsRequest, GetStreamRequest, ListStreamsRequest, ListStreamsResponse,
};
use tonic::Request;

use super::answer::{Answer, to_json};
use super::{ALL, Asked, Console};
use crate::api::Api;

/// Enough for the small plot in a row of the list.
const SAMPLES_LISTED: usize = 60;

pub(super) async fn all(api: &Api) -> Result<ListStreamsResponse> {
    let request = ListStreamsRequest { collection: String::new(), max_results: ALL };
    Ok(api.list_streams(Request::new(request)).await?.into_inner())
}

pub(super) async fn list(State(Console { api, samples, .. }): State<Console>) -> Answer {
    let mut streams = Vec::new();
    for stream in all(&api).await?.streams {
        let samples = samples.newest(&Name::new(&stream.collection, &stream.name), SAMPLES_LISTED);
        streams.push(json!({ "stream": to_json(&stream)?, "samples": samples }));
    }
    Ok(Json(streams.into()))
}

pub(super) async fn one(
    State(Console { api, samples, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let samples = samples.newest(&asked.subject(), usize::MAX);
    let request = GetStreamRequest { collection: asked.collection, name: asked.name };
    let mut answer = to_json(api.get_stream(Request::new(request)).await?.get_ref())?;
    answer["samples"] = json!(samples);
    Ok(Json(answer))
}

pub(super) async fn logs(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let request = GetStreamLogsRequest { collection: asked.collection, name: asked.name };
    Ok(Json(to_json(api.get_stream_logs(Request::new(request)).await?.get_ref())?))
}
