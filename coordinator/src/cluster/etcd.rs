//! The connection to etcd.
//!
//! Each call is tried once, on one member, and a failure moves the next call to the next member.
//! Only the caller knows whether a call may be repeated, since a failed one may have taken effect.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use etcd_client::{Client, ConnectOptions, KvClient};
use tabletide_common::grpc::{Trust, read_pem, with_causes};
use tabletide_common::{Code, Error, Result, Secret};
use tokio::sync::Mutex;
use tonic::transport::Identity;

pub struct EtcdSettings {
    pub urls: Vec<String>,
    /// What all of this cluster's keys start with.
    pub prefix: String,
    pub ca: Option<PathBuf>,
    /// A client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// A user and a password.
    pub login: Option<(String, Secret)>,
    /// How long a leader may be silent before another is elected.
    pub failover: Duration,
    /// Whether a leader may drop etcd's history, which is that of all its users.
    pub compacts: bool,
}

#[derive(Clone)]
pub struct Etcd {
    pub(crate) settings: Arc<EtcdSettings>,
    options: Arc<ConnectOptions>,
    member: Arc<Mutex<Member>>,
}

#[derive(Default)]
struct Member {
    /// Counts the moves, so that calls which fail together move on only once.
    turn: usize,
    client: Option<Client>,
}

impl Etcd {
    /// Checks the settings, and connects at the first call.
    pub fn new(settings: EtcdSettings) -> Result<Self> {
        let mut options = ConnectOptions::new().with_require_leader(true);
        if let Some((user, password)) = &settings.login {
            options = options.with_user(user, password.expose());
        }
        if uses_tls(&settings)? {
            let mut tls = Trust { ca: settings.ca.clone(), server_name: None }.tls()?;
            if let Some((cert, key)) = &settings.identity {
                tls = tls.identity(Identity::from_pem(read_pem(cert)?, read_pem(key)?));
            }
            options = options.with_tls(tls);
        }
        Ok(Self { settings: settings.into(), options: options.into(), member: Arc::default() })
    }

    pub(crate) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.settings.prefix.trim_end_matches('/'))
    }

    /// An `Unavailable` error is worth another try, and no other is.
    pub(crate) async fn call<T, Call>(&self, call: impl FnOnce(Client) -> Call) -> Result<T>
    where
        Call: Future<Output = Result<T, etcd_client::Error>>,
    {
        // Half, so that a lease outlasts one member that has stopped answering.
        let patience = self.settings.failover / 2;
        let mut turn = None;
        let attempt = async {
            let mut member = self.member.lock().await;
            let url = self.url(*turn.insert(member.turn));
            let client = match member.client.take() {
                Some(client) => client,
                None => Client::connect([url], Some(ConnectOptions::clone(&self.options))).await?,
            };
            member.client = Some(client.clone());
            drop(member);
            call(client).await
        };
        let error = match tokio::time::timeout(patience, attempt).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => explain(&error),
            Err(_) => unreachable(format!("no answer in {:.1} s", patience.as_secs_f64())),
        };
        // Without a turn it only waited for another call to connect, which moves on by itself.
        let Some(turn) = turn else { return Err(error.about("etcd")) };
        let mut member = self.member.lock().await;
        if member.turn == turn {
            *member = Member { turn: turn + 1, client: None };
        }
        Err(error.about(format!("etcd at {}", self.url(turn))))
    }

    pub(crate) async fn kv<T, Call>(&self, call: impl FnOnce(KvClient) -> Call) -> Result<T>
    where
        Call: Future<Output = Result<T, etcd_client::Error>>,
    {
        self.call(|client| call(client.kv_client().max_decoding_message_size(usize::MAX))).await
    }

    fn url(&self, turn: usize) -> &str {
        &self.settings.urls[turn % self.settings.urls.len()]
    }
}

fn uses_tls(EtcdSettings { urls, ca, identity, .. }: &EtcdSettings) -> Result<bool> {
    let all_are = |scheme| {
        let is_of_scheme = |url: &String| {
            let uri = url.parse::<http::Uri>();
            !url.contains('@') && uri.is_ok_and(|uri| uri.scheme_str() == Some(scheme))
        };
        !urls.is_empty() && urls.iter().all(is_of_scheme)
    };
    match (all_are("https"), all_are("http")) {
        (true, _) => Ok(true),
        (_, true) if ca.is_none() && identity.is_none() => Ok(false),
        (_, true) => Err(Code::InvalidArgument
            .because("--etcd-ca and --etcd-cert have no effect on http:// URLs")
            .fix("Give --etcd the https:// ones.")),
        _ => Err(Code::InvalidArgument
            .because("--etcd must list URLs that are all http://HOST:PORT or all https://HOST:PORT")
            .fix("A login goes in --etcd-user and TDK_ETCD_PASSWORD.")),
    }
}

fn explain(error: &etcd_client::Error) -> Error {
    let status = match error {
        etcd_client::Error::GRpcStatus(status) => status,
        etcd_client::Error::LeaseKeepAliveError(cause) => return unreachable(cause.clone()),
        etcd_client::Error::TransportError(error) => return unreachable(with_causes(error)),
        other => return unreachable(other.to_string()),
    };
    let message = status.message();
    if message.contains("authentication failed") || message.contains("user name is empty") {
        return Code::Unauthenticated
            .because(message)
            .fix("Check --etcd-user and TDK_ETCD_PASSWORD.");
    }
    match status.code() {
        tonic::Code::PermissionDenied => Code::PermissionDenied
            .because(message)
            .fix("Let the user read and write the keys under --etcd-prefix."),
        tonic::Code::ResourceExhausted if message.contains("space") => Code::Unavailable
            .because(message)
            .fix("Run `etcdctl compact`, `etcdctl defrag` and `etcdctl alarm disarm`."),
        _ => unreachable(std::error::Error::source(status).map_or(message.to_owned(), with_causes)),
    }
}

fn unreachable(cause: String) -> Error {
    Code::Unavailable.because(cause)
}
