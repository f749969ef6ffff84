//! The connection to a server, and calls that outlive a short loss of it.
//!
//! Repeating a call is safe: a read has no effect, and a mutating request keeps its id, which the
//! server answers with its first answer.

use std::error::Error as _;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tabletide_common::backoff::Backoff;
use tabletide_common::limits::MESSAGE_BYTES;
use tabletide_common::{Code, Error, Result};
use tabletide_proto::api;
use tokio::time::{sleep, timeout};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Uri};
use tonic::{Request, Response, Status, Streaming};

pub(crate) const START_A_SERVER: &str = "Start a local server with `tdkserver start`, \
    or log in to one with `tdk login --server HOST:PORT --token TOKEN`. A local one's token is in \
    $TDK_HOME/server/admin.token.";
const DEFAULT_PORT: u16 = 2457;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Pings find a server that has gone silent in the middle of a long wait.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// Enough for a restart or a failover.
const OUTAGE: Duration = Duration::from_secs(10);
const RETRIES: u32 = 10;
const RETRY_PAUSE: Backoff =
    Backoff { min: Duration::from_millis(50), max: Duration::from_millis(500) };

/// Where a server listens, in one spelling, so that two can be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    tls: bool,
    host: String,
    port: u16,
}

impl Default for Address {
    fn default() -> Self {
        Self { tls: false, host: "127.0.0.1".into(), port: DEFAULT_PORT }
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (tls, default_port, rest) = match text.split_once("://") {
                None => (false, DEFAULT_PORT, text),
                Some(("http", rest)) => (false, 80, rest),
                Some(("https", rest)) => (true, 443, rest),
                Some(_) => return None,
            };
            let rest = rest.trim_end_matches('/');
            let uri: Uri = format!("http://{rest}").parse().ok()?;
            let host = uri.host().filter(|host| !host.is_empty())?;
            let port = match rest.strip_prefix(host)? {
                "" => default_port,
                port => port.strip_prefix(':')?.parse().ok()?,
            };
            Some(Self { tls, host: host.to_ascii_lowercase(), port })
        };
        // Not quoted, since a mistaken URL may hold a password.
        parse().ok_or_else(|| {
            Code::InvalidArgument
                .because("the server's address is malformed")
                .fix("Use HOST:PORT, http://HOST:PORT or https://HOST:PORT.")
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}:{}", if self.tls { "https://" } else { "" }, self.host, self.port)
    }
}

impl Address {
    async fn connect(&self) -> Result<Channel, tonic::transport::Error> {
        let endpoint = if self.tls {
            let tls = ClientTlsConfig::new().with_native_roots();
            Endpoint::from_shared(self.to_string())?.tls_config(tls)?
        } else {
            Endpoint::from_shared(format!("http://{self}"))?
        };
        let endpoint = endpoint.tcp_nodelay(true).connect_timeout(CONNECT_TIMEOUT);
        endpoint.http2_keep_alive_interval(PING_INTERVAL).connect().await
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let root = std::iter::successors(Some(error), |error| (*error).source()).last();
        let cause = format!("cannot reach the server at {self}: {}", root.unwrap_or(error));
        Code::Unavailable.because(cause).fix(START_A_SERVER)
    }
}

#[derive(Clone)]
pub(crate) struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

type Transport = InterceptedService<Channel, Bearer>;

/// A generated client.
pub(crate) trait Service {
    fn on(transport: Transport) -> Self;
}

macro_rules! services {
    ($($name:ident = $module:ident::$generated:ident,)*) => {$(
        pub(crate) type $name = api::$module::$generated<Transport>;

        impl Service for $name {
            fn on(transport: Transport) -> Self {
                Self::new(transport).max_decoding_message_size(MESSAGE_BYTES)
            }
        }
    )*};
}

services! {
    Collections = collection_service_client::CollectionServiceClient,
    Functions = function_service_client::FunctionServiceClient,
    Plans = plan_service_client::PlanServiceClient,
    Queries = query_service_client::QueryServiceClient,
    Server = server_service_client::ServerServiceClient,
    Streams = stream_service_client::StreamServiceClient,
    Tables = table_service_client::TableServiceClient,
    Tokens = token_service_client::TokenServiceClient,
}

pub(crate) struct Client {
    pub(crate) address: Address,
    transport: Transport,
}

impl Client {
    /// Not retried: a server that is not there at all should be reported at once.
    pub(crate) async fn connect(address: Address, token: Option<&str>) -> Result<Self> {
        let channel = address.connect().await.map_err(|error| address.unreachable(&error))?;
        let token = token.ok_or_else(|| {
            Code::Unauthenticated
                .because(format!("not logged in to {address}"))
                .fix(format!("Run `tdk login --server {address} --token TOKEN`."))
        })?;
        let mut bearer: AsciiMetadataValue = format!("Bearer {token}")
            .parse()
            .map_err(|_| Code::InvalidArgument.because("the token holds a control character"))?;
        bearer.set_sensitive(true);
        Ok(Self { address, transport: InterceptedService::new(channel, Bearer(bearer)) })
    }

    /// Calls a method such as `Plans::get_plan`, again if the connection is lost.
    pub(crate) async fn call<S: Service, Q: Clone, A>(
        &self,
        method: impl AsyncFn(&mut S, Q) -> Result<Response<A>, Status>,
        request: Q,
    ) -> Result<A> {
        self.retrying(async || self.call_once(&method, request.clone()).await).await
    }

    pub(crate) async fn call_once<S: Service, Q, A>(
        &self,
        method: impl AsyncFn(&mut S, Q) -> Result<Response<A>, Status>,
        request: Q,
    ) -> Result<A> {
        let response = method(&mut S::on(self.transport.clone()), request).await;
        response.map(Response::into_inner).map_err(|status| self.explain(status))
    }

    pub(crate) async fn next<A>(&self, messages: &mut Streaming<A>) -> Result<Option<A>> {
        messages.message().await.map_err(|status| self.explain(status))
    }

    /// Starts `attempt` over whenever it finds the server unavailable and the server comes back.
    pub(crate) async fn retrying<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        for failures in 1..=RETRIES {
            match attempt().await {
                Err(error) if error.code == Code::Unavailable => {
                    sleep(RETRY_PAUSE.delay(failures)).await;
                    timeout(OUTAGE, self.until_reachable()).await.map_err(|_| error)?;
                }
                settled => return settled,
            }
        }
        attempt().await
    }

    async fn until_reachable(&self) {
        while let Err(error) = self.call_once(Server::get_status, api::GetStatusRequest {}).await
            && error.code == Code::Unavailable
        {
            sleep(RETRY_PAUSE.min * 2).await;
        }
    }

    /// Only a status that tonic made of a transport failure has a source.
    fn explain(&self, status: Status) -> Error {
        match status.source() {
            Some(source) => self.address.unreachable(source),
            None => status.into(),
        }
    }
}

pub(crate) fn request_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// A field that every answer of its kind has.
pub(crate) fn present<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| Code::Internal.because("the server's answer is incomplete"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling() {
        for (typed, canonical) in [
            ("Example.org", "example.org:2457"),
            ("http://127.0.0.1:9/", "127.0.0.1:9"),
            ("https://example.org", "https://example.org:443"),
            ("[::1]:9", "[::1]:9"),
        ] {
            assert_eq!(typed.parse::<Address>().unwrap().to_string(), canonical);
        }
        for bad in ["", ":9", "a b", "a:x", "a:99999", "ftp://a", "http://a/b", "a:pw@a", "a@a:9"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
