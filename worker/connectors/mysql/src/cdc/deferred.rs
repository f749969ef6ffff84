//! Rows that are in the log, but may yet be undone.
//!
//! MySQL logs an XA transaction when it is prepared. And if a transaction has written a table that
//! cannot roll back, it logs what a `ROLLBACK TO` undid. So the rows of the first, and those after
//! a savepoint, wait for the commit. A few wait in memory; if they are many, or the reader restarts
//! meanwhile, they are read from the log again.

use std::collections::HashMap;

use mysql_async::binlog::events::Event;
use tabletide_common::Result;

use crate::binlog::event::Meaning;
use crate::binlog::place::Landmark;
use crate::failure::unexpected;

const MAX_HELD_BYTES: usize = 8 << 20;
/// About what an event takes beside its body.
const EVENT_BYTES: usize = 400;

/// Which of a transaction's table maps and row events wait. They are numbered from 0.
///
/// Stored in the catalog: fields may be added, and never changed.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Deferred {
    /// Empty unless it is an XA transaction.
    #[prost(string, tag = "1")]
    pub(super) xid: String,
    #[prost(message, required, tag = "2")]
    pub(super) start: Landmark,
    #[prost(message, required, tag = "3")]
    pub(super) events: Run,
    /// In order, and apart from one another.
    #[prost(message, repeated, tag = "4")]
    undone: Vec<Run>,
    #[prost(message, repeated, tag = "5")]
    pub(super) tables: Vec<LoggedName>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Run {
    #[prost(uint64, tag = "1")]
    pub(super) first: u64,
    /// One past the last.
    #[prost(uint64, tag = "2")]
    pub(super) end: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct LoggedName {
    #[prost(bytes, tag = "1")]
    pub(super) database: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub(super) table: Vec<u8>,
}

impl Deferred {
    /// Whether the event with this number waits, and has not been undone.
    pub(super) fn keeps(&self, number: u64) -> bool {
        let undone = self.undone.get(self.undone.partition_point(|run| run.end <= number));
        number >= self.events.first && undone.is_none_or(|run| number < run.first)
    }
}

/// The waiting part of the open transaction.
pub(super) struct Held {
    pub(super) deferred: Deferred,
    /// `None` once they are too many.
    pub(super) events: Option<Vec<Event>>,
    pub(super) bytes: usize,
    savepoints: HashMap<String, u64>,
}

impl Held {
    /// `next` is the number of the next event.
    pub(super) fn new(xid: String, start: Landmark, next: u64) -> Self {
        let events = Run { first: next, end: next };
        Self {
            deferred: Deferred { xid, start, events, undone: Vec::new(), tables: Vec::new() },
            events: Some(Vec::new()),
            bytes: 0,
            savepoints: HashMap::new(),
        }
    }

    pub(super) fn push(&mut self, event: &Event, meaning: &Meaning<'_>) {
        let tables = &mut self.deferred.tables;
        if let Meaning::TableMap(map) = meaning
            && !tables.iter().any(|name| name.table == map.table && name.database == map.database)
        {
            tables.push(LoggedName { database: map.database.into(), table: map.table.into() });
        }
        self.deferred.events.end += 1;
        self.bytes = self.bytes.saturating_add(EVENT_BYTES + event.data().len());
        match &mut self.events {
            Some(events) if self.bytes <= MAX_HELD_BYTES => events.push(event.clone()),
            events => *events = None,
        }
    }

    pub(super) fn set_savepoint(&mut self, name: String) {
        self.savepoints.insert(name, self.deferred.events.end);
    }

    pub(super) fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let first = self.savepoints.get(name).copied();
        let first = first.ok_or_else(|| unexpected("a rollback to an unknown savepoint"))?;
        let Deferred { undone, events, .. } = &mut self.deferred;
        undone.truncate(undone.partition_point(|run| run.first < first));
        undone.push(Run { first, end: events.end });
        Ok(())
    }
}
