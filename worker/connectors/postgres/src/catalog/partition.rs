//! The partitions of partitioned tables, and how they came to be there.

use tabletide_common::Result;
use tokio_postgres::types::Oid;

use super::table::with_parts;
use super::{Catalog, get};

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Partition {
    pub(crate) root: Oid,
    pub(crate) parent: Oid,
    pub(crate) oid: Oid,
    pub(crate) name: String,
    /// Equals `oid` until it is truncated or rewritten. Zero if it is partitioned itself.
    pub(crate) file: Oid,
    /// The transaction that made it a partition.
    pub(crate) linked_by: Oid,
    /// The transaction that last changed its definition or its file.
    pub(crate) changed_by: Oid,
    /// Whether that transaction also altered a column of the root.
    pub(crate) changed_with_root: bool,
    /// Whether it was a table of its own first.
    pub(crate) was_attached: bool,
}

impl Partition {
    /// At all levels, parents first. It takes no lock on the tables.
    pub(crate) async fn read(catalog: &Catalog, roots: &[Oid]) -> Result<Vec<Self>> {
        if roots.is_empty() {
            return Ok(Vec::new());
        }
        // `ATTACH` rewrites every column's definition in the command that links the table.
        // `CREATE TABLE … PARTITION OF` has written them a step earlier.
        let query = with_parts("$1")
            + "
            SELECT root, inhparent, c.oid, c.oid::regclass::text, relfilenode,
                   link.xmin::text::oid, c.xmin::text::oid,
                   EXISTS (SELECT FROM pg_attribute a
                           WHERE attrelid = root AND attnum > 0 AND a.xmin = c.xmin),
                   NOT EXISTS (SELECT FROM pg_attribute a
                               WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                                 AND a.xmin = link.xmin
                                 AND a.cmin::text::int8 < link.cmin::text::int8)
            FROM (SELECT *, row_number() OVER () place FROM parts) parts
            JOIN pg_class c USING (oid) JOIN pg_inherits link ON inhrelid = c.oid
            WHERE c.oid <> root ORDER BY place";
        let partition = |row: &_| {
            Ok(Self {
                root: get(row, 0)?,
                parent: get(row, 1)?,
                oid: get(row, 2)?,
                name: get(row, 3)?,
                file: get(row, 4)?,
                linked_by: get(row, 5)?,
                changed_by: get(row, 6)?,
                changed_with_root: get(row, 7)?,
                was_attached: get(row, 8)?,
            })
        };
        catalog.query(&query, &[&roots]).await?.iter().map(partition).collect()
    }

    /// Whether it is sure to hold no row. It does not wait long for its lock.
    pub(crate) async fn is_blank(&self, catalog: &Catalog) -> bool {
        let query = "SELECT set_config('lock_timeout', '1s', true), pg_relation_size($1::oid) = 0";
        let row = catalog.query_row(query, &[&self.oid]).await;
        row.is_ok_and(|row| get(&row, 1) == Ok(true))
    }
}

/// `None` if the table is gone, or the catalog cannot be asked.
pub(crate) async fn name_of(catalog: &Catalog, table: Oid) -> Option<String> {
    let query = "SELECT oid::regclass::text FROM pg_class WHERE oid = $1";
    get(&catalog.query_row(query, &[&table]).await.ok()?, 0).ok()
}
