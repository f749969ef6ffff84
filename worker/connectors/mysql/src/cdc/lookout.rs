//! Asks the server where its log ends, whenever someone waits for the stream to catch up.

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::Result;
use tabletide_connector::Feedback;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::Reader;
use super::server::log_status;
use crate::binlog::place::Place;

const RETRY: Duration = Duration::from_secs(2);

/// `request` is answered once the stream has reached `place`.
pub(super) struct Target {
    pub(super) request: u64,
    pub(super) place: Place,
}

pub(super) struct Lookout {
    pub(super) targets: mpsc::Receiver<Target>,
    _task: JoinSet<Option<()>>,
}

impl Lookout {
    pub(super) fn start(reader: Arc<Reader>, feedback: watch::Receiver<Feedback>) -> Self {
        let (found, targets) = mpsc::channel(1);
        let mut task = JoinSet::new();
        task.spawn(look_out(reader, feedback, found));
        Self { targets, _task: task }
    }
}

async fn look_out(
    reader: Arc<Reader>,
    mut feedback: watch::Receiver<Feedback>,
    found: mpsc::Sender<Target>,
) -> Option<()> {
    let (mut answered, mut failing) = (0, false);
    loop {
        let request = feedback.wait_for(|asked| asked.catch_up > answered).await.ok()?.catch_up;
        match end_of_log(&reader).await {
            Ok(place) => {
                found.send(Target { request, place }).await.ok()?;
                (answered, failing) = (request, false);
            }
            // The stream itself may be well, and has its own way to find out.
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    reader.note(format!("Cannot ask where the log ends: {error}")).await.ok()?;
                }
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn end_of_log(reader: &Reader) -> Result<Place> {
    let mut session = reader.connect().await?;
    Ok(reader.patiently(log_status(&mut session)).await?.end)
}
