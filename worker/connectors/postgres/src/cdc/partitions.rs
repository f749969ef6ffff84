//! Notices rows that come or go with a whole partition, for which no change is sent.
//!
//! As in [`super::drift`], each look at the catalog is compared with a summary of the one before,
//! which is stored in the position. But truncating the partitioned table itself *is* sent, and leaves
//! the same traces as truncating each partition. So a look is judged only once the stream has come
//! as far, and knows which transaction last did that.

use std::collections::{BTreeMap, HashMap, HashSet};

use prost::Message;
use tabletide_common::Result;
use tokio_postgres::types::Oid;

use super::Reader;
use super::bookmark::Bookmark;
use crate::catalog::partition::{Partition, name_of};
use crate::catalog::table::Table;

/// By the partitioned table's OID.
pub(super) type Families = BTreeMap<Oid, Family>;

/// A table's partitions at the last look. Every position carries it.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Family {
    #[prost(message, repeated, tag = "1")]
    members: Vec<Member>,
    /// The transaction that last truncated the whole table.
    #[prost(uint32, tag = "2")]
    pub(super) truncated_by: Oid,
}

#[derive(Clone, PartialEq, Message)]
struct Member {
    #[prost(uint32, tag = "1")]
    oid: Oid,
    #[prost(uint32, tag = "2")]
    file: Oid,
    #[prost(uint32, tag = "3")]
    linked_by: Oid,
}

pub(super) fn roots(tables: &[Table]) -> Vec<Oid> {
    tables.iter().filter(|table| table.partitioned).map(|table| table.oid).collect()
}

/// Forgets the tables that are no longer followed, and takes a first look at those that are new.
pub(super) async fn adopt(
    reader: &Reader,
    tables: &[Table],
    families: &mut Families,
) -> Result<()> {
    let mut roots = roots(tables);
    families.retain(|root, _| roots.contains(root));
    roots.retain(|root| !families.contains_key(root));
    let now = Partition::read(&reader.catalog, &roots).await?;
    for root in roots {
        families.insert(root, Family { members: members(&now, root), truncated_by: 0 });
    }
    Ok(())
}

/// Warns of what has happened since the bookmark's look, and returns what to store instead.
pub(super) async fn judge(
    reader: &Reader,
    bookmark: &Bookmark,
    now: &[Partition],
) -> Result<Families> {
    let mut families = bookmark.families.clone();
    for name in &reader.settings.shared.tables {
        let Some(root) = bookmark.followed(name).map(|table| table.oid) else { continue };
        let Some(family) = families.get_mut(&root) else { continue };
        for (partition, what) in family.unseen_changes(reader, now, root).await {
            reader.warn_of_unseen(format!("The partition {partition} of {name} {what}")).await?;
        }
        family.members = members(now, root);
    }
    Ok(families)
}

fn members(now: &[Partition], root: Oid) -> Vec<Member> {
    let own = now.iter().filter(|partition| partition.root == root);
    own.map(|&Partition { oid, file, linked_by, .. }| Member { oid, file, linked_by }).collect()
}

impl Family {
    /// The name of each partition whose rows are no longer the published ones, and why.
    async fn unseen_changes(
        &self,
        reader: &Reader,
        now: &[Partition],
        root: Oid,
    ) -> Vec<(String, &'static str)> {
        const ATTACHED: &str = "was attached, so the rows that it brought were never published";
        const TRUNCATED: &str =
            "was truncated or rewritten on its own, so rows published earlier may be gone";
        const LEFT: &str = "was detached or dropped, so rows published earlier are gone";

        let mut earlier: HashMap<_, _> =
            self.members.iter().map(|known| (known.oid, known)).collect();
        let (mut attached, mut changes) = (HashSet::new(), Vec::new());
        for partition in now.iter().filter(|partition| partition.root == root) {
            let known = earlier.remove(&partition.oid);
            let stayed = known.filter(|known| known.linked_by == partition.linked_by);
            let name = || partition.name.clone();
            if stayed.is_none() && known.is_some() {
                changes.push((name(), "was detached for a time, and may have other rows"));
            } else if stayed.is_none()
                && (partition.was_attached || attached.contains(&partition.parent))
            {
                attached.insert(partition.oid);
                if partition.file != 0 && !partition.is_blank(&reader.catalog).await {
                    changes.push((name(), ATTACHED));
                }
            } else if ![0, stayed.map_or(partition.oid, |known| known.file)]
                .contains(&partition.file)
                && partition.changed_by != self.truncated_by
                && !partition.changed_with_root
            {
                changes.push((name(), TRUNCATED));
            }
        }
        for oid in
            self.members.iter().map(|known| known.oid).filter(|oid| earlier.contains_key(oid))
        {
            let name = name_of(&reader.catalog, oid).await;
            changes.push((name.unwrap_or_else(|| format!("with the OID {oid}")), LEFT));
        }
        changes
    }
}
