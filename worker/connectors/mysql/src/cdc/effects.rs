//! Statements that change a followed table without any row events.

use tabletide_common::Result;
use tabletide_connector::change::Op;

use super::changes::Changes;
use super::{Outbox, Reader};
use crate::binlog::statement::Effect;
use crate::table_name::TableName;

const QUOTED_CHARS: usize = 200;

/// A statement's text, and the database in which it ran.
pub(super) struct Logged<'a> {
    pub(super) text: &'a str,
    pub(super) database: &'a [u8],
}

impl Logged<'_> {
    /// Publishes the effect, warns of it, or stops the stream. Returns whether it was a write that
    /// names no followed table.
    pub(super) async fn apply(
        &self,
        effect: &Effect,
        reader: &Reader,
        changes: &Changes<'_>,
        outbox: &mut Outbox,
    ) -> Result<bool> {
        let slot_of = |name: &TableName| {
            let database = name.database.as_ref().map_or(self.database, String::as_bytes);
            changes.slot_of(database, name.table.as_bytes())
        };
        let is_met = |slot: &usize| {
            !outbox.bookmark().mark.unmet_tables.contains(&reader.tables[*slot].to_string())
        };
        let lost = match effect {
            Effect::Replace(names) => names.iter().find_map(slot_of),
            Effect::Drop(names) => names.iter().filter_map(slot_of).find(is_met),
            Effect::DropDatabase(name) => {
                let name = reader.server.fold(name);
                changes
                    .active_slots()
                    .filter(|slot| reader.tables[*slot].database == name)
                    .find(is_met)
            }
            Effect::Truncate(name) => {
                if let Some(slot) = slot_of(name) {
                    outbox.buffer.row(slot)?.end(Op::Truncate, 0);
                }
                None
            }
            Effect::Alter { table, rewrites, cascades } => {
                if let Some(slot) = slot_of(table) {
                    self.warn_of_alteration(reader, slot, *rewrites, *cascades).await?;
                }
                None
            }
            Effect::Write(names) => {
                return match names.iter().find_map(slot_of) {
                    Some(slot) => Err(changes.overridden(slot, "binlog_format=STATEMENT or MIXED")),
                    None => Ok(changes.active_slots().next().is_some()),
                };
            }
        };
        lost.map_or(Ok(false), |slot| {
            let (table, statement) = (&reader.tables[slot], self.quoted());
            Err(reader.lost(format!(
                "the rows of {table} were changed without being logged, by {statement}"
            )))
        })
    }

    async fn warn_of_alteration(
        &self,
        reader: &Reader,
        slot: usize,
        rewrites: bool,
        cascades: bool,
    ) -> Result<()> {
        let (table, statement) = (&reader.tables[slot], self.quoted());
        if cascades {
            reader.warn(table.cascade_warning(&format!("a foreign key from {statement}"))).await?;
        }
        if rewrites {
            let flags = &reader.stream_flags;
            let warning = format!(
                "The rows that {table} already had may have been changed by {statement}. MySQL \
                 logs none of them, so they stay as they were published. To load them again, run \
                 `tdk fn update --reset-stage {flags}` with start_from=\"full\"."
            );
            reader.warn(warning).await?;
        }
        Ok(())
    }

    fn quoted(&self) -> String {
        let mut words = self.text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
        let start: String = words.by_ref().take(QUOTED_CHARS).collect();
        format!("\"{}{}\"", start.trim_end(), if words.next().is_some() { "…" } else { "" })
    }
}
