//! Asks the source's catalog what the stream does not tell: where the log ends, at each request to
//! catch up, and how the tables have been altered, then and on a timer.

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::Result;
use tabletide_connector::Feedback;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::Reader;
use super::drift::{Shapes, Watch};
use crate::catalog::server::present_end;
use crate::lsn::Lsn;

const INTERVAL: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub(super) enum Finding {
    Target(Target),
    Shapes(Shapes),
}

/// `request` is answered once the stream has reached `lsn`.
pub(super) struct Target {
    pub(super) request: u64,
    pub(super) lsn: Lsn,
}

pub(super) async fn look_out(
    reader: Arc<Reader>,
    mut watch: Watch,
    mut feedback: watch::Receiver<Feedback>,
    findings: mpsc::Sender<Finding>,
) -> Option<()> {
    let mut answered = 0;
    let mut failing = false;
    loop {
        let asked = feedback.wait_for(|feedback| feedback.catch_up > answered);
        let request = match timeout(INTERVAL, asked).await {
            Ok(feedback) => Some(feedback.ok()?.catch_up),
            Err(_) => None,
        };
        match look(&reader, &mut watch, request).await {
            Ok(found) => {
                for finding in found {
                    findings.send(finding).await.ok()?;
                }
                (answered, failing) = (request.unwrap_or(answered), false);
            }
            // The stream itself may be well, and has its own way to find out.
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    reader.note(format!("Cannot ask the source's catalog: {error}")).await.ok()?;
                }
                sleep(RETRY).await;
            }
        }
    }
}

/// The target comes last, so that whoever waits for it has the warnings too.
async fn look(reader: &Reader, watch: &mut Watch, request: Option<u64>) -> Result<Vec<Finding>> {
    let mut found = vec![Finding::Shapes(watch.look(reader).await?)];
    if let Some(request) = request {
        found.push(Finding::Target(Target { request, lsn: present_end(&reader.catalog).await? }));
    }
    Ok(found)
}
