//! The rows by which a stream appears to Capture as an Apply program.
//!
//! One in `IBMSNAP_PRUNCNTL` for each table says that the stream reads it. One in
//! `IBMSNAP_PRUNE_SET` holds the *prune point*, up to which Capture may delete what it has read.

use std::fmt;

use tabletide_common::{Code, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::{Capture, Registration};
use crate::odbc::{Cell, Fetch};
use crate::sequence::Sequence;

/// Picks a subscription's rows in either table. Its parameter is [`Subscription::name`].
pub(super) const IS_OURS: &str =
    "TARGET_SERVER = 'TABLETIDE' AND APPLY_QUAL = 'TABLETIDE' AND SET_NAME = ?";

pub(crate) const LEFTOVERS: &str = "\
Once it has started, its subscription remains in Db2's control tables, and Capture prunes its CD \
tables only at the retention limit for as long as it does. With your Capture schema for ASN, find \
its SET_NAME by its collection and name, and remove it:
  SELECT DISTINCT SET_NAME, TARGET_OWNER, TARGET_TABLE FROM ASN.IBMSNAP_PRUNCNTL WHERE APPLY_QUAL = 'TABLETIDE';
  DELETE FROM ASN.IBMSNAP_PRUNCNTL WHERE APPLY_QUAL = 'TABLETIDE' AND SET_NAME = '...';
  DELETE FROM ASN.IBMSNAP_PRUNE_SET WHERE APPLY_QUAL = 'TABLETIDE' AND SET_NAME = '...';";

/// Streams that start together may pick the same `MAP_ID`.
const MAP_ID_ATTEMPTS: usize = 20;

#[derive(Default)]
pub(crate) struct Subscription {
    /// A `SET_NAME` has at most 18 characters.
    name: String,
    /// The stream's collection and name, by which people can tell whose the rows are.
    owner: [String; 2],
}

impl Subscription {
    pub(crate) fn new(stream_key: &str, stream_flags: &str) -> Self {
        let mut names = stream_flags.split(' ').filter(|word| !word.starts_with("--"));
        let mut next = || names.next().unwrap_or_default().to_owned();
        Self { name: format!("TT{:016X}", xxh3_64(stream_key.as_bytes())), owner: [next(), next()] }
    }

    pub(super) fn name(&self) -> Cell<'_> {
        Cell::Text(&self.name)
    }

    /// `None` if the subscription does not exist.
    pub(crate) fn prune_point(&self, capture: &Capture<'_>) -> Result<Option<Sequence>> {
        let sql = format!(
            "SELECT SYNCHPOINT FROM {} WHERE {IS_OURS}",
            capture.table("IBMSNAP_PRUNE_SET")
        );
        let points =
            capture.session.all(&sql, &[self.name()], &[Fetch::SEQUENCE], |row| row.sequence(0));
        Ok(points?.pop().flatten())
    }

    /// Makes the subscription if need be, and has Capture keep all that it has.
    pub(crate) fn hold_all(&self, capture: &Capture<'_>, origin: Sequence) -> Result<()> {
        let sets = capture.table("IBMSNAP_PRUNE_SET");
        let sql = match self.prune_point(capture)? {
            Some(_) => format!("UPDATE {sets} SET SYNCHPOINT = ? WHERE {IS_OURS}"),
            None => format!(
                "INSERT INTO {sets} (SYNCHPOINT, TARGET_SERVER, APPLY_QUAL, SET_NAME) \
                 VALUES (?, 'TABLETIDE', 'TABLETIDE', ?)"
            ),
        };
        capture.session.execute(&sql, &[Cell::Bytes(origin.bytes()), self.name()])
    }

    /// Lets Capture prune up to `point`. Never moves back.
    pub(crate) fn acknowledge(&self, capture: &Capture<'_>, point: Sequence) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET SYNCHPOINT = ?, SYNCHTIME = CURRENT_TIMESTAMP \
             WHERE {IS_OURS} AND SYNCHPOINT < ?",
            capture.table("IBMSNAP_PRUNE_SET")
        );
        let point = Cell::Bytes(point.bytes());
        capture.session.execute(&sql, &[point, self.name(), point])
    }

    /// Adds a table, and asks Capture to start on it. Capture sets the row's `SYNCHPOINT` in answer.
    pub(crate) fn add(
        &self,
        capture: &Capture<'_>,
        table: &Registration,
        origin: Sequence,
    ) -> Result<()> {
        let mut attempts = 1;
        let map_id = loop {
            match self.map(capture, table) {
                Err(error) if error.code == Code::Conflict && attempts < MAP_ID_ATTEMPTS => {
                    attempts += 1;
                }
                outcome => break outcome?,
            }
        };
        let sql = format!(
            "UPDATE {} SET SYNCHPOINT = ?, SYNCHTIME = CURRENT_TIMESTAMP, \
             PHYS_CHANGE_OWNER = ?, PHYS_CHANGE_TABLE = ? WHERE MAP_ID = ?",
            capture.table("IBMSNAP_PRUNCNTL")
        );
        let [owner, name, id] = [&table.cd.schema, &table.cd.table, &map_id].map(|t| Cell::Text(t));
        capture.session.execute(&sql, &[Cell::Bytes(origin.bytes()), owner, name, id])?;
        capture.signal("CMD", "CAPSTART", &map_id)
    }

    /// The `MAP_ID` of the subscription's row for the table, which is made if it is missing.
    fn map(&self, capture: &Capture<'_>, table: &Registration) -> Result<String> {
        let rows = capture.table("IBMSNAP_PRUNCNTL");
        let ids = |condition: &str, values: &[Cell<'_>]| {
            let sql = format!("SELECT MAP_ID FROM {rows} {condition}");
            capture.session.all(&sql, values, &[Fetch::NAME], |row| Ok(row.word(0).to_owned()))
        };
        let [owner, name] = [&table.source.schema, &table.source.table].map(|t| Cell::Text(t));
        let is_this = format!("WHERE {IS_OURS} AND SOURCE_OWNER = ? AND SOURCE_TABLE = ?");
        if let Some(id) = ids(&is_this, &[self.name(), owner, name])?.pop() {
            return Ok(id);
        }
        // IBM's tools take the column for a number.
        let taken = ids("", &[])?;
        let id = (1_u32..).map(|id| id.to_string()).find(|id| !taken.contains(id));
        let id = id.unwrap_or_default();
        // The structure 8 is a plain copy of the source.
        let sql = format!(
            "INSERT INTO {rows} (TARGET_SERVER, APPLY_QUAL, CNTL_SERVER, TARGET_STRUCTURE, \
                SOURCE_VIEW_QUAL, SET_NAME, TARGET_OWNER, TARGET_TABLE, SOURCE_OWNER, \
                SOURCE_TABLE, MAP_ID) \
             VALUES ('TABLETIDE', 'TABLETIDE', 'TABLETIDE', 8, 0, ?, ?, ?, ?, ?, ?)"
        );
        let [collection, stream] = self.owner.each_ref().map(|name| Cell::Text(name));
        let values = [self.name(), collection, stream, owner, name, Cell::Text(&id)];
        capture.session.execute(&sql, &values).map(|()| id)
    }
}

impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Capture<'_> {
    /// Whether the CD table is sure to have every change after `point`. Pruning that subscribers
    /// have allowed need leave no trace, but it takes the oldest rows first.
    pub(crate) fn retains(&self, table: &Registration, point: Sequence) -> Result<bool> {
        if table.complete_after.is_none_or(|complete_after| complete_after > point) {
            return Ok(false);
        }
        let sql = format!(
            "SELECT s.SYNCHPOINT FROM {} s JOIN {} p ON p.TARGET_SERVER = s.TARGET_SERVER \
                AND p.APPLY_QUAL = s.APPLY_QUAL AND p.SET_NAME = s.SET_NAME \
             WHERE p.SOURCE_OWNER = ? AND p.SOURCE_TABLE = ?",
            self.table("IBMSNAP_PRUNE_SET"),
            self.table("IBMSNAP_PRUNCNTL")
        );
        let source = [&table.source.schema, &table.source.table].map(|part| Cell::Text(part));
        let points = self.session.all(&sql, &source, &[Fetch::SEQUENCE], |row| row.sequence(0))?;
        // One that has yet to allow anything says nothing of those that were there before it.
        let allowed = points.into_iter().flatten().filter(|each| *each != each.origin()).max();
        if allowed.is_some_and(|allowed| allowed <= point) {
            return Ok(true);
        }
        let sql = format!(
            "SELECT 1 FROM {} WHERE IBMSNAP_COMMITSEQ <= ? FETCH FIRST 1 ROW ONLY",
            table.cd.sql()
        );
        let older =
            self.session.all(&sql, &[Cell::Bytes(point.bytes())], &[Fetch::Integer], |_| Ok(()));
        Ok(!older?.is_empty())
    }
}
