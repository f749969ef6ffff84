//! `tdk stream`.

use std::time::Duration;

use clap::Subcommand;
use serde_json::json;
use tabletide_common::{Code, Error, Name, Result};
use tabletide_proto::api::*;

use crate::client::{Client, Streams, present, request_id};
use crate::flags::{Named, Patience, Within};
use crate::output::{View, failure_text, label};
use crate::session::Session;
use crate::stop::{Exit, Outcome};

const LISTED: &[&str] = &["collection", "name", "state", "position", "lag", "rows_waiting"];
/// Listed too if some stream has a value.
const OCCASIONAL: &[&str] = &["pass", "pass_progress", "retained_bytes", "error", "warnings"];
/// After a timeout, a server that is slow to say why must not prolong the wait much.
const EXPLAIN_TIMEOUT: Duration = Duration::from_secs(2);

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
            Self::Wait { which, patience } => {
                let (full, Named { collection, name }) = (which.full(), which);
                let request = WaitForStreamRequest { collection, name };
                let waited =
                    match patience.bound(client.call(Streams::wait_for_stream, request)).await {
                        Ok(waited) => waited?,
                        Err(limit) => {
                            return Err(Exit::TimedOut.with(behind(&client, full, &limit).await));
                        }
                    };
                out.either(format_args!("{full} has caught up."), &waited.stream.view())?;
            }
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
    let request = GetStreamRequest { collection: name.collection, name: name.local };
    present(client.call(Streams::get_stream, request).await?.stream)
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
