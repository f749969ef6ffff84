//! A coordinator's life in a cluster: it stands by, leads when it can, and stands by again.

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::{Code, Error, Result};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Etcd, Mandate};
use crate::Config;
use crate::gateway::Upstream;
use crate::log::EtcdLog;
use crate::term::Term;

/// Looking is simpler than a watch, which can miss events or hang, and as quick as is needed.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Gives the others their turn, if what ended this one's term was its own trouble.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Returns at `stop`, or with a failure that no new term would mend.
pub(crate) async fn take_part(
    config: &Config,
    etcd: Etcd,
    upstream: &watch::Sender<Upstream>,
    stop: &CancellationToken,
) -> Result<()> {
    let mut standby = Standby { config, etcd, upstream, is_new: true, last_lease: None };
    while let Some(mandate) = stop.run_until_cancelled(standby.win()).await.transpose()? {
        let Err(error) = lead(config, &mandate, upstream, stop).await else { break };
        let passes = matches!(error.code, Code::Stale | Code::Unavailable | Code::Storage);
        if !passes {
            return Err(error);
        }
        tracing::warn!("standing by: {error}");
        stop.run_until_cancelled(sleep(REST_AFTER_FAILURE)).await;
    }
    Ok(())
}

async fn lead(
    config: &Config,
    mandate: &Mandate,
    upstream: &watch::Sender<Upstream>,
    stop: &CancellationToken,
) -> Result<()> {
    tracing::info!("leading");
    upstream.send_replace(Upstream::Nobody);
    // Off this thread, which the catalog may keep busy.
    let holder = mandate.clone();
    let lost = AbortOnDropHandle::new(tokio::spawn(async move { holder.uphold().await }));
    let log = Arc::new(EtcdLog::new(mandate.clone(), config.store.clone()));
    let ended = tokio::select! {
        biased;
        lost = lost => Err(lost.unwrap_or_else(|_| Code::Internal.because("the lease's task crashed"))),
        ended = Term::serve(config, log, upstream, stop) => ended,
    };
    // What a deposed leader reads may look damaged, only because its successor has moved on.
    let ended = match ended {
        Err(error) if error.code == Code::Corrupt => mandate.check().await.and(Err(error)),
        ended => ended,
    };
    mandate.resign().await;
    ended
}

struct Standby<'a> {
    config: &'a Config,
    etcd: Etcd,
    upstream: &'a watch::Sender<Upstream>,
    /// It has yet to hear from etcd.
    is_new: bool,
    last_lease: Option<i64>,
}

impl Standby<'_> {
    /// Points `upstream` at the leader until this coordinator is it.
    async fn win(&mut self) -> Result<Mandate> {
        let (mut heard_at, mut reported) = (Instant::now(), None::<Error>);
        loop {
            match self.look().await {
                Ok(Some(mandate)) => return Ok(mandate),
                Ok(None) => (heard_at, reported) = (Instant::now(), None),
                Err(error) if error.code != Code::Unavailable => return Err(error),
                Err(error) => {
                    if heard_at.elapsed() > self.config.failover {
                        self.follow(Upstream::Nobody);
                    }
                    if reported.is_none() {
                        tracing::warn!("waiting for etcd: {}", reported.insert(error));
                    }
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn look(&mut self) -> Result<Option<Mandate>> {
        let incumbent = self.etcd.incumbent().await?;
        // A process that has just bound the leader's address knows that leader to be dead.
        let is_new = std::mem::take(&mut self.is_new);
        match incumbent {
            Some((leader, held))
                if self.last_lease == Some(held.lease)
                    || (is_new && leader == self.config.address) =>
            {
                held.resign().await;
            }
            Some((leader, _)) => {
                self.follow(Upstream::Elsewhere(leader));
                return Ok(None);
            }
            None => self.follow(Upstream::Nobody),
        }
        let mandate = self.etcd.new_mandate().await?;
        self.last_lease = Some(mandate.lease);
        Ok(mandate.win(&self.config.address).await?.then_some(mandate))
    }

    fn follow(&self, next: Upstream) {
        self.upstream.send_if_modified(|known| {
            match (&*known, &next) {
                (Upstream::Nobody, Upstream::Nobody) => return false,
                (Upstream::Elsewhere(old), Upstream::Elsewhere(new)) if old == new => return false,
                (_, Upstream::Elsewhere(new)) => tracing::info!(leader = new.grpc, "standing by"),
                _ => {}
            }
            *known = next;
            true
        });
    }
}
