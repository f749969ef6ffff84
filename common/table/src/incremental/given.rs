//! What a run's inputs say about the frame that it returned.

use std::collections::HashSet;

use tabletide_common::Result;
use tabletide_proto::stored::FileSet;

use super::OP;
use crate::schema;
use crate::set::mixed_key;

/// Only a frame of changes from a database has it.
const SOURCE_SCHEMA: &str = "@td.cdc.meta.sch";

/// The columns of all the frames that a run was given.
#[derive(Clone, Default)]
pub struct Given {
    columns: HashSet<String>,
    source_texts: HashSet<String>,
}

impl Given {
    /// `as_inserts`: the runner adds an op column to that frame.
    pub fn add(&mut self, input: &FileSet, as_inserts: bool) -> Result<()> {
        let schema = schema::decode(&input.schema)?;
        let from_source = schema.fields().find(SOURCE_SCHEMA).is_some();
        for field in schema.fields() {
            self.columns.insert(field.name().clone());
            let is_mixed = schema.metadata().contains_key(&mixed_key(field.name()));
            if from_source && field.data_type().is_string() && !is_mixed {
                self.source_texts.insert(field.name().clone());
            }
        }
        self.columns.extend(as_inserts.then(|| OP.to_owned()));
        Ok(())
    }

    pub(super) fn has(&self, column: &str) -> bool {
        self.columns.contains(column)
    }

    /// Whether a database sent the column as text, as it does one that `types=` names.
    pub(super) fn has_source_text(&self, column: &str) -> bool {
        self.source_texts.contains(column)
    }
}
