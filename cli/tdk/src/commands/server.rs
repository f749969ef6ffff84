//! `tdk status`, `resume`, `console` and `worker`.

use clap::Subcommand;
use serde_json::{Value, json};
use tabletide_common::Result;
use tabletide_proto::api::*;

use crate::client::{Client, Console, Server, request_id};
use crate::output::{View, note, warn};
use crate::session::Session;

pub(super) const PAUSED: &str = "the server is PAUSED since a restore: no stream, delivery, \
    schedule or collection of files runs until `tdk resume`.";
const WORKERS: &[&str] = &["name", "slots", "runs", "streams", "draining", "connected_at"];

pub(super) async fn status(session: &Session) -> Result<()> {
    let status = describe(&session.connect().await?).await?;
    session.out.one(&status)?;
    if status["paused"] == true {
        warn(PAUSED);
    }
    Ok(())
}

pub(super) async fn describe(client: &Client) -> Result<Value> {
    let mut status = client.call(Server::get_status, GetStatusRequest {}).await?.view();
    if let Value::Object(fields) = &mut status {
        fields.shift_insert(0, "server".into(), client.address().to_string().into());
    }
    Ok(status)
}

pub(super) async fn resume(session: &Session) -> Result<()> {
    let client = session.connect().await?;
    let resumed = client.is_paused();
    client.call(Server::resume, ResumeRequest { request_id: request_id() }).await?;
    let text = if resumed { "Resumed." } else { "The server was not paused." };
    session.out.either(text, &json!({"resumed": resumed}))
}

pub(super) async fn console(session: &Session) -> Result<()> {
    let client = session.connect().await?;
    let link = client.call(Console::create_console_link, CreateConsoleLinkRequest {}).await?;
    // The host that the server advertises may exist only inside its cluster; ours is known to work.
    let scheme = link.url.split_once("://").map_or("http", |(scheme, _)| scheme);
    let url = format!("{scheme}://{}:{}{}", client.address().host, link.port, link.path);
    if session.out.is_for_people() {
        note("This link signs a browser in as you, so keep it to yourself. It expires soon.");
    }
    session.out.either(&url, &json!({"url": url, "expires_at": link.expires_at.view()}))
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
        session.out.list(&workers, WORKERS, more)
    }
}
