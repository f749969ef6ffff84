//! The flags that every command takes, and which server they lead to.

use clap::Args;
use tabletide_common::home::{self, Login};
use tabletide_common::{Code, Result};

use crate::client::{Address, Client, START_A_SERVER};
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
    /// host:port or a URL [default: that of the saved login]
    #[arg(long, global = true, env = "TDK_SERVER", hide_env_values = true)]
    server: Option<String>,
    /// The token to show [default: that of the saved login]
    #[arg(long, global = true, env = "TDK_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

impl Session {
    pub(crate) fn server(&self) -> Result<Option<Address>> {
        given(&self.server).map(str::parse).transpose()
    }

    pub(crate) fn token(&self) -> Option<&str> {
        given(&self.token)
    }

    /// Flags and variables come before the saved login, whose token goes only to its own server.
    pub(crate) async fn connect(&self) -> Result<Client> {
        let server = self.server()?;
        if let (Some(server), Some(token)) = (&server, self.token()) {
            return Client::connect(server.clone(), Some(token)).await;
        }
        let saved = Login::load(&home::locate()?)?;
        let saved_server = saved.as_ref().map(|login| login.server.parse()).transpose()?;
        let server = match (server.or(saved_server.clone()), self.token()) {
            (Some(server), _) => server,
            (None, Some(_)) => Address::default(),
            (None, None) => {
                return Err(Code::Unauthenticated.because("not logged in").fix(START_A_SERVER));
            }
        };
        let saved = saved.filter(|_| saved_server.as_ref() == Some(&server));
        Client::connect(server, self.token().or(saved.as_ref().map(|login| &*login.token))).await
    }
}

/// An empty variable counts as unset.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}
