//! `Db2CdcStreamSrc`: an optional full load, then the changes that Capture writes to CD tables.
//!
//! A position P means: every transaction whose commit sequence is at most P has been sent, and no
//! other. Capture commits whole transactions to the CD tables together with its global
//! `SYNCHPOINT`. So the reader takes that *bound* first, and then reads each CD table from P up to
//! it. What Capture commits meanwhile lies beyond the bound in every table alike.
//!
//! A query cannot tell that rows are missing. But Capture deletes rows beyond our prune point, which
//! never passes the logged position, only at its retention limit and at a cold start. Both show in
//! the control tables, and both wait for `IBMSNAP_PRUNE_LOCK`. So the reader takes that lock, looks
//! for their traces, and only then reads.

mod bookmark;
mod changes;
mod follow;
mod load;
mod prerequisites;
mod start;
mod window;

use futures::executor::block_on;
pub(crate) use prerequisites::check;
use tabletide_common::{Error, Result};
use tabletide_connector::change::{Outbox, lost_position};
use tabletide_connector::{Output, ReadRequest, SourceEvent};

use self::bookmark::Bookmark;
use crate::control::{Capture, Registration, Subscription};
use crate::endpoint::Endpoint;
use crate::name::TableName;
use crate::odbc::{Caller, Session};
use crate::settings::Settings;
use crate::table::Table;
use crate::types::Decoder;

struct Reader<'a> {
    capture: Capture<'a>,
    /// Holds the locks and the cursors.
    rows: Session<'a>,
    subscription: Subscription,
    settings: Settings,
    /// The CD table of each slot.
    names: Vec<TableName>,
    /// By slot, once they have been looked at.
    tables: Vec<Table>,
    outbox: Outbox<Decoder, Bookmark>,
    output: Output,
    stream_flags: String,
}

pub(crate) fn read(request: ReadRequest, output: Output, caller: &Caller) -> Result<()> {
    let settings = Settings::parse(&request.settings)?;
    let stored = request.position.as_ref().map(Bookmark::read).transpose()?;
    let endpoint = Endpoint::parse(request.connection.expose())?;
    let capture =
        Capture::find(Session::connect(&endpoint, caller)?, settings.shared.tables.first())?;
    if let Some(problem) = capture.checks().into_iter().find_map(|check| check.problem) {
        return Err(problem);
    }
    let is_new = stored.is_none();
    let bookmark = match stored {
        Some(stored) => stored,
        None => {
            // A reset is also the way out of a position that cannot be read.
            let former = request.former_position.and_then(|former| Bookmark::read(&former).ok());
            Bookmark::new(capture.pulse()?.bound.origin(), former.as_ref())
        }
    };
    let names = prerequisites::resolve(&capture, &settings)?;
    let mut reader = Reader {
        rows: Session::connect(&endpoint, caller)?.transactional()?,
        subscription: Subscription::new(&request.key, &request.stream_flags),
        outbox: Outbox::new(output.clone(), bookmark, names.len(), settings.shared.format),
        tables: Vec::new(),
        stream_flags: request.stream_flags,
        capture,
        settings,
        names,
        output,
    };
    let outcome = reader.start(is_new, &request.published);
    outcome.and_then(|()| reader.follow(&request.feedback))
}

impl Reader<'_> {
    /// Makes sure that no change after the position is missing, and brings `tables` up to date.
    fn survey(&mut self) -> Result<()> {
        let all = self.capture.registrations(&self.subscription)?;
        for name in &self.names {
            let registration = all.iter().find(|each| each.cd == *name);
            if let Some(cause) = self.outbox.bookmark().gap(name, registration) {
                return Err(self.lost(cause));
            }
        }
        for slot in 0..self.names.len() {
            let registration = Registration::find(&all, &self.names[slot])?;
            match self.tables.get_mut(slot) {
                Some(table) if table.registration.revision == registration.revision => {
                    table.registration = registration.clone();
                }
                _ => self.describe(slot, registration)?,
            }
        }
        Ok(())
    }

    fn describe(&mut self, slot: usize, registration: &Registration) -> Result<()> {
        let table = Table::read(&self.capture, registration)?;
        table.warnings.iter().try_for_each(|warning| self.warn(warning.clone()))?;
        self.outbox.buffer.set_columns(slot, table.decoders(&self.settings.shared.text_columns))?;
        match self.tables.get_mut(slot) {
            Some(former) => *former = table,
            None => self.tables.push(table),
        }
        Ok(())
    }

    fn lost(&self, cause: impl Into<String>) -> Error {
        lost_position(cause, &self.stream_flags)
    }

    fn note(&self, line: String) -> Result<()> {
        block_on(self.output.send(SourceEvent::Note(line)))
    }

    fn warn(&self, warning: String) -> Result<()> {
        block_on(self.output.send(SourceEvent::Warning(warning)))
    }
}
