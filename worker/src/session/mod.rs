//! The one gRPC stream between a worker and its leader, and what happens when it ends.
//!
//! Jobs end with their session, since the leader will give them out again. Streams go on reading
//! for a while: if only the leader has changed, the new one takes them over as they are. That is
//! safe whatever has really happened, because the catalog refuses an epoch that has ended.

mod link;
mod reports;

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Addr};
use tabletide_common::ids::Epoch;
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::Nothing;
use tabletide_proto::worker::{Leaving, Order, order, report};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Streaming;

pub use self::link::FindLeader;
use self::link::Link;
pub(crate) use self::reports::Reports;
use crate::job::Jobs;
use crate::runner::Pool;
use crate::scratch::Scratch;
use crate::stream::{Budget, Directive, Supervisor};
use crate::{Config, Shared};

const RECONNECT_AFTER: Duration = Duration::from_millis(100);
/// After this many failovers' time without a leader, it lets go of its sources.
const FAILOVERS_ALONE: u32 = 3;
const DISMISSAL_PATIENCE: Duration = Duration::from_secs(5);

/// A running worker. Dropping it stops its streams and runs.
pub struct Worker {
    task: AbortOnDropHandle<Result<()>>,
    reports: Reports,
    connected: watch::Receiver<bool>,
}

impl Worker {
    /// Connects in the background. Must run on an actix system.
    pub fn start(config: Config) -> Result<Self> {
        let scratch = Scratch::open(config.scratch.clone())?;
        let (reports, link) = (Reports::default(), Link::new(&config)?);
        let shared = Arc::new(Shared {
            runners: Pool::start(config.python, scratch.environments()),
            store: config.store,
            scratch,
            budget: Budget::default(),
            queries: Semaphore::new(config.slots as usize),
            connectors: config.connectors,
        });
        let (is_connected, connected) = watch::channel(false);
        let sessions = Sessions {
            supervisor: Supervisor::new(shared.clone(), reports.clone()).start(),
            reports: reports.clone(),
            silence: config.failover,
            shared,
            link,
            is_connected,
        };
        Ok(Self { task: AbortOnDropHandle::new(actix::spawn(sessions.run())), reports, connected })
    }

    /// True while a leader knows of it.
    pub fn connected(&self) -> watch::Receiver<bool> {
        self.connected.clone()
    }

    /// Calls `ready` once it is connected, and drains at `stop`. Fails if no leader will ever take
    /// it, as with a wrong token.
    pub async fn serve(
        mut self,
        ready: impl FnOnce() -> Result<()>,
        stop: &CancellationToken,
        patience: Duration,
    ) -> Result<()> {
        let work = async {
            if self.connected.wait_for(|&connected| connected).await.is_ok() {
                ready()?;
            }
            (&mut self.task).await.context(Code::Internal, "the worker crashed")?
        };
        match stop.run_until_cancelled(work).await {
            Some(ended) => ended,
            None => {
                self.drain(patience).await;
                Ok(())
            }
        }
    }

    /// Hands its streams over, and finishes its runs for as long as `patience` lasts. Those that
    /// are cut short run again elsewhere, and it does not count against them.
    async fn drain(mut self, patience: Duration) {
        for (at_once, patience) in [(false, patience), (true, DISMISSAL_PATIENCE)] {
            self.reports.send(report::Kind::Leaving(Leaving { at_once }));
            // Without a session it has no runs, and no one to tell.
            tokio::select! {
                _ = self.connected.wait_for(|connected| !connected) => return,
                () = sleep(patience) => {}
            }
        }
    }
}

struct Sessions {
    shared: Arc<Shared>,
    link: Link,
    reports: Reports,
    /// It stops with this, its last address.
    supervisor: Addr<Supervisor>,
    /// As the last leader has set it.
    silence: Duration,
    is_connected: watch::Sender<bool>,
}

impl Sessions {
    async fn run(mut self) -> Result<()> {
        let mut orders = self.connect(false).await?;
        loop {
            self.is_connected.send_replace(true);
            let was_dismissed = self.serve(orders).await;
            self.is_connected.send_replace(false);
            if was_dismissed {
                return Ok(());
            }
            tracing::warn!("lost the coordinator");
            orders = self.connect(true).await?;
        }
    }

    async fn connect(&self, is_rejoining: bool) -> Result<Streaming<Order>> {
        let (began, mut reported) = (Instant::now(), None);
        loop {
            let error = match self.link.open(&self.reports, is_rejoining).await {
                Ok(orders) => return Ok(orders),
                Err(error) => error,
            };
            // Once it has been let in, a refusal may be a change of tokens that is under way.
            if !is_rejoining && !matches!(error.code, Code::Unavailable | Code::Storage) {
                return Err(error);
            }
            if began.elapsed() > self.silence * FAILOVERS_ALONE {
                self.reports.streams().into_iter().for_each(|epoch| self.stop_stream(epoch));
            }
            if reported.as_ref() != Some(&error) {
                tracing::warn!("waiting for a coordinator: {}", reported.insert(error));
            }
            sleep(RECONNECT_AFTER).await;
        }
    }

    /// Returns whether the leader let it go.
    async fn serve(&mut self, mut orders: Streaming<Order>) -> bool {
        let mut jobs = Jobs::new(self.shared.clone(), self.reports.clone());
        while let Ok(Ok(Some(Order { kind }))) = timeout(self.silence, orders.message()).await {
            let Some(order) = kind else { continue };
            match order {
                order::Kind::StartStream(start) => {
                    self.reports.begin_stream(start.epoch);
                    self.supervisor.do_send(Directive::Start(Box::new(start)));
                }
                order::Kind::UpdateStream(update) => {
                    self.reports.acknowledge(&update);
                    self.supervisor.do_send(Directive::Update(update));
                }
                order::Kind::StopStream(epoch) => self.stop_stream(epoch),
                order::Kind::Run(job) => jobs.run(job),
                order::Kind::CancelRun(attempt) => jobs.cancel_run(attempt),
                order::Kind::Chore(chore) => jobs.chore(chore),
                order::Kind::CancelChore(id) => jobs.cancel_chore(id),
                order::Kind::Prepare(job) => jobs.prepare(job),
                order::Kind::Confirm(attempt) => jobs.confirm(attempt),
                order::Kind::Discard(attempt) => jobs.discard(attempt),
                order::Kind::Heartbeat(heartbeat) => {
                    let silence = Duration::try_from_secs_f64(heartbeat.silence_secs);
                    self.silence = silence.unwrap_or(self.silence);
                    self.reports.send(report::Kind::Heartbeat(Nothing {}));
                }
                order::Kind::Dismiss(_) => return true,
            }
        }
        false
    }

    fn stop_stream(&self, epoch: Epoch) {
        self.reports.end_stream(epoch);
        self.supervisor.do_send(Directive::Stop(epoch));
    }
}
