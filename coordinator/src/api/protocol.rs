//! Refuses or ends a call in the way that its client understands.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use http_body::{Frame, SizeHint};
use tabletide_common::{Code, Error};
use tonic::Status;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Grpc,
    Http,
}

impl Protocol {
    pub(crate) fn refuse(self, error: Error) -> Response {
        let status = match (self, error.code) {
            (Self::Grpc, _) => return Status::from(error).into_http(),
            (Self::Http, Code::Unauthenticated) => StatusCode::UNAUTHORIZED,
            (Self::Http, _) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, format!("{error}\n")).into_response()
    }

    /// The answer of `call`, cut short if `end` resolves first, even in the middle of a stream.
    pub(crate) async fn until(
        self,
        end: impl Future<Output = Error> + Send + 'static,
        call: impl Future<Output = Response>,
    ) -> Response {
        let mut end: BoxFuture<'static, Error> = Box::pin(end);
        let response = tokio::select! {
            biased;
            error = &mut end => return self.refuse(error),
            response = call => response,
        };
        response.map(|body| Body::new(Interruptible { protocol: self, open: Some((body, end)) }))
    }
}

struct Interruptible {
    protocol: Protocol,
    open: Option<(Body, BoxFuture<'static, Error>)>,
}

impl http_body::Body for Interruptible {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Some((body, end)) = &mut self.open else { return Poll::Ready(None) };
        let error = match end.as_mut().poll(context) {
            Poll::Ready(error) => error,
            Poll::Pending => match ready!(pin!(body).poll_frame(context)).transpose() {
                Ok(frame) => {
                    if !frame.as_ref().is_some_and(Frame::is_data) {
                        self.open = None;
                    }
                    return Poll::Ready(frame.map(Ok));
                }
                Err(error) => Code::Unavailable.because(format!("the answer broke off: {error}")),
            },
        };
        self.open = None;
        Poll::Ready(Some(match self.protocol {
            Protocol::Grpc => trailers(error),
            // HTTP has no late status. An abort tells the client that the body is not whole.
            Protocol::Http => Err(error),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.open.as_ref().is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.open.as_ref().map(|(body, _)| body.size_hint()).unwrap_or_default()
    }
}

fn trailers(error: Error) -> Result<Frame<Bytes>, Error> {
    let mut trailers = HeaderMap::new();
    Status::from(error).add_header(&mut trailers)?;
    Ok(Frame::trailers(trailers))
}
