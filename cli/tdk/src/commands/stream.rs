//! `tdk stream`.

use std::convert::Infallible;
use std::time::Duration;

use clap::Subcommand;
use indicatif::HumanCount;
use serde_json::json;
use tabletide_common::{Code, Error, Name, Result};
use tabletide_proto::api::*;

use super::server::PAUSED;
use crate::client::{Client, Streams, present, request_id};
use crate::flags::{Named, Patience, Within};
use crate::interrupt;
use crate::output::{Output, Progress, View, failure_text, label, warn};
use crate::session::Session;
use crate::stop::{Exit, Outcome};

const LISTED: &[&str] = &["collection", "name", "state", "lag", "rows_waiting", "position"];
/// Listed too if some stream has a value.
const OCCASIONAL: &[&str] = &["error", "warnings", "pass", "pass_progress", "retained_bytes"];
/// After a timeout, a server that is slow to say why must not prolong the wait much.
const EXPLAIN_TIMEOUT: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List streams
    #[command(after_help = examples!("stream list --coll shop"))]
    List(Within),
    /// Show a stream's state, position, error and warnings
    #[command(after_help = examples!("stream get --coll shop --name billing"))]
    Get(Named),
    /// Print what its readers logged. What the function printed is in `tdk plan logs`
    #[command(after_help = examples!("stream logs --coll shop --name billing"))]
    Logs(Named),
    /// Start its reader where it stopped, or cut a backoff short
    #[command(after_help = examples!("stream enable --coll shop --name billing"))]
    Enable(Named),
    /// Stop its reader
    #[command(after_help = examples!("stream disable --coll shop --name billing"))]
    Disable(Named),
    /// Drop the batch that blocks it, or the bad message that stops it. Those rows are never published
    #[command(after_help = examples!("stream skip --coll shop --name billing --yes"))]
    Skip {
        #[command(flatten)]
        which: Named,
        /// Confirm the loss
        #[arg(long)]
        yes: bool,
    },
    /// Wait until all that the source holds now is committed
    #[command(after_help = examples!("stream wait --coll shop --name billing --timeout 60"))]
    Wait {
        #[command(flatten)]
        which: Named,
        #[command(flatten)]
        patience: Patience,
    },
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let (out, client) = (&session.out, session.connect().await?);
        match self {
            Self::List(within) => {
                let (collection, max_results) = (within.collection(), session.max_result);
                let request = ListStreamsRequest { collection, max_results };
                let list = client.call(Streams::list_streams, request).await?;
                out.list(&list.streams, &columns(&list.streams), list.more)?;
            }
            Self::Get(which) => out.one(&get(&client, which.full()).await?.view())?,
            Self::Logs(Named { collection, name }) => {
                let request = GetStreamLogsRequest { collection, name };
                let text = client.call(Streams::get_stream_logs, request).await?.text;
                out.either(&text, &json!({"text": text}))?;
            }
            Self::Enable(which) => set_enabled(session, &client, which, true).await?,
            Self::Disable(which) => set_enabled(session, &client, which, false).await?,
            Self::Skip { which, yes: false } => {
                let error = Code::InvalidArgument
                    .because(format!(
                        "this would drop a batch or message of {} for good",
                        which.full()
                    ))
                    .fix("Add --yes to do so. To keep the rows, update the function that fails.");
                return Err(Exit::Usage.with(error));
            }
            Self::Skip { which, yes: true } => {
                let done = format!("Dropped what held up {}.", which.full());
                let Named { collection, name } = which;
                let request = SkipBatchRequest { request_id: request_id(), collection, name };
                out.either(done, &client.call(Streams::skip_batch, request).await?.stream.view())?;
            }
            Self::Wait { which, patience } => wait(&client, out, which, &patience).await?,
        }
        Ok(())
    }
}

fn columns(streams: &[Stream]) -> Vec<&'static str> {
    let views: Vec<_> = streams.iter().map(View::view).collect();
    let is_used =
        |field: &&&str| views.iter().any(|it| !it[field].is_null() && it[field] != json!([]));
    LISTED.iter().chain(OCCASIONAL.iter().filter(is_used)).copied().collect()
}

async fn get(client: &Client, name: Name) -> Result<Stream> {
    present(client.call(Streams::get_stream, request_for(name)).await?.stream)
}

fn request_for(name: Name) -> GetStreamRequest {
    GetStreamRequest { collection: name.collection, name: name.local }
}

async fn set_enabled(
    session: &Session,
    client: &Client,
    which: Named,
    enabled: bool,
) -> Result<()> {
    let done = format!("{} {}.", if enabled { "Enabled" } else { "Disabled" }, which.full());
    let Named { collection, name } = which;
    let request = SetStreamEnabledRequest { request_id: request_id(), collection, name, enabled };
    session
        .out
        .either(done, &client.call(Streams::set_stream_enabled, request).await?.stream.view())
}

async fn wait(client: &Client, out: &Output, which: Named, patience: &Patience) -> Outcome {
    let (full, Named { collection, name }) = (which.full(), which);
    let stop = format!("`tdk stream disable {}`", full.flags());
    interrupt::would_say(format!("{full} goes on reading. Stop it with {stop}."));
    if client.is_paused() {
        warn(PAUSED);
    }
    let caught_up =
        client.call(Streams::wait_for_stream, WaitForStreamRequest { collection, name });
    let waited = tokio::select! {
        waited = patience.bound(caught_up) => waited,
        never = show_progress(client, &full) => match never {},
    };
    match waited {
        Ok(waited) => {
            Ok(out.either(format_args!("{full} has caught up."), &waited?.stream.view())?)
        }
        Err(limit) => Err(Exit::TimedOut.with(behind(client, full, &limit).await)),
    }
}

async fn show_progress(client: &Client, name: &Name) -> Infallible {
    let progress = Progress::start();
    while progress.is_shown() {
        // A failure is left to the wait itself.
        if let Ok(found) = client.call_once(Streams::get_stream, request_for(name.clone())).await
            && let Some(stream) = found.stream
        {
            progress.say(format_args!("{name} {}", how_far(&stream)));
        }
        tokio::time::sleep(PROGRESS_INTERVAL).await;
    }
    std::future::pending().await
}

fn how_far(stream: &Stream) -> String {
    let rows = HumanCount(stream.rows_waiting);
    match (stream.state(), &stream.error, stream.pass_progress) {
        (_, Some(error), _) => format!("is held up: {}: {}", error.code, error.cause),
        (StreamState::Loading, ..) => format!("is loading: {rows} rows read"),
        (StreamState::Running, _, Some(share)) => {
            format!("is scanning: {:.0}% of pass {}", share * 100.0, stream.pass())
        }
        (StreamState::Running, ..) => {
            format!("is catching up: {:.0}s behind, {rows} rows to commit", stream.lag())
        }
        (state, ..) => format!("is {}", label(state.as_str_name())),
    }
}

/// Says what holds a stream up.
async fn behind(client: &Client, name: Name, limit: &str) -> Error {
    let mut cause = format!("{name} has not caught up after {limit}");
    let mut fix = format!("Wait longer, or see `tdk stream get {}`.", name.flags());
    if let Ok(Ok(stream)) = tokio::time::timeout(EXPLAIN_TIMEOUT, get(client, name)).await {
        cause += &format!("; its state is {}", label(stream.state().as_str_name()));
        if let (Some(function), Some(plan)) = (&stream.blocked_by, &stream.blocked_plan) {
            cause += &format!(", by {function} in plan {plan}");
        }
        fix = stream.error.as_ref().map_or(fix, failure_text);
    }
    Code::Timeout.because(cause).fix(fix)
}
