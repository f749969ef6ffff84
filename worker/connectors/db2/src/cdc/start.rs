//! Brings a reader to where it follows all its tables.

use futures::executor::block_on;
use tabletide_common::{Code, Result};
use tabletide_connector::change::Start;

use super::Reader;
use crate::control::{Mark, Pulse};
use crate::sequence::Sequence;

impl Reader<'_> {
    pub(super) fn start(&mut self, is_new: bool, published: &[bool]) -> Result<()> {
        let pulse = self.capture.pulse()?;
        if !is_new {
            self.check_log(&pulse)?;
            self.check_prune_point()?;
        }
        self.outbox.bookmark_mut().keep_only(&self.names);
        self.survey()?;
        let paths: Vec<_> = self.tables.iter().flat_map(|table| table.paths()).collect();
        let unused = self.settings.shared.text_columns.unused(&paths);
        unused.into_iter().try_for_each(|warning| self.warn(warning))?;

        let follows = |slot: &usize| self.outbox.bookmark().follows(&self.names[*slot]);
        let added: Vec<_> = (0..self.names.len()).filter(|slot| !follows(slot)).collect();
        if !added.is_empty() {
            self.take_up(&added, is_new, published, &pulse)?;
        }
        block_on(self.outbox.send_safe())
    }

    /// Begins to follow the tables in these slots, which for a new stream are all.
    fn take_up(
        &mut self,
        slots: &[usize],
        is_new: bool,
        published: &[bool],
        pulse: &Pulse,
    ) -> Result<()> {
        let start = self.settings.start;
        for &slot in slots {
            let registration = &self.tables[slot].registration;
            match start {
                Start::Full => self.capture.check_access(&registration.source.sql(), "SELECT")?,
                Start::At(point) if is_new => self.check_retained(slot, point, pulse)?,
                _ => {}
            }
        }
        if is_new {
            self.subscription.hold_all(&self.capture, pulse.bound.origin())?;
        }
        let now = self.subscribe(slots, pulse.bound.origin())?;
        let from = match start {
            Start::Full => return self.load(slots, published),
            Start::Tail if is_new => Some(now),
            Start::At(point) if is_new && point > now => {
                return Err(Code::SourceSetup
                    .because(format!("Db2's log ends at {now}, before {point}"))
                    .fix("Check start_from, and that the connection names the right database."));
            }
            Start::At(point) if is_new => {
                // Capture was free to prune until the subscription was made.
                slots.iter().try_for_each(|slot| self.check_retained(*slot, point, pulse))?;
                Some(point)
            }
            _ => None,
        };
        let bookmark = self.outbox.bookmark_mut();
        bookmark.sequence = from.unwrap_or(bookmark.sequence);
        for &slot in slots {
            match from {
                Some(_) => bookmark.follow(&self.tables[slot].registration),
                None => bookmark.follow_as_it_is(&self.tables[slot].registration),
            }
        }
        Ok(())
    }

    /// Has Capture capture the tables, and returns a place in the log from which it does.
    fn subscribe(&mut self, slots: &[usize], origin: Sequence) -> Result<Sequence> {
        let (capture, subscription) = (&self.capture, &self.subscription);
        for table in slots.iter().map(|slot| &self.tables[*slot].registration) {
            if table.subscribed != Some(true) || table.complete_after.is_none() {
                subscription.add(capture, table, origin)?;
            }
        }
        self.note(format!("Waiting for Capture to answer the subscription {subscription}."))?;
        // Capture takes signals in order, so by then it has dealt with each `CAPSTART`.
        let now = Mark::send(capture, subscription)?.wait(capture, None)?;
        self.survey()?;
        for table in slots.iter().map(|slot| &self.tables[*slot].registration) {
            table.check(&self.capture)?;
            if table.subscribed != Some(true) || table.complete_after.is_none() {
                return Err(Code::SourceSetup
                    .because(format!("Capture did not start to capture {}", table.source))
                    .fix(format!("See {}.", self.capture.table("IBMSNAP_CAPTRACE"))));
            }
        }
        Ok(now)
    }

    fn check_retained(&self, slot: usize, point: Sequence, pulse: &Pulse) -> Result<()> {
        let table = &self.tables[slot].registration;
        let cause = if point.width() != pulse.bound.width() {
            format!("this server's commit sequences have {} digits", 2 * pulse.bound.width())
        } else if !self.capture.retains(table, point)? {
            format!("{} may lack changes after {point}", table.cd)
        } else {
            return Ok(());
        };
        Err(Code::SourceSetup
            .because(cause)
            .fix("Start from another position, or from \"head\", \"tail\" or \"full\"."))
    }

    pub(super) fn check_log(&self, pulse: &Pulse) -> Result<()> {
        let (bound, position) = (pulse.bound, self.outbox.bookmark().sequence);
        if bound.width() == position.width() && bound >= position {
            return Ok(());
        }
        Err(self.lost(format!(
            "Capture is at {bound}, which does not follow the stream's position {position}: the \
             database has been restored, migrated or replaced"
        )))
    }

    pub(super) fn check_prune_point(&self) -> Result<()> {
        let bookmark = self.outbox.bookmark();
        let what = match self.subscription.prune_point(&self.capture)? {
            None => "is gone, or this is another database",
            Some(point) if point > bookmark.sequence => "has been moved past the stream's position",
            point if point < bookmark.acknowledged => "has gone back, as after a restore",
            Some(_) => return Ok(()),
        };
        Err(self.lost(format!("the row {} of IBMSNAP_PRUNE_SET {what}", self.subscription)))
    }
}
