//! The columns that a slot's rows have now, and what to do about a value that fits none.

use arrow::util::display::array_value_to_string;
use tabletide_common::{Error, Result};
use tabletide_connector::change::{BadValue, ColumnBuilder, SourceColumn};

use super::table::Heading;
use super::{Outbox, Reader, expiring};
use crate::types::{Decoder, Unfit, ZERO_DATE};

pub(super) struct Layout {
    pub(super) slot: usize,
    pub(super) headings: Vec<Heading>,
    /// How many have been read as null since the reader started, and in which columns.
    zero_dates: u64,
    zero_date_columns: Vec<String>,
    zero_dates_reported: u64,
}

impl Layout {
    pub(super) fn new(slot: usize) -> Self {
        let (headings, zero_date_columns) = (Vec::new(), Vec::new());
        Self { slot, headings, zero_dates: 0, zero_date_columns, zero_dates_reported: 0 }
    }

    /// Gives the slot's later rows these columns.
    pub(super) fn install(
        &mut self,
        reader: &Reader,
        headings: Vec<Heading>,
        outbox: &mut Outbox,
    ) -> Result<()> {
        let table = &reader.tables[self.slot];
        let column = |Heading { name, kind, .. }: &Heading| {
            let path = [table.database.as_str(), &table.name, name];
            let builder = Decoder::new(*kind, reader.settings.shared.text_columns.contains(&path));
            SourceColumn { name: name.clone(), source_type: kind.to_string(), builder }
        };
        let columns = headings.iter().map(column).collect();
        self.headings = headings;
        outbox.buffer.set_columns(self.slot, columns).map_err(|e| e.about(format!("table {table}")))
    }

    /// Reads a zero date as null, unless it is part of the key.
    #[cold]
    pub(super) fn forgive(
        &mut self,
        column: usize,
        why: Unfit,
        out: &mut Decoder,
    ) -> Result<(), Unfit> {
        let heading = &self.headings[column];
        if why != ZERO_DATE || heading.is_key {
            return Err(why);
        }
        out.append_null();
        self.zero_dates += 1;
        if !self.zero_date_columns.contains(&heading.name) {
            self.zero_date_columns.push(heading.name.clone());
            self.zero_dates_reported = 0;
        }
        Ok(())
    }

    pub(super) fn has_zero_dates(&self) -> bool {
        self.zero_dates > self.zero_dates_reported
    }

    /// Warnings pile up, so there is a new one only for another column or a tenfold count.
    pub(super) fn zero_date_warning(&mut self, reader: &Reader) -> Option<String> {
        if self.zero_dates <= self.zero_dates_reported.saturating_mul(10) {
            return None;
        }
        self.zero_dates_reported = self.zero_dates;
        Some(format!(
            "Table {}: {} zero dates have been read as null, in {}. To keep them, read those \
             columns as text with types=.",
            reader.tables[self.slot],
            self.zero_dates,
            self.zero_date_columns.join(", "),
        ))
    }

    /// `decode` appends the row's value of one column, or gives `None`.
    #[cold]
    pub(super) fn value_error(
        &self,
        reader: &Reader,
        column: usize,
        reason: Unfit,
        decode: impl Fn(usize, &mut Decoder) -> Option<()>,
    ) -> Error {
        let show = |(index, heading): (usize, &Heading)| {
            let mut text = Decoder::new(heading.kind, true);
            decode(index, &mut text)?;
            Some(format!("{}={}", heading.name, array_value_to_string(&text.finish(), 0).ok()?))
        };
        let key = self.headings.iter().enumerate().filter(|(_, heading)| heading.is_key);
        let key = key.filter_map(show).collect::<Vec<_>>().join(", ");
        let (table, column) = (reader.tables[self.slot].to_string(), &self.headings[column].name);
        expiring(BadValue { table: &table, column, key: &key, reason }.error(&reader.stream_flags))
    }
}
