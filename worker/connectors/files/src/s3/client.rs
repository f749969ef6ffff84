//! Signed requests to one bucket, with bounded waits and retries.
//!
//! `object_store` signs and sends them, but its own calls do not serve. It fails a whole listing on
//! one key with `//` or a control character, and can neither complete an upload conditionally nor
//! list the uploads that a crash left.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse};
use object_store::signer::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tabletide_common::backoff::Backoff;
use tabletide_common::{Code, Context, Error, Result};
use tokio::time::{sleep, timeout};

use super::connection::Connection;

const TRIES: u32 = 4;
const BACKOFF: Backoff = Backoff { min: Duration::from_millis(200), max: Duration::from_secs(1) };
/// How long a server may stay silent.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// The slowest upload that is waited for.
const MIN_BYTES_A_SECOND: u64 = 32 << 10;
/// Joining the parts of a large object takes minutes, during which the server sends spaces.
const DOCUMENT_PATIENCE: Duration = Duration::from_secs(600);

const PERMISSIONS: &str = "To read, the credentials need s3:ListBucket and s3:GetObject. To write, \
    also s3:PutObject, s3:AbortMultipartUpload and s3:ListBucketMultipartUploads.";

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub(super) struct Request<'a> {
    pub(super) method: Method,
    /// Empty for the bucket itself.
    pub(super) key: &'a str,
    pub(super) query: &'a [(&'a str, &'a str)],
    pub(super) headers: &'a [(&'static str, &'a str)],
    pub(super) body: Bytes,
}

impl<'a> Request<'a> {
    pub(super) fn new(method: Method, key: &'a str, query: &'a [(&'a str, &'a str)]) -> Self {
        Self { method, key, query, headers: &[], body: Bytes::new() }
    }
}

/// Why a request failed.
pub(super) struct Failure {
    /// The HTTP status, if the server answered.
    pub(super) status: Option<u16>,
    is_transient: bool,
    error: Error,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: None, is_transient: false, error }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorDocument {
    code: String,
    #[serde(default)]
    message: String,
}

#[derive(Clone)]
pub(super) struct Client {
    pub(super) connection: Arc<Connection>,
    http: HttpClient,
    credentials: AwsCredentialProvider,
}

impl Client {
    /// Blocks.
    pub(super) fn new(connection: Connection) -> Result<Self> {
        let (http, credentials) = (connection.http()?, connection.credentials()?);
        Ok(Self { connection: Arc::new(connection), http, credentials })
    }

    /// A response with a status of success.
    pub(super) async fn send(&self, request: &Request<'_>) -> Result<HttpResponse, Failure> {
        retried(|| self.send_once(request)).await
    }

    /// The XML document of such a response.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        request: &Request<'_>,
    ) -> Result<T, Failure> {
        retried(|| self.ask_once(request)).await
    }

    async fn ask_once<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T, Failure> {
        let body = self.send_once(request).await?.into_body().bytes();
        let body = self.within(DOCUMENT_PATIENCE, request.key, body).await?;
        // A server that fails after it has sent the status says so in the body.
        if let Ok(document) = quick_xml::de::from_reader(&*body) {
            return Err(self.refusal(request.key, 500, &document));
        }
        quick_xml::de::from_reader(&*body).map_err(|error| self.garbled(request.key, error).into())
    }

    pub(super) async fn send_once(&self, request: &Request<'_>) -> Result<HttpResponse, Failure> {
        let patience =
            PATIENCE + Duration::from_secs(request.body.len() as u64 / MIN_BYTES_A_SECOND);
        let response = self.http.execute(self.signed(request).await?);
        let response = self.within(patience, request.key, response).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.within(PATIENCE, request.key, response.into_body().bytes()).await?;
        let document = quick_xml::de::from_reader(&*body)
            .unwrap_or_else(|_| ErrorDocument { code: status.to_string(), ..Default::default() });
        Err(self.refusal(request.key, status.as_u16(), &document))
    }

    async fn signed(&self, request: &Request<'_>) -> Result<HttpRequest> {
        let Connection { url, region, .. } = &*self.connection;
        let mut uri = format!("{url}/{}", utf8_percent_encode(request.key, IN_PATH));
        for (index, (name, value)) in request.query.iter().enumerate() {
            let mark = if index == 0 { '?' } else { '&' };
            uri += &format!("{mark}{name}={}", utf8_percent_encode(value, IN_QUERY));
        }
        let unusable = format!("no request can be made for {}", self.subject(request.key));
        // The signer panics at a URL that this refuses.
        url::Url::parse(&uri).context(Code::InvalidConnection, &unusable)?;

        let mut signed = HttpRequest::new(request.body.clone().into());
        *signed.method_mut() = request.method.clone();
        *signed.uri_mut() = uri.parse().context(Code::InvalidConnection, &unusable)?;
        let headers = signed.headers_mut();
        if [Method::PUT, Method::POST].contains(&request.method) {
            headers.insert("content-length", request.body.len().into());
        }
        for (name, value) in request.headers {
            headers.insert(*name, value.parse().context(Code::Internal, &unusable)?);
        }
        let credential = self.credentials.get_credential().await;
        let credential = credential.context(Code::SourceLogin, "the platform gave no identity")?;
        let signer = AwsAuthorizer::new(&credential, "s3", region);
        signer.try_authorize(&mut signed, None).context(Code::Internal, &unusable)?;
        Ok(signed)
    }

    /// Waits for one step of an exchange. Silence is not retried, as that would take minutes.
    pub(super) async fn within<T>(
        &self,
        patience: Duration,
        key: &str,
        step: impl Future<Output = Result<T, HttpError>>,
    ) -> Result<T, Failure> {
        let (reason, is_transient) = match timeout(patience, step).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => {
                let causes = std::iter::successors(error.source(), |&cause| cause.source());
                (causes.last().unwrap_or(&error).to_string(), true)
            }
            Err(_) => (format!("no answer in {} s", patience.as_secs()), false),
        };
        let Connection { url, .. } = &*self.connection;
        let cause = format!("{} cannot be reached at {url}: {reason}", self.subject(key));
        let fix = "Check that the server is up, and the connection's endpoint and region.";
        Err(Failure {
            status: None,
            is_transient,
            error: Code::SourceUnavailable.because(cause).fix(fix),
        })
    }

    fn refusal(&self, key: &str, status: u16, document: &ErrorDocument) -> Failure {
        let ErrorDocument { code: reason, message } = document;
        let is_transient =
            matches!(status, 408 | 429 | 500 | 502..=504) || reason == "RequestTimeout";
        let (code, fix) = match (&**reason, status) {
            _ if is_transient => (Code::SourceUnavailable, ""),
            (
                "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken",
                _,
            ) => (Code::SourceLogin, "Check the connection's credentials."),
            ("NoSuchBucket", _) => (Code::SourceSetup, "Create the bucket, or correct its name."),
            ("AuthorizationHeaderMalformed", _) | (_, 301) => {
                (Code::SourceSetup, "Set the connection's region to the bucket's.")
            }
            (_, 403) => (Code::SourceSetup, PERMISSIONS),
            _ => (Code::SourceSetup, ""),
        };
        let cause = format!("{}: the server answered {reason}. {message}", self.subject(key));
        Failure {
            status: Some(status),
            is_transient,
            error: code.because(cause.trim_end()).fix(fix),
        }
    }

    pub(super) fn garbled(&self, key: &str, fault: impl std::fmt::Display) -> Error {
        Code::SourceUnavailable
            .because(format!("{}: the answer is not S3's: {fault}", self.subject(key)))
            .fix("Check the connection's endpoint.")
    }

    fn subject(&self, key: &str) -> String {
        format!("s3://{}/{}", self.connection.bucket, key.escape_debug())
    }
}

pub(super) async fn retried<T, F: Future<Output = Result<T, Failure>>>(
    try_once: impl Fn() -> F,
) -> Result<T, Failure> {
    for failures in 1..TRIES {
        match try_once().await {
            Err(failure) if failure.is_transient => {}
            outcome => return outcome,
        }
        sleep(BACKOFF.delay(failures)).await;
    }
    try_once().await
}
