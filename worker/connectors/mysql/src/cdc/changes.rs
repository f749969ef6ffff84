//! Turns the row events of the followed tables into rows.

use std::collections::HashMap;

use tabletide_common::{Code, Error, Result};
use tabletide_connector::change::{Op, Row};

use super::layout::Layout;
use super::table::Heading;
use super::{Outbox, Reader};
use crate::binlog::rows::{Images, Rows, Stop, Verb};
use crate::binlog::table_map::{Column, TableMap, Unreadable};
use crate::endpoint::Session;
use crate::failure::unexpected;
use crate::types::{Decoder, Unfit};

pub(super) struct Changes<'a> {
    reader: &'a Reader,
    /// By database and table.
    slots: HashMap<&'a str, HashMap<&'a str, usize>>,
    folds_names: bool,
    followed: Vec<Followed>,
    /// The tables that the open transaction has mapped, with the slots of those that are followed.
    mapped: HashMap<u64, Option<usize>>,
    /// Whether the worker has been sent rows of the open transaction.
    pub(super) has_spilled: bool,
    has_zero_dates: bool,
}

struct Followed {
    layout: Layout,
    /// Whether its changes are passed over for now, because they come before its start.
    is_muted: bool,
    /// The last table map's bytes, and what they say.
    definition: Vec<u8>,
    columns: Vec<Column>,
}

impl<'a> Changes<'a> {
    /// Starts each slot with today's columns, which a truncate needs, and warns about the tables.
    pub(super) async fn new(
        reader: &'a Reader,
        session: &mut Session,
        outbox: &mut Outbox,
    ) -> Result<Self> {
        let (mut slots, mut followed) = (HashMap::<_, HashMap<_, _>>::new(), Vec::new());
        for (slot, table) in reader.tables.iter().enumerate() {
            slots.entry(table.database.as_str()).or_default().insert(table.name.as_str(), slot);
            // If the table is gone, the log says where, after its last changes.
            let headings = reader.patiently(table.headings(session, &reader.server)).await?;
            let mut layout = Layout::new(slot);
            layout.install(reader, headings.unwrap_or_default(), outbox)?;
            let (definition, columns) = (Vec::new(), Vec::new());
            followed.push(Followed { layout, is_muted: false, definition, columns });
            for name in reader.patiently(table.cascades(session)).await? {
                reader.warn(table.cascade_warning(&format!("the foreign key {name}"))).await?;
            }
        }
        let paths = reader.tables.iter().zip(&followed).flat_map(|(table, followed)| {
            followed.layout.headings.iter().map(|h| [&*table.database, &table.name, &h.name])
        });
        for warning in reader.settings.shared.text_columns.unused(&paths.collect::<Vec<_>>()) {
            reader.warn(warning).await?;
        }
        if ["log_replica_updates", "log_slave_updates"]
            .iter()
            .any(|name| reader.server.variable(name) == "OFF")
        {
            let warning = "log_replica_updates is OFF, so if the server is a replica, the stream \
                misses all that it replicates. Turn that on, or follow its source.";
            reader.warn(warning.to_owned()).await?;
        }
        Ok(Self {
            reader,
            slots,
            folds_names: reader.server.fold("A") != "A",
            followed,
            mapped: HashMap::new(),
            has_spilled: false,
            has_zero_dates: false,
        })
    }

    pub(super) fn mute(&mut self, slots: &[usize], is_muted: bool) {
        slots.iter().for_each(|slot| self.followed[*slot].is_muted = is_muted);
    }

    /// The slots that are not muted.
    pub(super) fn active_slots(&self) -> impl Iterator<Item = usize> {
        self.followed.iter().filter(|table| !table.is_muted).map(|table| table.layout.slot)
    }

    /// `None` if the table is not followed, or muted.
    pub(super) fn slot_of(&self, database: &[u8], table: &[u8]) -> Option<usize> {
        let (database, table) = (str::from_utf8(database).ok()?, str::from_utf8(table).ok()?);
        let find = |database: &str, table: &str| self.slots.get(database)?.get(table).copied();
        let slot = match self.folds_names {
            true => find(&database.to_lowercase(), &table.to_lowercase()),
            false => find(database, table),
        };
        slot.filter(|slot| !self.followed[*slot].is_muted)
    }

    pub(super) fn lay_out(
        &mut self,
        slot: usize,
        headings: Vec<Heading>,
        outbox: &mut Outbox,
    ) -> Result<&mut Layout> {
        let layout = &mut self.followed[slot].layout;
        if layout.headings != headings {
            layout.install(self.reader, headings, outbox)?;
        }
        Ok(layout)
    }

    pub(super) fn map(&mut self, map: &TableMap<'_>, outbox: &mut Outbox) -> Result<()> {
        let slot = self.slot_of(map.database, map.table);
        self.mapped.insert(map.id, slot);
        let Some(slot) = slot.filter(|slot| self.followed[*slot].definition != map.definition)
        else {
            return Ok(());
        };
        let table = &self.reader.tables[slot];
        let columns = map.columns(&self.reader.server.collations).map_err(|why| match why {
            Unreadable::Nameless => self.overridden(slot, "binlog_row_metadata=MINIMAL"),
            Unreadable::Other(error) => error.about(format!("table {table}")),
        })?;
        let heading = |c: &Column| Heading { name: c.name.clone(), kind: c.kind, is_key: c.is_key };
        self.lay_out(slot, columns.iter().map(heading).collect(), outbox)?;
        let followed = &mut self.followed[slot];
        (followed.definition, followed.columns) = (map.definition.to_vec(), columns);
        let name = table.to_string();
        outbox.bookmark_mut().mark.unmet_tables.retain(|unmet| *unmet != name);
        Ok(())
    }

    pub(super) async fn append(&mut self, rows: Rows<'_>, outbox: &mut Outbox) -> Result<()> {
        let mapped = self.mapped.get(&rows.table_id).copied();
        // A statement that logs no row of its last table still ends with an empty event.
        if rows.images.bytes_left() == 0 {
            return Ok(());
        }
        let Some(slot) =
            mapped.ok_or_else(|| unexpected("rows of a table that it did not name"))?
        else {
            return Ok(());
        };
        let op = match rows.verb {
            _ if !rows.is_full => {
                return Err(self.overridden(slot, "binlog_row_image other than FULL"));
            }
            Verb::PartialUpdate => {
                return Err(self.overridden(slot, "binlog_row_value_options=PARTIAL_JSON"));
            }
            Verb::Insert => Op::Insert,
            Verb::Update => Op::Update,
            Verb::Delete => Op::Delete,
        };
        let followed = &mut self.followed[slot];
        if rows.width != followed.columns.len() {
            return Err(unexpected("a row that does not fit its table"));
        }
        let mut images = rows.images;
        while images.bytes_left() > 0 {
            let size = images.bytes_left();
            let mut row = outbox.buffer.row(slot)?;
            if op == Op::Update {
                followed.read::<true>(self.reader, &mut images, &mut row)?;
            }
            followed.read::<false>(self.reader, &mut images, &mut row)?;
            row.end(op, size - images.bytes_left());
            if outbox.is_full() {
                self.has_spilled = true;
                outbox.spill().await?;
            }
        }
        self.has_zero_dates |= followed.layout.has_zero_dates();
        Ok(())
    }

    pub(super) async fn end_transaction(&mut self) -> Result<()> {
        self.mapped.clear();
        self.has_spilled = false;
        if std::mem::take(&mut self.has_zero_dates) {
            self.report_zero_dates().await?;
        }
        Ok(())
    }

    pub(super) async fn report_zero_dates(&mut self) -> Result<()> {
        for followed in &mut self.followed {
            if let Some(warning) = followed.layout.zero_date_warning(self.reader) {
                self.reader.warn(warning).await?;
            }
        }
        Ok(())
    }

    /// A change is in the log, but not all of it.
    pub(super) fn overridden(&self, slot: usize, setting: &str) -> Error {
        let Reader { tables, stream_flags, .. } = self.reader;
        Code::LostPosition
            .because(format!(
                "a change to {} was logged with {setting}, which leaves out what a stream needs",
                tables[slot]
            ))
            .fix(format!(
                "See that neither the server nor a writer's session has that setting. Then start \
                 the stream anew with `tdk fn update --reset-stage {stream_flags}`."
            ))
    }
}

impl Followed {
    /// Reads one image into the row's old or new values.
    #[inline]
    fn read<const OLD: bool>(
        &mut self,
        reader: &Reader,
        images: &mut Images<'_>,
        row: &mut Row<'_, Decoder>,
    ) -> Result<()> {
        let (image, layout) = (*images, &mut self.layout);
        let read = images.read(&self.columns, |index, column, bytes| {
            let out = if OLD { row.old_value(index) } else { row.new_value(index) };
            column.encoding.decode(bytes, out).or_else(|why| layout.forgive(index, why, out))
        });
        read.map_err(|stop| self.explain(reader, image, stop))
    }

    #[cold]
    fn explain(&self, reader: &Reader, image: Images<'_>, stop: Stop<Unfit>) -> Error {
        let Stop::Refused(column, why) = stop else { return unexpected("a row that is cut short") };
        self.layout.value_error(reader, column, why, |key, out| {
            let mut decoded = None;
            let _ = { image }.read(&self.columns, |index, column, bytes| {
                if index == key {
                    decoded = column.encoding.decode(bytes, out).ok();
                }
                Ok::<_, ()>(())
            });
            decoded
        })
    }
}
