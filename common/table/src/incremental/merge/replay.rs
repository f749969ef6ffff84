//! Works out what applying a frame's rows one by one would leave, without doing so.
//!
//! Every change is an event on one key, but for an update that moves a key, which also removes the
//! old one. Keys do not affect each other, so it is enough to sort the events by key and time. The
//! last one decides: its row survives if it stores one and no truncate follows. Any event at all
//! ends the row that the table had. And the row before an update, which has its unchanged values,
//! is that of the event before, or the table's if there is none.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::sync::Arc;

use roaring::RoaringBitmap;
use tabletide_common::Result;

use super::Place;
use super::frame::{Frame, Op, Unchanged, When};
use super::journal::{Event, Journal};
use super::key::Span;
use super::lookup::Lookup;

pub(super) struct Outcome {
    /// For each file, the rows that are newly dead.
    pub(super) dead: Vec<RoaringBitmap>,
    /// All the table's older rows are gone, whatever `dead` says of them.
    pub(super) truncates: bool,
    pub(super) gaps: Gaps,
}

pub(super) type Gaps = BTreeMap<Place, Gap>;

/// A row that lists unchanged columns.
pub(super) struct Gap {
    pub(super) when: When,
    pub(super) columns: Arc<Unchanged>,
    /// The row that it replaces.
    pub(super) earlier: Option<Place>,
}

pub(super) fn replay(frame: &Frame<'_>) -> Result<Outcome> {
    let mut replay = Replay {
        frame,
        dead: vec![RoaringBitmap::new(); frame.files.len()],
        truncates: Vec::new(),
        gaps: Gaps::new(),
    };
    let sorted_rows = frame.job.limits().sorted_rows;
    if frame.rows() <= sorted_rows || !replay.try_as_sorted_load()? {
        let (journal, span) = replay.record()?;
        journal.drain((sorted_rows + sorted_rows / 8) as usize, |events, whole| {
            frame.job.still_wanted()?;
            events.sort_unstable();
            if whole {
                return replay.settle(events, span.as_ref());
            }
            replay.thin_out(events);
            Ok(())
        })?;
    }
    Ok(Outcome { dead: replay.dead, truncates: !replay.truncates.is_empty(), gaps: replay.gaps })
}

struct Replay<'a> {
    frame: &'a Frame<'a>,
    dead: Vec<RoaringBitmap>,
    /// Ascending.
    truncates: Vec<When>,
    gaps: Gaps,
}

impl Replay<'_> {
    /// A full load in key order, into a table that is empty or that its first row empties, has
    /// nothing to sort or find. Gives up at the first row that shows the frame to be anything else.
    fn try_as_sorted_load(&mut self) -> Result<bool> {
        let (mut truncate, mut last_key, mut is_load) = (None, None, true);
        self.frame.read(|when, op| {
            is_load = match op {
                Op::Truncate => last_key.is_none() && truncate.replace(when).is_none(),
                Op::Upsert { key, old_key: None, unchanged: None } => {
                    last_key.replace(key) < Some(key)
                        && truncate.map_or(self.frame.held == 0, |truncate| truncate < when)
                }
                Op::Upsert { .. } | Op::Delete(_) => false,
            };
            Ok(if is_load { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if let Some(truncate) = truncate.filter(|_| is_load) {
            self.truncates.push(truncate);
            self.kill(truncate.place);
        }
        Ok(is_load)
    }

    fn record(&mut self) -> Result<(Journal, Option<Span>)> {
        let mut journal = Journal::new(self.frame.job, self.frame.rows())?;
        let span = self.frame.read(|when, op| {
            match op {
                Op::Truncate => {
                    self.truncates.push(when);
                    self.kill(when.place);
                }
                Op::Delete(key) => {
                    journal.push(Event { key, when, stores: false, inherits: false })?;
                    self.kill(when.place);
                }
                Op::Upsert { key, old_key, unchanged } => {
                    let mut inherits = unchanged.as_ref().is_some_and(|it| !it.present.is_empty());
                    if let Some(key) = old_key {
                        journal.push(Event { key, when, stores: false, inherits })?;
                        inherits = false;
                    }
                    journal.push(Event { key, when, stores: true, inherits })?;
                    if let Some(columns) = unchanged {
                        self.gaps.insert(when.place, Gap { when, columns, earlier: None });
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.truncates.sort_unstable();
        Ok((journal, span))
    }

    /// Keeps each key's last event, so that a few busy keys do not fill memory. The others are
    /// needed only if some row inherits.
    fn thin_out(&mut self, events: &mut Vec<Event>) {
        if !self.gaps.is_empty() {
            return;
        }
        events.dedup_by(|later, kept| {
            let same = { later.key } == { kept.key };
            if same {
                self.supersede(std::mem::replace(kept, *later));
            }
            same
        });
    }

    /// `events` are sorted, and include the last one of each of their keys.
    fn settle(&mut self, events: &[Event], span: Option<&Span>) -> Result<()> {
        let (mut keys, mut heirs) = (Vec::new(), HashMap::new());
        for history in events.chunk_by(|a, b| { a.key } == { b.key }) {
            let (first, last) = (history[0], history[history.len() - 1]);
            let inherits_from_table = first.inherits && self.era(first) == 0;
            if inherits_from_table {
                heirs.insert(first.key, first.when.place);
            }
            if inherits_from_table || self.truncates.is_empty() {
                keys.push(first.key);
            }
            for (&before, &after) in history.iter().zip(&history[1..]) {
                self.supersede(before);
                if after.inherits && before.stores && self.era(before) == self.era(after) {
                    self.link(after.when.place, before.when.place);
                }
            }
            if self.era(last) < self.truncates.len() {
                self.supersede(last);
            }
        }
        let Frame { job, files, held, keys: columns, .. } = self.frame;
        Lookup { job, columns, keys: &keys, span }.find(&files[..*held], |key, place| {
            self.kill(place);
            if let Some(heir) = heirs.get(&key) {
                self.link(*heir, place);
            }
        })
    }

    /// How many truncates come before the event.
    fn era(&self, Event { when, .. }: Event) -> usize {
        self.truncates.partition_point(|truncate| *truncate < when)
    }

    fn supersede(&mut self, event: Event) {
        if event.stores {
            self.kill(event.when.place);
        }
    }

    fn kill(&mut self, place: Place) {
        self.dead[place.file as usize].insert(place.position);
    }

    fn link(&mut self, heir: Place, earlier: Place) {
        self.gaps.entry(heir).and_modify(|gap| gap.earlier = Some(earlier));
    }
}
