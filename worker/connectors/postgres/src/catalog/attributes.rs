//! What the catalog shows of how a table's columns have been altered.

use tabletide_common::Result;
use tokio_postgres::types::Oid;

use super::table::with_parts;
use super::{Catalog, get};

pub(crate) struct Attributes {
    pub(crate) table: Oid,
    /// The files of the table or of its partitions, the youngest partition first. Rewriting a
    /// table replaces them all.
    pub(crate) files: Vec<Oid>,
    /// By their numbers, from 1. A dropped column keeps its place for ever.
    pub(crate) columns: Vec<Attribute>,
}

pub(crate) struct Attribute {
    /// `None` if it is dropped or generated, and so not streamed.
    pub(crate) name: Option<String>,
    /// The transaction that last changed its definition.
    pub(crate) changed_by: Oid,
    pub(crate) type_name: String,
    /// It was added with a default that older rows show without storing it.
    pub(crate) has_unstored_default: bool,
    /// Adding such a column gives every row a value.
    pub(crate) fills_itself: bool,
}

impl Attributes {
    /// Leaves out a table that is gone. It is one statement, so that it sees all of an
    /// `ALTER TABLE` or none of it, and it takes no lock on the tables.
    pub(crate) async fn read(catalog: &Catalog, tables: &[Oid]) -> Result<Vec<Self>> {
        let query = with_parts("$1")
            + ",
            files AS (
                SELECT root, array_agg(relfilenode ORDER BY oid DESC) FILTER (WHERE relfilenode <> 0)
                FROM parts JOIN pg_class USING (oid) GROUP BY root),
            unstored AS (
                SELECT DISTINCT root, attname
                FROM parts JOIN pg_attribute ON attrelid = parts.oid WHERE atthasmissing)
            SELECT attrelid, CASE attnum WHEN 1 THEN files.array_agg END,
                   CASE WHEN NOT attisdropped AND attgenerated = '' THEN a.attname::text END,
                   a.xmin::text::oid, atttypid || '(' || atttypmod || ')', unstored.root IS NOT NULL,
                   atthasdef OR attnotnull OR typdefault IS NOT NULL
            FROM files JOIN pg_attribute a ON attrelid = files.root AND attnum > 0
            LEFT JOIN unstored ON unstored.root = attrelid AND unstored.attname = a.attname
            LEFT JOIN pg_type ON pg_type.oid = atttypid
            ORDER BY attrelid, attnum";
        let mut found: Vec<Self> = Vec::new();
        for row in catalog.query(&query, &[&tables]).await? {
            let table = get(&row, 0)?;
            let column = Attribute {
                name: get(&row, 2)?,
                changed_by: get(&row, 3)?,
                type_name: get(&row, 4)?,
                has_unstored_default: get(&row, 5)?,
                fills_itself: get(&row, 6)?,
            };
            match found.last_mut().filter(|last| last.table == table) {
                Some(last) => last.columns.push(column),
                None => {
                    let files = get::<Option<_>>(&row, 1)?.unwrap_or_default();
                    found.push(Self { table, files, columns: vec![column] });
                }
            }
        }
        Ok(found)
    }
}
