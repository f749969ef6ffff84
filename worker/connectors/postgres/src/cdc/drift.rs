//! Notices when `ALTER TABLE` has given existing rows other values, for which no change is sent.
//!
//! The stream cannot show this. It describes a table only before its next change, and a column
//! that was dropped and added again, or retyped to its own type, looks as it did. The catalog
//! can: a column's number is never used again, its definition carries the transaction that last
//! changed it, and a rewritten table has new files. So each look is compared with a summary of the
//! one before, which is stored in the position and so outlives the reader.
//!
//! Warnings are sent before the summary that would silence them. A crash in between repeats a
//! warning, and the catalog keeps each once.

use std::collections::BTreeMap;

use prost::Message;
use tabletide_common::Result;
use tokio_postgres::types::Oid;
use xxhash_rust::xxh3::xxh3_64;

use super::Reader;
use crate::catalog::attributes::{Attribute, Attributes};
use crate::catalog::table::Table;
use crate::table_name::TableName;

/// In place of the name of a column that was never seen to be streamed.
const NAMELESS: u32 = 0;

pub(super) type Shapes = BTreeMap<Oid, Shape>;

/// A table at the last look. Every position carries it, so it takes only 8 bytes a column.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Shape {
    /// One of its files, or zero if it had none.
    #[prost(uint32, tag = "1")]
    file: Oid,
    /// For each column a hash of its name, which stays after the column is dropped.
    #[prost(fixed32, repeated, tag = "2")]
    names: Vec<u32>,
    /// For each column its [`stamp`].
    #[prost(fixed32, repeated, tag = "3")]
    stamps: Vec<u32>,
}

pub(super) struct Watch {
    tables: BTreeMap<Oid, TableName>,
    shapes: Shapes,
}

impl Watch {
    /// A table that is not among `shapes` is judged from the first look on.
    pub(super) fn new(tables: &[Table], shapes: Shapes) -> Self {
        let tables = tables.iter().map(|table| (table.oid, table.name.clone())).collect();
        Self { tables, shapes }
    }

    /// Warns of what has happened since the last look, and returns the shapes to store.
    pub(super) async fn look(&mut self, reader: &Reader) -> Result<Shapes> {
        let oids: Vec<_> = self.tables.keys().copied().collect();
        let mut shapes = Shapes::new();
        for now in Attributes::read(&reader.catalog, &oids).await? {
            let earlier = self.shapes.get(&now.table);
            if let Some((earlier, table)) = earlier.zip(self.tables.get(&now.table)) {
                for (column, what) in earlier.unseen_changes(&now) {
                    reader.warn_of_unseen(format!("The column {column} of {table} {what}")).await?;
                }
            }
            shapes.insert(now.table, Shape::new(&now, earlier));
        }
        self.shapes.clone_from(&shapes);
        Ok(shapes)
    }
}

impl Shape {
    fn new(now: &Attributes, earlier: Option<&Self>) -> Self {
        let name = |(at, column): (usize, &Attribute)| {
            let remembered = || earlier?.names.get(at).copied();
            column.name.as_deref().map(hash).or_else(remembered).unwrap_or(NAMELESS)
        };
        Self {
            file: now.files.first().copied().unwrap_or_default(),
            names: now.columns.iter().enumerate().map(name).collect(),
            stamps: now.columns.iter().map(stamp).collect(),
        }
    }

    /// Each column whose values in existing rows are no longer the published ones, and why.
    fn unseen_changes<'a>(&self, now: &'a Attributes) -> Vec<(&'a str, &'static str)> {
        let rewritten = self.file != 0 && !now.files.contains(&self.file);
        let judge = |(at, column): (usize, &'a Attribute)| {
            let name = column.name.as_deref()?;
            let what = match self.names.get(at).zip(self.stamps.get(at)) {
                None if self.names.contains(&hash(name)) => {
                    "was replaced by another of that name, so rows published earlier still have \
                     the old one's values"
                }
                None if column.has_unstored_default || rewritten && column.fills_itself => {
                    "was added with a default, which rows published earlier lack"
                }
                Some((&NAMELESS, _)) => {
                    "is no longer generated, and rows published earlier lack it"
                }
                Some((&known, _)) if known != hash(name) => {
                    "was renamed, so rows published earlier have it under its old name"
                }
                Some((_, &stamp)) if rewritten && !is_unaltered(column, stamp) => {
                    "was retyped or otherwise altered as its table was rewritten, so rows \
                     published earlier may have other values"
                }
                _ => return None,
            };
            Some((name, what))
        };
        now.columns.iter().enumerate().filter_map(judge).collect()
    }
}

/// What changes when a column is retyped. Any rewrite, even `VACUUM FULL`, stores an unstored
/// default and so changes its column's definition. For such a column only the type can tell.
fn stamp(column: &Attribute) -> u32 {
    if column.has_unstored_default { hash(&column.type_name) } else { column.changed_by }
}

fn is_unaltered(column: &Attribute, earlier_stamp: u32) -> bool {
    earlier_stamp == column.changed_by || earlier_stamp == hash(&column.type_name)
}

fn hash(text: &str) -> u32 {
    (xxh3_64(text.as_bytes()) as u32).max(NAMELESS + 1)
}
