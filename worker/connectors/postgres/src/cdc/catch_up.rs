//! Turns each request to catch up into a place in the log.

use std::sync::Arc;
use std::time::Duration;

use tabletide_connector::Feedback;
use tokio::sync::{mpsc, watch};

use super::Reader;
use crate::catalog::server::present_end;
use crate::lsn::Lsn;

const RETRY: Duration = Duration::from_secs(2);

/// `request` is answered once the stream has reached `lsn`.
pub(super) struct Target {
    pub(super) request: u64,
    pub(super) lsn: Lsn,
}

pub(super) async fn find_targets(
    reader: Arc<Reader>,
    mut feedback: watch::Receiver<Feedback>,
    targets: mpsc::Sender<Target>,
) -> Option<()> {
    let mut answered = 0;
    let mut failing = false;
    loop {
        let request =
            feedback.wait_for(|feedback| feedback.catch_up > answered).await.ok()?.catch_up;
        match present_end(&reader.catalog).await {
            Ok(lsn) => {
                targets.send(Target { request, lsn }).await.ok()?;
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
