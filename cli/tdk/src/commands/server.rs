//! `tdk login`, `logout`, `status` and `worker`.

use std::fs;
use std::io::{self, BufRead, ErrorKind, IsTerminal, Read};

use clap::Subcommand;
use serde_json::{Value, json};
use tabletide_common::home::{self, Login};
use tabletide_common::{Code, Context, Result};
use tabletide_proto::api::{GetStatusRequest, ListWorkersRequest};

use crate::client::{Client, Server};
use crate::output::View;
use crate::session::Session;

const MAX_TOKEN_BYTES: u64 = 4096;

pub(super) async fn login(session: &Session) -> Result<()> {
    let home = home::locate()?;
    // A damaged login is what this command replaces, so it is no error here.
    let saved = || Login::load(&home).ok()??.server.parse().ok();
    let address = session.server()?.or_else(saved).unwrap_or_default();
    let token = session.token().map_or_else(piped_token, |token| Ok(token.to_owned()))?;
    let client = Client::connect(address, Some(&token)).await?;
    let status = describe(&client).await?;
    Login { server: client.address.to_string(), token }.save(&home)?;
    session.out.either(format_args!("Logged in to {}.", client.address), &status)
}

/// Never asks at a terminal, which would show what is typed.
fn piped_token() -> Result<String> {
    let mut line = String::new();
    if !io::stdin().is_terminal() {
        let read = io::stdin().lock().take(MAX_TOKEN_BYTES).read_line(&mut line);
        read.context(Code::InvalidArgument, "cannot read a token from standard input")?;
    }
    Some(line.trim().to_owned()).filter(|token| !token.is_empty()).ok_or_else(|| {
        Code::InvalidArgument
            .because("no token was given")
            .fix("Pass it with --token, in TDK_TOKEN, or through a pipe.")
    })
}

pub(super) fn logout(session: &Session) -> Result<()> {
    let path = Login::path(&home::locate()?);
    let removed = match fs::remove_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        removed => removed
            .map(|()| true)
            .context(Code::Storage, format!("cannot remove {}", path.display()))?,
    };
    let text = if removed { "Logged out." } else { "There was no saved login." };
    session.out.either(text, &json!({"logged_out": removed}))
}

pub(super) async fn status(session: &Session) -> Result<()> {
    session.out.one(&describe(&session.connect().await?).await?)
}

async fn describe(client: &Client) -> Result<Value> {
    let mut status = client.call(Server::get_status, GetStatusRequest {}).await?.view();
    if let Value::Object(fields) = &mut status {
        fields.shift_insert(0, "server".into(), client.address.to_string().into());
    }
    Ok(status)
}

#[derive(Subcommand)]
pub(crate) enum WorkerCommand {
    /// List the connected workers
    #[command(after_help = examples!("worker list"))]
    List,
}

impl WorkerCommand {
    pub(super) async fn run(self, session: &Session) -> Result<()> {
        let client = session.connect().await?;
        let mut workers = client.call(Server::list_workers, ListWorkersRequest {}).await?.workers;
        let more = workers.len() > session.max_result as usize;
        workers.truncate(session.max_result as usize);
        session.out.list(&workers, &["name", "slots", "runs", "streams", "connected_at"], more)
    }
}
