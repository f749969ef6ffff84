//! A standby's connections to the leader. Both ports are called over HTTP/2.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::{Bytes, BytesMut};
use http::header::HOST;
use http::uri::PathAndQuery;
use http::{HeaderValue, Version};
use http_body::Frame;
use tabletide_common::grpc::{Trust, with_causes};
use tabletide_common::{Code, Result};
use tonic::Status;
use tonic::transport::Channel;
use tower::ServiceExt;

use crate::api::Protocol;
use crate::cluster::Leader;

/// Marks a call as forwarded. Its value is the host that the client called.
pub(super) const FORWARDED_FOR_HOST: &str = "tabletide-forwarded-host";

/// For a leader that keeps its lease and cannot be reached. Any other is replaced sooner.
const PATIENCE: Duration = Duration::from_secs(10);
/// What is buffered for a client that reads slowly.
const STREAM_WINDOW: u32 = 2 << 20;
/// Clients share the connection. With a small window, a few slow ones would stall them all.
const CONNECTION_WINDOW: u32 = 1 << 30;

#[derive(Clone)]
pub(super) struct Link {
    pub leader: Leader,
    grpc: Result<Channel>,
    http: Result<Channel>,
}

impl Link {
    /// Connects at the first call, and again whenever the connection has been lost.
    pub(super) fn new(leader: Leader, trust: &Trust) -> Self {
        let channel = |url: &str| -> Result<Channel> {
            Ok(trust
                .endpoint(url)?
                .connect_timeout(PATIENCE)
                .http2_keep_alive_interval(PATIENCE)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .connect_lazy())
        };
        Self { grpc: channel(&leader.grpc), http: channel(&leader.http), leader }
    }

    pub(super) async fn forward(self, protocol: Protocol, request: Request) -> Result<Response> {
        let (channel, url) = match protocol {
            Protocol::Grpc => (self.grpc?, self.leader.grpc),
            Protocol::Http => (self.http?, self.leader.http),
        };
        let (mut head, body) = request.into_parts();
        let host = head.headers.remove(HOST).unwrap_or(HeaderValue::from_static(""));
        head.headers.insert(FORWARDED_FOR_HOST, host);
        // A request may come without a path, and the channel needs one.
        let path = head.uri.path_and_query().filter(|path| path.as_str() != "/").cloned();
        head.uri = path.unwrap_or(PathAndQuery::from_static("/")).into();
        head.version = Version::HTTP_2;

        let request = http::Request::from_parts(head, tonic::body::Body::new(body));
        let response = channel.oneshot(request).await.map_err(|error| {
            let cause = format!("cannot reach the leader at {url}: {}", with_causes(&error));
            Code::Unavailable.because(cause).fix(
                "Try again. If it lasts, check the coordinators' --advertise, --tls-ca and \
                 --tls-server-name.",
            )
        })?;
        Ok(response.map(|body| match protocol {
            Protocol::Grpc => Body::new(WholeMessages { body, pending: BytesMut::new() }),
            Protocol::Http => Body::new(body),
        }))
    }
}

/// Passes on no part of a gRPC message. A client that got half of one before the leader was lost
/// would report a broken protocol, which nobody retries, in place of `UNAVAILABLE`.
struct WholeMessages {
    body: tonic::body::Body,
    pending: BytesMut,
}

impl http_body::Body for WholeMessages {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        loop {
            if let Some(message) = take_message(&mut self.pending) {
                return Poll::Ready(Some(Ok(Frame::data(message))));
            }
            let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
            match frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
                Some(data) => self.pending.extend_from_slice(data),
                None => return Poll::Ready(frame),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.pending.is_empty() && self.body.is_end_stream()
    }
}

/// A message is a flag, a length, and that many bytes.
fn take_message(pending: &mut BytesMut) -> Option<Bytes> {
    let [_compressed, length @ ..] = *pending.first_chunk::<5>()?;
    let whole = 5 + u32::from_be_bytes(length) as usize;
    (pending.len() >= whole).then(|| pending.split_to(whole).freeze())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_taken_only_when_it_is_whole() {
        let mut pending = BytesMut::from(&b"\0\0\0\0\0\0\0\0\0\x02a"[..]);
        assert_eq!(take_message(&mut pending).unwrap(), &b"\0\0\0\0\0"[..]);
        assert_eq!(take_message(&mut pending), None);
        pending.extend_from_slice(b"b\0\0");
        assert_eq!(take_message(&mut pending).unwrap(), &b"\0\0\0\0\x02ab"[..]);
        assert_eq!(take_message(&mut pending), None);
    }
}
