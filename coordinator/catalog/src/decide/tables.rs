use std::collections::BTreeMap;

use tabletide_common::ids::TableId;
use tabletide_common::{Code, Name, Result};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::table_event::Change;
use tabletide_proto::stored::{Compaction, Horizon, Nothing, Retention, RetentionSet, TableEvent};

use super::Decision;

impl Decision<'_> {
    pub(super) fn delete_table(&mut self, name: &Name) -> Result<()> {
        if let Some(writer) = &self.catalog.table(name)?.writer {
            return Err(Code::Conflict.because(format!("{name} is written by {writer}")).fix(
                format!(
                    "Take it out of that function's outputs, or run `tdk fn delete {}`.",
                    writer.flags()
                ),
            ));
        }
        self.change_table(name, Change::Deleted(Nothing {}));
        Ok(())
    }

    pub(super) fn retain(&mut self, name: &Name, retention: Option<Retention>) -> Result<()> {
        self.catalog.table(name)?;
        self.change_table(name, Change::RetentionSet(RetentionSet { retention }));
        Ok(())
    }

    /// The horizons were looked up away from the catalog, so the bounds are checked once more.
    pub(super) fn expire(&mut self, horizons: Vec<(TableId, Horizon)>) {
        let horizons = BTreeMap::from_iter(horizons);
        for bounds in self.catalog.expiry_bounds(self.now) {
            if let Some(&horizon) = horizons.get(&bounds.history.table)
                && bounds.allows(horizon.mark)
                && horizon.mark.number > bounds.horizon.number
            {
                self.change_table(&bounds.table, Change::Expired(horizon));
            }
        }
    }

    /// Takes no lock: a compaction changes no row, and applies to whatever was committed since.
    pub(super) fn compacted(
        &mut self,
        name: &Name,
        id: TableId,
        version: u64,
        mut compaction: Compaction,
    ) -> Result<()> {
        let table = self.catalog.tables.get(name).filter(|table| table.id == id);
        let head = table.and_then(|table| Some((table.head.as_ref()?.number, table.contents()?)));
        let (head, contents) =
            head.ok_or_else(|| Code::Stale.because(format!("{name} is gone or rebuilt")))?;
        // Later versions may have brought more work.
        compaction.untidy |= head > version && contents.untidy;
        self.change_table(name, Change::Compacted(compaction));
        Ok(())
    }

    fn change_table(&mut self, name: &Name, change: Change) {
        self.events.push(Kind::Table(TableEvent { name: name.clone(), change: Some(change) }));
    }
}
