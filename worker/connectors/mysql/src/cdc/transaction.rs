//! Finds the transactions among the events, and moves the bookmark past each.

use std::borrow::Cow;
use std::collections::HashMap;

use mysql_async::binlog::events::Event;
use tabletide_common::{Result, Timestamp};
use tabletide_connector::change::Transaction;

use super::deferred::{Deferred, Held};
use super::effects::Logged;
use super::follow::Follower;
use crate::binlog::charset::Charset;
use crate::binlog::event::{Meaning, Query};
use crate::binlog::gtid::Gtid;
use crate::binlog::place::Landmark;
use crate::binlog::statement::Statement;
use crate::failure::unexpected;

/// A prepared transaction's events stay in memory only if they are this few.
const MAX_PARKED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Transactions {
    open: Option<Open>,
    /// The events of some prepared XA transactions, by their ids.
    parked: HashMap<String, Vec<Event>>,
    has_warned_of_statements: bool,
}

struct Open {
    start: Landmark,
    gtid: Option<Gtid>,
    /// Whether it was read before, on another server, or is not wanted.
    is_known: bool,
    /// Without a `BEGIN`, it is one statement.
    has_begun: bool,
    /// How many table maps and row events it has had.
    row_events: u64,
    held: Option<Held>,
}

impl Transactions {
    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    fn open(&mut self) -> Result<&mut Open> {
        self.open.as_mut().ok_or_else(|| unexpected("a change outside any transaction"))
    }
}

impl Open {
    fn hold(&mut self, xid: String) -> &mut Held {
        self.held.get_or_insert_with(|| Held::new(xid, self.start.clone(), self.row_events))
    }
}

impl Follower<'_> {
    pub(super) async fn handle(&mut self, event: &Event) -> Result<()> {
        let is_open = self.transactions.is_open();
        match Meaning::of(event)? {
            Meaning::FileStart(_) | Meaning::TransactionStart(..) if is_open => {
                return Err(unexpected(&format!(
                    "a transaction without an end, before {}",
                    self.dump.place()
                )));
            }
            Meaning::FileStart(time) => {
                let mark = &mut self.outbox.bookmark_mut().mark;
                mark.landmark = Landmark { place: self.dump.start_of_last_event(), time };
                mark.place.clone_from(self.dump.place());
            }
            Meaning::TransactionStart(gtid, time) => self.begin(gtid, time),
            Meaning::Query(query) => self.run(&query).await?,
            meaning @ (Meaning::TableMap(_) | Meaning::Rows(_)) => {
                let open = self.transactions.open()?;
                open.row_events += 1;
                match &mut open.held {
                    Some(held) => held.push(event, &meaning),
                    None if open.is_known => {}
                    None => self.apply(meaning).await?,
                }
            }
            Meaning::Commit => self.commit().await?,
            Meaning::Prepare => self.prepare().await?,
            Meaning::Incident if self.changes.active_slots().next().is_some() => {
                let place = self.dump.place();
                return Err(self
                    .reader
                    .lost(format!("MySQL says at {place} that it could not log some changes")));
            }
            Meaning::Incident if is_open => self.end().await?,
            Meaning::Heartbeat if !is_open => self.outbox.idle(),
            Meaning::Remark | Meaning::Incident if !is_open => {
                self.outbox.bookmark_mut().mark.place.clone_from(self.dump.place());
            }
            Meaning::Heartbeat | Meaning::Remark | Meaning::Incident => {}
        }
        Ok(())
    }

    async fn apply(&mut self, meaning: Meaning<'_>) -> Result<()> {
        match meaning {
            Meaning::TableMap(map) => self.changes.map(&map, &mut self.outbox),
            Meaning::Rows(rows) => self.changes.append(rows, &mut self.outbox).await,
            _ => Ok(()),
        }
    }

    fn begin(&mut self, gtid: Option<Gtid>, time: Timestamp) {
        let (place, bookmark) = (self.dump.start_of_last_event(), self.outbox.bookmark());
        let is_known = gtid.as_ref().is_some_and(|gtid| bookmark.gtids.contains(gtid));
        let id = gtid.as_ref().map_or_else(|| place.to_string(), ToString::to_string);
        // One more than its place, to sort after a load that was taken just there.
        let segment = bookmark.segment(&place) + 1;
        self.outbox.begin(Transaction { id: id.into(), segment, committed_at: time });
        let start = Landmark { place, time };
        self.transactions.open =
            Some(Open { start, gtid, is_known, has_begun: false, row_events: 0, held: None });
    }

    async fn run(&mut self, query: &Query<'_>) -> Result<()> {
        let collations = &self.reader.server.collations;
        let charset = query.client_collation.and_then(|id| Charset::named(collations.get(&id)?));
        let text: Cow<'_, str> = charset
            .and_then(|charset| charset.decode(query.text).ok())
            .unwrap_or_else(|| String::from_utf8_lossy(query.text));
        let open = self.transactions.open()?;
        match Statement::parse(&text, query.sql_mode) {
            Statement::Begin => open.has_begun = true,
            Statement::XaStart(xid) => {
                open.has_begun = true;
                open.hold(xid);
            }
            Statement::Savepoint(name) => open.hold(String::new()).set_savepoint(name),
            Statement::RollbackTo(name) => open.hold(String::new()).roll_back_to(&name)?,
            Statement::Commit => return self.commit().await,
            Statement::Rollback => return self.roll_back().await,
            Statement::XaCommit(xid) => return self.settle(&xid, true).await,
            Statement::XaRollback(xid) => return self.settle(&xid, false).await,
            Statement::Effect(effect) if !open.is_known => {
                let logged = Logged { text: &text, database: query.database };
                if logged.apply(&effect, self.reader, &self.changes, &mut self.outbox).await? {
                    self.warn_of_statements().await?;
                }
            }
            Statement::Effect(_) | Statement::Harmless => {}
        }
        // `CREATE TABLE … SELECT` is logged as a definition that opens a transaction for its rows.
        let open = self.transactions.open()?;
        open.has_begun |= text.ends_with(" START TRANSACTION") && text.starts_with("CREATE TABLE");
        if open.has_begun { Ok(()) } else { self.end().await }
    }

    async fn warn_of_statements(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.transactions.has_warned_of_statements, true) {
            return Ok(());
        }
        let warning = "A writer logs its changes to other tables with binlog_format=STATEMENT or \
            MIXED. If those reach a followed table through a trigger, a view or a function, the \
            stream misses them. Have every writer use binlog_format=ROW.";
        self.reader.warn(warning.to_owned()).await
    }

    async fn commit(&mut self) -> Result<()> {
        let open = self.transactions.open()?;
        if let Some(held) = open.held.take().filter(|_| !open.is_known) {
            self.release(&held.deferred, held.events).await?;
        }
        self.end().await
    }

    /// MySQL logs a transaction that it rolls back if that also wrote a table that cannot.
    async fn roll_back(&mut self) -> Result<()> {
        if self.changes.has_spilled {
            let place = &self.transactions.open()?.start.place;
            return Err(self.reader.lost(format!(
                "the transaction at {place} was logged and then rolled back, and is too large to take back"
            )));
        }
        self.outbox.buffer.take_open()?;
        self.end().await
    }

    async fn prepare(&mut self) -> Result<()> {
        let held = self.transactions.open()?.held.take();
        let held = held.ok_or_else(|| unexpected("an XA PREPARE without its start"))?;
        let xid = &held.deferred.xid;
        if let Some(events) = held.events.filter(|_| held.bytes <= MAX_PARKED_BYTES) {
            self.transactions.parked.insert(xid.clone(), events);
        }
        let prepared = &mut self.outbox.bookmark_mut().mark.prepared;
        prepared.retain(|other| other.xid != *xid);
        prepared.push(held.deferred);
        self.end().await
    }

    /// The second phase of an XA transaction.
    async fn settle(&mut self, xid: &str, commits: bool) -> Result<()> {
        let events = self.transactions.parked.remove(xid);
        let prepared = self.outbox.bookmark().mark.prepared.iter().find(|other| other.xid == xid);
        let is_wanted = commits && !self.transactions.open()?.is_known;
        match prepared.cloned() {
            Some(deferred) if is_wanted => self.release(&deferred, events).await?,
            None if is_wanted && self.changes.active_slots().next().is_some() => {
                let warning = format!(
                    "The XA transaction {xid} was prepared in a file before the stream's first, so \
                     the stream misses any changes that it made. To load the tables again, run \
                     `tdk fn update --reset-stage {}` with start_from=\"full\".",
                    self.reader.stream_flags
                );
                self.reader.warn(warning).await?;
            }
            _ => {}
        }
        self.outbox.bookmark_mut().mark.prepared.retain(|other| other.xid != xid);
        self.end().await
    }

    /// Adds rows that have waited to the open transaction.
    async fn release(&mut self, deferred: &Deferred, events: Option<Vec<Event>>) -> Result<()> {
        let mut tables = deferred.tables.iter();
        if !tables.any(|name| self.changes.slot_of(&name.database, &name.table).is_some()) {
            return Ok(());
        }
        let Some(events) = events else { return self.read_again(deferred).await };
        for (event, number) in events.iter().zip(deferred.events.first..) {
            if deferred.keeps(number) {
                self.apply(Meaning::of(event)?).await?;
            }
        }
        Ok(())
    }

    async fn read_again(&mut self, deferred: &Deferred) -> Result<()> {
        let back_at = self.dump.place().clone();
        self.dump = self.reader.open_after(&deferred.start).await?;
        let mut number = 0;
        while number < deferred.events.end {
            let event = self.reader.next_event(&mut self.dump).await?;
            if let meaning @ (Meaning::TableMap(_) | Meaning::Rows(_)) = Meaning::of(&event)? {
                if deferred.keeps(number) {
                    self.apply(meaning).await?;
                }
                number += 1;
            }
        }
        self.dump = self.reader.open(&back_at).await?;
        Ok(())
    }

    async fn end(&mut self) -> Result<()> {
        self.changes.end_transaction().await?;
        let bookmark = self.outbox.bookmark_mut();
        if let Some(Open { start, gtid, .. }) = self.transactions.open.take() {
            bookmark.mark.landmark = start;
            bookmark.mark.has_gtids = gtid.is_some();
            gtid.inspect(|gtid| bookmark.gtids.insert(gtid));
        }
        bookmark.mark.place.clone_from(self.dump.place());
        self.outbox.commit().await
    }
}
