//! Asks the source's catalog what the stream does not tell: how the tables have been altered, where
//! the log ends and how much of it the slot keeps. It looks on a timer, and at each request to
//! catch up.

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::{Result, Timestamp};
use tabletide_connector::Feedback;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_postgres::types::Oid;

use super::drift::{Shapes, Watch};
use super::guard::Guard;
use super::{Reader, partitions};
use crate::catalog::partition::Partition;
use crate::catalog::server::{extent, present_end};
use crate::catalog::table::Table;
use crate::lsn::Lsn;

const INTERVAL: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub(super) struct Look {
    pub(super) at: Timestamp,
    pub(super) shapes: Shapes,
    pub(super) retained_bytes: Option<u64>,
    pub(super) milestone: Milestone,
}

/// What a look leaves to do once the stream has reached `lsn`, where the log then ended.
pub(super) struct Milestone {
    pub(super) lsn: Lsn,
    pub(super) partitions: Vec<Partition>,
    /// The last request to catch up that came before the look.
    pub(super) request: u64,
}

pub(super) struct Lookout {
    reader: Arc<Reader>,
    guard: Guard,
    watch: Watch,
    partitioned: Vec<Oid>,
}

impl Lookout {
    pub(super) fn new(reader: Arc<Reader>, guard: Guard, tables: &[Table]) -> Self {
        let watch = Watch::new(tables, guard.shapes.clone());
        Self { reader, guard, watch, partitioned: partitions::roots(tables) }
    }

    /// An error among `looks` stops the stream.
    pub(super) async fn run(
        mut self,
        mut feedback: watch::Receiver<Feedback>,
        looks: mpsc::Sender<Result<Look>>,
    ) -> Option<()> {
        let mut answered = 0;
        let mut failing = false;
        loop {
            let request = feedback.borrow().catch_up;
            let look = self.look(request, request > answered).await;
            // Last, so that it covers all that the look has seen.
            if let Err(lost) = self.guard.check().await {
                return looks.send(Err(lost)).await.ok();
            }
            match look {
                Ok(look) => {
                    looks.send(Ok(look)).await.ok()?;
                    (answered, failing) = (request, false);
                }
                // The stream itself may be well, and has its own way to find out.
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        let line = format!("Cannot ask the source's catalog: {error}");
                        self.reader.note(line).await.ok()?;
                    }
                    sleep(RETRY).await;
                }
            }
            let asked = feedback.wait_for(|feedback| feedback.catch_up > answered);
            if let Ok(Err(_)) = timeout(INTERVAL, asked).await {
                return None;
            }
        }
    }

    async fn look(&mut self, request: u64, is_awaited: bool) -> Result<Look> {
        let Reader { catalog, settings, .. } = &*self.reader;
        let shapes = self.watch.look(&self.reader).await?;
        let partitions = Partition::read(catalog, &self.partitioned).await?;
        let (end, retained_bytes) = extent(catalog, &settings.slot).await?;
        let lsn = if is_awaited { present_end(catalog).await? } else { end };
        let milestone = Milestone { lsn, partitions, request };
        Ok(Look { at: Timestamp::now(), shapes, retained_bytes, milestone })
    }
}
