//! Whether the source still has every change after a bookmark. Postgres itself would go on without
//! a word in each of these cases.

use tabletide_common::{Error, Result};

use super::Reader;
use super::bookmark::Bookmark;
use super::prerequisites::Survey;
use super::system::System;
use crate::catalog::slot::Slot;
use crate::lsn::Lsn;
use crate::table_name::TableName;

pub(super) fn check_log(reader: &Reader, system: &System, bookmark: &Bookmark) -> Result<()> {
    let lsn = bookmark.lsn();
    let cause = if system.id != bookmark.system_id {
        format!(
            "this is another Postgres cluster: its system identifier is {}, not {}",
            system.id, bookmark.system_id
        )
    } else if let Some(how) =
        system.divergence(bookmark.timeline, Lsn(bookmark.timeline_start), lsn)
    {
        format!("the server's log has forked, as after a failover: {how}")
    } else if system.log_end < lsn {
        let end = system.log_end;
        format!("the log ends at {end}, before the stream's position {lsn}, as after a restore")
    } else {
        return Ok(());
    };
    Err(reader.lost(cause))
}

pub(super) fn check_slot(reader: &Reader, slot: Option<&Slot>, position: Lsn) -> Result<()> {
    let what = match slot {
        None => "no longer exists".to_owned(),
        Some(slot) if !slot.suits => "has been replaced by a slot of another kind".to_owned(),
        Some(slot) if slot.invalidated => {
            "has lost its log, as when max_slot_wal_keep_size is exceeded".to_owned()
        }
        Some(slot) if slot.confirmed > position => format!(
            "is at {}, past the stream's position {position}: something else moved or replaced it",
            slot.confirmed
        ),
        Some(_) => return Ok(()),
    };
    Err(reader.lost(format!("the slot {} {what}", reader.settings.slot)))
}

/// Each name must mean the table that it did, and that must have been published all along.
pub(super) async fn check_tables(
    reader: &Reader,
    survey: &Survey,
    bookmark: &Bookmark,
) -> Result<()> {
    let publication = &reader.settings.publication;
    for name in &reader.settings.shared.tables {
        let table = survey.table(name, &reader.endpoint)?;
        let Some(followed) = bookmark.followed(name) else { continue };
        if followed.oid != table.oid {
            return Err(replaced(reader, name));
        }
        let what = match survey.publication.as_ref().filter(|found| found.has(table)) {
            None => "no longer has",
            Some(found) if followed.entry != 0 && !found.has_entry(followed.entry) => {
                "has for a time been without"
            }
            Some(_) => continue,
        };
        return Err(reader.lost(format!("the publication {publication} {what} the table {name}")));
    }
    let stamp = survey.publication.as_ref().map(|found| found.changed_by);
    if bookmark.publication_stamp != 0 && stamp != Some(bookmark.publication_stamp) {
        let warning = format!(
            "The publication {publication} was altered. If for a time it did not publish every \
             operation, changes are missing: load the tables anew, with start_from=\"full\" and \
             `tdk fn update --reset-stage {}`.",
            reader.stream_flags
        );
        reader.warn(warning).await?;
    }
    Ok(())
}

pub(super) fn replaced(reader: &Reader, table: &TableName) -> Error {
    reader.lost(format!("the table {table} has been replaced by another of that name"))
}
