//! Polls Capture for ever: reads what is new, acknowledges what is logged, answers who waits.

use std::time::Duration;

use futures::executor::block_on;
use tabletide_common::{Result, Timestamp};
use tabletide_connector::{Feedback, Position};
use tokio::sync::watch;

use super::Reader;
use super::bookmark::Bookmark;
use crate::control::Mark;

/// Capture itself commits at most about once a second.
const POLL: Duration = Duration::from_millis(250);

impl Reader<'_> {
    pub(super) fn follow(&mut self, feedback: &watch::Receiver<Feedback>) -> Result<()> {
        let mut acknowledged = None;
        let mut answered = 0;
        // A request to catch up, and the mark that was sent after it.
        let mut awaited: Option<(u64, Mark)> = None;
        loop {
            let Feedback { logged, catch_up } = feedback.borrow().clone();
            if logged != acknowledged {
                logged.iter().try_for_each(|position| self.acknowledge(position))?;
                acknowledged = logged;
            }
            if catch_up > answered && awaited.is_none() {
                awaited = Some((catch_up, Mark::send(&self.capture, &self.subscription)?));
            }

            let pulse = self.capture.pulse()?;
            self.catch_up(&pulse)?;
            if let Some((request, mark)) = &awaited
                && mark.place(&self.capture, &pulse)?.is_some()
            {
                answered = *request;
                self.outbox.caught_up(answered);
                awaited = None;
            }
            self.outbox.idle();
            if self.capture.is_behind(&pulse)? {
                self.outbox.behind(Timestamp::now() - pulse.age());
            }
            if self.outbox.due().is_some() {
                block_on(self.outbox.send_safe())?;
            }
            self.rows.pause(if catch_up > answered { Mark::POLL } else { POLL })?;
        }
    }

    fn acknowledge(&mut self, logged: &Position) -> Result<()> {
        let point = Bookmark::read(logged)?.sequence;
        if Some(point) > self.outbox.bookmark().acknowledged {
            self.subscription.acknowledge(&self.capture, point)?;
            self.outbox.bookmark_mut().acknowledged = Some(point);
        }
        Ok(())
    }
}
