use std::sync::Arc;

use tabletide_common::ids::PlanId;
use tabletide_common::{Name, Result, Timestamp};
use tabletide_proto::stored::table_event::Change;
use tabletide_proto::stored::{ModeKind, ObjectRef, StagedOutput, Table, Version, VersionRef};

use super::present;
use crate::Catalog;

impl Catalog {
    pub(super) fn apply_to_table(&mut self, name: &Name, change: Change) -> Result<()> {
        let table = present(self.tables.get_mut(name), name)?;
        match change {
            Change::Deleted(_) => {
                // Its versions are still sealed in their turn: lineage leads through them.
                self.tables.remove(name);
                self.recheck_plans();
            }
            Change::RetentionSet(set) => table.retention = set.retention,
            Change::Expired(horizon) => table.horizon = horizon,
            Change::Compacted(compaction) => {
                let head = present(table.head.as_mut(), name)?;
                let contents = present(head.contents.as_mut(), name)?;
                contents.rewrites.extend(compaction.rewrite);
                contents.bytes = (contents.bytes + compaction.written_bytes)
                    .saturating_sub(compaction.replaced_bytes);
                contents.untidy = compaction.untidy;
                head.written_bytes += compaction.written_bytes;
            }
        }
        self.note_tidiness(name);
        Ok(())
    }

    pub(super) fn add_version(
        &mut self,
        output: StagedOutput,
        absorbed: &[ObjectRef],
        plan: PlanId,
        at: Timestamp,
    ) -> Result<VersionRef> {
        let table = present(self.tables.get_mut(&output.table), &output.table)?;
        let before = table.head.take().unwrap_or_default();
        let number = before.number + 1;
        let mut version = Version { table: table.id, number, plan, committed_at: at, ..before };
        if let Some(written) = output.data {
            // A compaction that was installed while the run was under way applies to its result too.
            let before = std::mem::replace(&mut version.contents, written.contents);
            if let (Some(before), Some(contents), false) =
                (before, &mut version.contents, table.afresh)
            {
                contents.rewrites = before.rewrites;
                contents.rewrites.retain(|rewrite| !absorbed.contains(rewrite));
            }
            version.returned = Some(written.returned);
            version.keyed = table.mode.kind() == ModeKind::Merge;
            version.written_bytes += written.bytes;
            version.ordinal += 1;
            version.data_number = number;
            table.afresh = false;
        }
        self.versions.entry(table.id).or_default().push(Arc::new(version.clone()));
        table.head = Some(version);
        let reference = VersionRef { table: output.table, table_id: table.id, number };
        self.note_tidiness(&reference.table);
        Ok(reference)
    }

    fn note_tidiness(&mut self, name: &Name) {
        if self.tables.get(name).is_some_and(is_untidy) {
            self.untidy.insert(name.clone());
        } else {
            self.untidy.remove(name);
        }
    }
}

pub(crate) fn is_untidy(table: &Table) -> bool {
    table.contents().is_some_and(|contents| contents.untidy)
}
