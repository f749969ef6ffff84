//! `tdkserver restore`.

use std::time::SystemTime;

use clap::Args;
use humantime::format_rfc3339_seconds;
use tabletide_common::{Code, Context, Result};
use tabletide_coordinator::{Restoration, StoredCheckpoint};
use tabletide_table::Store;

use crate::flags::{LogFormat, Membership};
use crate::home::Home;
use crate::{process, say};

/// It reads only checkpoints and manifests.
const CACHE_BYTES: u64 = 256 << 20;

#[derive(Args)]
pub(crate) struct Flags {
    /// Show the checkpoints in the store, newest first, and change nothing
    #[arg(long, conflicts_with_all = ["checkpoint", "yes"])]
    list: bool,
    /// The one to start from [default: the newest]
    #[arg(long)]
    checkpoint: Option<String>,
    /// Do it. Without this, it only says what it would do
    #[arg(long)]
    yes: bool,
    /// Where the tables are [default: $TDK_HOME/server/store]
    #[arg(long, env = "TDK_STORE")]
    store: Option<String>,
    #[command(flatten)]
    membership: Membership,
}

pub(crate) fn run(home: &Home, flags: Flags) -> Result<()> {
    process::run("restore", LogFormat::Text, async |_| {
        let cache = tempfile::tempdir().context(Code::Storage, "cannot make a temporary folder")?;
        let location = home.store(flags.store.as_deref());
        let store = Store::open(&location, cache.path(), CACHE_BYTES).await?;
        if flags.list {
            StoredCheckpoint::all(&store).await?.iter().rev().map(describe).for_each(say);
            return Ok(());
        }
        restore(home, &store, &flags).await
    })
}

async fn restore(home: &Home, store: &Store, flags: &Flags) -> Result<()> {
    let is_cluster = !flags.membership.etcd.is_empty();
    let _lock = (flags.yes && !is_cluster).then(|| home.lock()).transpose()?;
    let restoration = Restoration::prepare(store, flags.checkpoint.as_deref()).await?;
    let chosen = describe(&restoration.checkpoint);
    if !flags.yes {
        let log = if is_cluster { "in etcd".into() } else { home.log().display().to_string() };
        return Err(Code::Conflict
            .because(format!("this would replace the log {log} with checkpoint {chosen}"))
            .fix("All that was committed after it would be lost. Add --yes to go on."));
    }
    if is_cluster {
        restoration.into_etcd(&flags.membership.connect(false)?).await?;
    } else {
        restoration.into_file(&home.log()).await?;
    }
    say(format_args!("Restored checkpoint {chosen}"));
    say("Streams, deliveries, schedules and the collector stay paused until `tdk resume`.");
    Ok(())
}

fn describe(checkpoint: &StoredCheckpoint) -> String {
    let written_at = format_rfc3339_seconds(SystemTime::from(checkpoint.written_at));
    format!("{} of {written_at}", checkpoint.name())
}
