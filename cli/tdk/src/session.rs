//! The flags that every command takes, and which server they lead to.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tabletide_common::grpc::Trust;
use tabletide_common::home::{self, Login};
use tabletide_common::{Code, Result};

use crate::client::{Bearer, Client, Dialer, START_A_SERVER, Servers};
use crate::flags;
use crate::output::Output;

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Session {
    #[command(flatten)]
    pub(crate) out: Output,
    /// The most items that a list shows
    #[arg(long, global = true, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) max_result: u32,
    /// host:port or a URL, or several with commas [default: as saved by login]
    #[arg(long, global = true, env = "TDK_SERVER", hide_env_values = true)]
    server: Option<String>,
    /// The token to show [default: as saved by login]
    #[arg(long, global = true, env = "TDK_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The authority to trust for an https:// server, as PEM [default: as saved by login]
    #[arg(long, global = true, env = "TDK_TLS_CA", hide_env_values = true, value_name = "FILE")]
    tls_ca: Option<String>,
    /// How long an outage may last. Not public: tests shorten it
    #[arg(long, global = true, env = "TDK_RETRY_SECS", hide = true, default_value = "30")]
    #[arg(value_parser = flags::duration)]
    retry_secs: Duration,
}

/// Where a command goes, and with what.
pub(crate) struct Route {
    pub(crate) servers: Servers,
    pub(crate) tls_ca: Option<PathBuf>,
    pub(crate) token: Option<String>,
}

impl Session {
    pub(crate) fn token(&self) -> Option<&str> {
        given(&self.token)
    }

    /// Flags and variables come before the saved login, which holds only for its own servers.
    pub(crate) fn route(&self, saved: Option<Login>) -> Result<Route> {
        let saved = saved.and_then(|login| Some((login.server.parse::<Servers>().ok()?, login)));
        let servers = given(&self.server).map(str::parse::<Servers>).transpose()?;
        let servers = servers.or_else(|| Some(saved.as_ref()?.0.clone())).unwrap_or_default();
        let saved = saved.filter(|(own, _)| servers.are_among(own)).map(|(_, login)| login);
        let (token, tls_ca) = saved.map_or((None, None), |it| (Some(it.token), it.tls_ca));
        Ok(Route {
            servers,
            tls_ca: given(&self.tls_ca).map(PathBuf::from).or(tls_ca),
            token: self.token().map(String::from).or(token),
        })
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        let is_named = given(&self.server).is_some();
        let saved = match home::locate().and_then(|home| Login::load(&home)) {
            // A command that has both a server and a token needs no home.
            Err(_) if is_named && self.token().is_some() => None,
            saved => saved?,
        };
        let route = self.route(saved)?;
        match (&route.token, &route.servers) {
            (Some(token), _) => self.dial(&route, token).await,
            (None, servers) if is_named => Err(Code::Unauthenticated
                .because(format!("not logged in to {servers}"))
                .fix(format!("Run `tdk login --server {servers} --token TOKEN`."))),
            (None, _) => Err(Code::Unauthenticated.because("not logged in").fix(START_A_SERVER)),
        }
    }

    pub(crate) async fn dial(&self, route: &Route, token: &str) -> Result<Client> {
        let dialer = Dialer {
            servers: route.servers.clone(),
            trust: Trust { ca: route.tls_ca.clone(), server_name: None },
            bearer: Bearer::new(token)?,
            patience: self.retry_secs,
        };
        Client::connect(dialer).await
    }
}

/// An empty variable counts as unset.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}
