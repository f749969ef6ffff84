//! The way to the leader, whoever that is now.
//!
//! A stream's reports are kept until the catalog is known to hold them, and sent again in each new
//! session. The catalog ignores a repeat, so a reader never needs to know of a change of leader.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tabletide_common::ids::Epoch;
use tabletide_common::{Code, Error, Name, Result};
use tabletide_proto::worker::stream_report::Kind;
use tabletide_proto::worker::{Hello, Report, StreamReport, StreamUpdate, frame, report};
use tokio::sync::mpsc;

use super::link::Client;

const RETRY_AFTER: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub(crate) struct Reports(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Bounded in effect: a stream or job has few reports under way.
    outbox: Option<mpsc::UnboundedSender<Report>>,
    client: Option<Client>,
    streams: BTreeMap<Epoch, Unheard>,
}

/// What a new leader may not know of one stream, oldest first.
#[derive(Default)]
struct Unheard(Vec<StreamReport>);

impl Unheard {
    fn add(&mut self, report: &StreamReport) {
        let is_outdated =
            |kept: &StreamReport| is_status(kept) && is_status(report) || kept == report;
        self.0.retain(|kept| !is_outdated(kept));
        self.0.push(report.clone());
    }

    /// Reports arrive in order, so all before a logged one have arrived. A status is never logged.
    fn acknowledge(&mut self, logged: u64) {
        let is_logged = |kept: &StreamReport| matches!(&kept.kind, Some(Kind::Ready(ready)) if ready.sequence <= logged);
        if let Some(last) = self.0.iter().rposition(is_logged) {
            self.0.extract_if(..=last, |kept| !is_status(kept)).for_each(drop);
        }
    }
}

fn is_status(report: &StreamReport) -> bool {
    matches!(report.kind, Some(Kind::Status(_)))
}

impl Reports {
    pub(crate) fn send(&self, report: report::Kind) {
        let mut state = self.lock();
        if let report::Kind::Stream(report) = &report {
            let Some(unheard) = state.streams.get_mut(&report.epoch) else { return };
            unheard.add(report);
        }
        if let Some(outbox) = &state.outbox {
            // If the session has ended, the next one repeats what is still wanted.
            let _ = outbox.send(Report { kind: Some(report) });
        }
    }

    /// What a table holds now; `None` if it has had no data. Waits out a change of leader.
    pub(crate) async fn table(&self, name: Name) -> Result<Option<frame::Rows>> {
        loop {
            let client = self.lock().client.clone();
            if let Some(mut client) = client {
                let asked = tokio::select! {
                    asked = client.get_table(name.clone()) => asked.map_err(Error::from),
                    () = self.session_end() => continue,
                };
                match asked {
                    Err(error) if error.code == Code::Unavailable => {}
                    asked => return Ok(asked?.into_inner().rows),
                }
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    async fn session_end(&self) {
        let outbox = self.lock().outbox.clone();
        while self
            .lock()
            .outbox
            .as_ref()
            .zip(outbox.as_ref())
            .is_some_and(|(a, b)| a.same_channel(b))
        {
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// All that a new session is to send.
    pub(super) fn attach(&self, hello: Hello, client: Client) -> mpsc::UnboundedReceiver<Report> {
        let mut state = self.lock();
        let hello = Hello { reading: state.streams.keys().copied().collect(), ..hello };
        let unheard = state.streams.values().flat_map(|unheard| unheard.0.iter().cloned());
        let (outbox, sent) = mpsc::unbounded_channel();
        for report in
            [report::Kind::Hello(hello)].into_iter().chain(unheard.map(report::Kind::Stream))
        {
            let _ = outbox.send(Report { kind: Some(report) });
        }
        (state.outbox, state.client) = (Some(outbox), Some(client));
        sent
    }

    pub(super) fn streams(&self) -> Vec<Epoch> {
        self.lock().streams.keys().copied().collect()
    }

    pub(super) fn begin_stream(&self, epoch: Epoch) {
        self.lock().streams.insert(epoch, Unheard::default());
    }

    pub(super) fn acknowledge(&self, update: &StreamUpdate) {
        if let Some(unheard) = self.lock().streams.get_mut(&update.epoch) {
            unheard.acknowledge(update.sequence);
        }
    }

    pub(super) fn end_stream(&self, epoch: Epoch) {
        self.lock().streams.remove(&epoch);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use tabletide_proto::worker::{BatchReady, ReaderStatus};

    use super::*;

    #[test]
    fn only_what_follows_the_last_logged_batch_and_the_last_status_is_kept() {
        let of = |kind| StreamReport { kind: Some(kind), ..StreamReport::default() };
        let ready = |sequence| of(Kind::Ready(BatchReady { sequence, ..BatchReady::default() }));
        let status =
            |loading| of(Kind::Status(ReaderStatus { loading, ..ReaderStatus::default() }));
        let warning = |text: &str| of(Kind::Warning(text.into()));
        let mut unheard = Unheard::default();
        for report in [status(true), warning("a"), status(false), ready(1), warning("b"), ready(2)]
        {
            unheard.add(&report);
        }
        unheard.acknowledge(1);
        assert_eq!(unheard.0, [status(false), warning("b"), ready(2)]);
    }
}
