//! Reads the log, and decides when rows and positions are sent.

use std::collections::VecDeque;
use std::convert::Infallible;

use futures::FutureExt;
use futures::future::OptionFuture;
use tabletide_common::{Code, Result};
use tokio::time::{Instant, sleep_until};

use super::changes::Changes;
use super::lookout::{Lookout, Target};
use super::transaction::Transactions;
use super::{Outbox, Reader, silence};
use crate::binlog::dump::Dump;
use crate::binlog::place::{FIRST_OFFSET, Place};

pub(super) struct Follower<'a> {
    pub(super) reader: &'a Reader,
    pub(super) dump: Dump,
    pub(super) changes: Changes<'a>,
    pub(super) outbox: Outbox,
    pub(super) transactions: Transactions,
}

impl<'a> Follower<'a> {
    pub(super) fn new(
        reader: &'a Reader,
        dump: Dump,
        changes: Changes<'a>,
        outbox: Outbox,
    ) -> Self {
        Self { reader, dump, changes, outbox, transactions: Transactions::default() }
    }

    fn place(&self) -> &Place {
        &self.outbox.bookmark().mark.place
    }

    /// At the top of a file, reads its first event: no position is sent without a landmark.
    pub(super) async fn reach_landmark(&mut self) -> Result<()> {
        while self.place().offset == FIRST_OFFSET {
            self.step().await?;
        }
        Ok(())
    }

    /// Reads up to `target`, passing over the changes of the `muted` slots.
    pub(super) async fn read_up_to(&mut self, target: &Place, muted: &[usize]) -> Result<()> {
        self.changes.mute(muted, true);
        while self.place().is_before(target) {
            self.step().await?;
        }
        self.changes.mute(muted, false);
        match self.place() {
            place if place == target => Ok(()),
            place => Err(Code::InvalidFunction
                .because(format!("no transaction starts at {target}"))
                .fix(format!("The next one starts at {place}."))),
        }
    }

    async fn step(&mut self) -> Result<()> {
        let event = self.reader.next_event(&mut self.dump).await?;
        self.handle(&event).await
    }

    /// Ends only with an error, after sending the transactions that came before it.
    pub(super) async fn follow(mut self, mut lookout: Lookout) -> Result<()> {
        let Err(error) = self.read(&mut lookout).await;
        if self.outbox.due().is_some() {
            self.outbox.send_safe().await?;
        }
        Err(error)
    }

    async fn read(&mut self, lookout: &mut Lookout) -> Result<Infallible> {
        let patience = self.reader.endpoint.read_timeout;
        let mut targets = VecDeque::new();
        let mut silent_since = None;
        loop {
            // Most events have arrived already, and need no timers.
            let event = match self.dump.next().now_or_never() {
                Some(event) => Some(event),
                None => {
                    let deadline = *silent_since.get_or_insert_with(Instant::now) + patience;
                    tokio::select! {
                        biased;
                        event = self.dump.next() => Some(event),
                        Some(target) = lookout.targets.recv() => {
                            targets.push_back(target);
                            None
                        }
                        Some(()) = OptionFuture::from(self.outbox.due().map(sleep_until)) => None,
                        () = sleep_until(deadline) => return Err(silence(patience)),
                    }
                }
            };
            if let Some(event) = event {
                silent_since = None;
                self.handle(&event.map_err(|failure| self.reader.explain(failure))?).await?;
                if self.transactions.is_open() {
                    continue;
                }
                targets.extend(lookout.targets.try_recv());
            }
            self.answer(&mut targets);
            if self.outbox.due().is_some_and(|due| due <= Instant::now()) {
                self.outbox.send_safe().await?;
                // Time spent waiting for the worker is not the server's silence.
                silent_since = None;
            }
        }
    }

    fn answer(&mut self, targets: &mut VecDeque<Target>) {
        while let Some(target) = targets.pop_front_if(|next| !self.place().is_before(&next.place)) {
            self.outbox.caught_up(target.request);
            if *self.place() == target.place {
                self.outbox.idle();
            }
        }
    }
}
