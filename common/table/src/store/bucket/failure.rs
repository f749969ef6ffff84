//! Why a request to a bucket failed, and whether to try again.
//!
//! `object_store` hides the status of most refusals, quotes their whole body, in which S3 may echo
//! a session token, and does not retry a 409. So its retries are off, and refusals are read here,
//! below it.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use serde::Deserialize;
use tabletide_common::backoff::Backoff;
use tabletide_common::{Code, Error};
use tokio::time::{Instant, sleep};

use crate::store::metrics::Operation;

const BACKOFF: Backoff = Backoff { min: Duration::from_millis(25), max: Duration::from_secs(1) };
/// How long a server may stay silent. It includes the time to send one piece.
const SILENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub(super) enum Failure {
    Refused {
        status: u16,
        reason: Reason,
    },
    Unreachable(String),
    /// The answer is not what S3 gives for a success.
    Garbled(String),
    /// On this machine.
    Local(String),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Reason {
    code: String,
    message: String,
}

impl Failure {
    pub(super) fn local(error: impl fmt::Display) -> Self {
        Self::Local(error.to_string())
    }

    /// Whether S3 refused with this code.
    pub(super) fn is(&self, code: &str) -> bool {
        matches!(self, Self::Refused { reason, .. } if reason.code == code)
    }

    pub(super) fn is_missing(&self) -> bool {
        self.is("NoSuchKey")
    }

    fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, .. } => {
                matches!(status, 408 | 409 | 429 | 500 | 502..) || self.is("RequestTimeout")
            }
            Self::Unreachable(_) | Self::Garbled(_) => true,
            Self::Local(_) => false,
        }
    }

    /// The code says whether the settings, the keys or the server are at fault.
    pub(super) fn explain(&self, what: impl fmt::Display) -> Error {
        let refuses_keys = self.is("ExpiredToken") || self.is("InvalidToken");
        let (code, fix) = match self {
            Self::Local(_) => (Code::Storage, "See that --scratch has room."),
            Self::Garbled(_) => (Code::InvalidArgument, "Check AWS_ENDPOINT_URL."),
            Self::Refused { status, .. } if refuses_keys || matches!(status, 401 | 403) => (
                Code::PermissionDenied,
                "Check the keys in the AWS_* variables. They need s3:ListBucket, s3:GetObject, \
                 s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload.",
            ),
            _ if self.is_transient() => {
                (Code::Unavailable, "Check that the S3 server is up, and AWS_ENDPOINT_URL.")
            }
            _ if self.is("NoSuchBucket") => {
                (Code::InvalidArgument, "Create the bucket, or correct its name.")
            }
            _ => (Code::InvalidArgument, "Check AWS_ENDPOINT_URL, and that AWS_REGION is right."),
        };
        code.because(format!("{what}: {self}")).fix(fix)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { status, reason: Reason { code, .. } } if code.is_empty() => {
                write!(f, "the server answered {status}")
            }
            Self::Refused { status, reason: Reason { code, message } } => {
                write!(f, "the server answered {status} {code}: {message}")
            }
            Self::Unreachable(cause) => write!(f, "the server cannot be reached: {cause}"),
            Self::Garbled(cause) => write!(f, "the answer is not as expected: {cause}"),
            Self::Local(cause) => f.write_str(cause),
        }
    }
}

impl StdError for Failure {}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        let (mut cause, mut in_transit): (&(dyn StdError + 'static), _) = (&error, false);
        while let Some(deeper) = cause.source() {
            in_transit |= cause.is::<HttpError>();
            cause = deeper;
        }
        match cause.downcast_ref::<Self>() {
            Some(refusal) => refusal.clone(),
            None if in_transit => Self::Unreachable(cause.to_string()),
            None => Self::Garbled(cause.to_string()),
        }
    }
}

/// Repeats a request until it succeeds, fails for good, or has failed for `patience`.
///
/// A request that failed may still have taken effect, so it must be harmless to repeat.
pub(super) async fn retried<T, F: Future<Output = object_store::Result<T>>>(
    operation: Operation,
    patience: Duration,
    request: impl Fn() -> F,
) -> Result<T, Failure> {
    let (deadline, mut failures) = (Instant::now() + patience, 0);
    loop {
        let outcome = request().await.map_err(Failure::from);
        operation.add(1, outcome.as_ref().is_err_and(|failure| !failure.is_missing()).into());
        match outcome {
            Err(failure) if failure.is_transient() && Instant::now() < deadline => {
                tracing::debug!("a request to the store is tried again: {failure}");
            }
            outcome => return outcome,
        }
        failures += 1;
        sleep(BACKOFF.delay(failures)).await;
    }
}

/// Makes clients that turn every refusal into a [`Failure`].
#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let options = options.clone().with_timeout_disabled().with_read_timeout(SILENCE);
        // The library's message may quote a proxy's password.
        let client = ReqwestConnector::default().connect(&options).map_err(|_| {
            let cause = "no HTTP client can be set up; check the proxy and the CA certificates";
            object_store::Error::Generic { store: "S3", source: cause.into() }
        })?;
        Ok(HttpClient::new(Client(client)))
    }
}

#[derive(Debug)]
struct Client(HttpClient);

#[async_trait]
impl HttpService for Client {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let body = response.into_body().bytes().await?;
        let reason: Reason = quick_xml::de::from_reader(&*body).unwrap_or_default();
        Err(HttpError::new(HttpErrorKind::Unknown, Failure::Refused { status, reason }))
    }
}
