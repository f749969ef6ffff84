//! A table's next version, while it is being made.

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use tabletide_common::Result;
use tabletide_proto::stored::{Contents, FileSet, ObjectRef};

use super::evolve::Evolution;
use super::manifest::{self, Listing};
use super::{Changed, Entry, Given, Job, compact, writer};
use crate::schema;

pub(super) struct Draft {
    parent: Option<(ObjectRef, Arc<Listing>)>,
    pub(super) schema: SchemaRef,
    pub(super) files: Vec<Entry>,
}

impl Draft {
    /// What `base` holds, under a schema that also holds rows with `columns`.
    pub(super) fn open(
        job: &Job,
        base: Option<&Contents>,
        columns: &Fields,
        given: &Given,
    ) -> Result<Self> {
        let Some(base) = base else {
            let schema = Arc::new(Schema::new(columns.clone()));
            return Ok(Self { parent: None, schema, files: Vec::new() });
        };
        let held = schema::decode(&base.schema)?;
        let evolution = Evolution::new(held.fields(), columns, given)?;
        let (listing, mut files) = manifest::load(job, base)?;
        if evolution.makes_text() {
            files = writer::copy(job, &files, &held, |rows| evolution.print(&rows))?;
        }
        Ok(Self { parent: Some((base.manifest.clone(), listing)), schema: evolution.schema, files })
    }

    pub(super) fn commit(mut self, job: &Job, returned: FileSet) -> Result<Changed> {
        self.files.retain(|entry| entry.live_rows() > 0);
        let contents = Contents {
            schema: schema::encode(&self.schema)?,
            rows: self.files.iter().map(Entry::live_rows).sum(),
            bytes: self.files.iter().map(|entry| entry.file.bytes).sum(),
            untidy: compact::choose(&self.files, job.limits()).is_some(),
            rewrites: Vec::new(),
            manifest: manifest::save(job, self.parent.as_ref(), self.files)?,
        };
        let adopted = returned.files.iter().filter(|file| !job.wrote(file));
        let adopted_bytes = adopted.map(|file| file.bytes).sum();
        Ok(Changed { returned, contents, written_bytes: job.written_bytes(), adopted_bytes })
    }
}
