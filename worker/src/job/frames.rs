//! Passes frames to a runner and takes them back. Runners see local files only.

use std::path::Path;

use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::{DataFile, FileSet};
use tabletide_proto::worker::frame::Rows;
use tabletide_proto::worker::{Frame, Preface};
use tabletide_table::{Store, schema_base64, write_deleted_positions};

use crate::Shared;
use crate::runner::protocol;
use crate::scratch::Folder;

/// The frames of one job, and a folder that lasts as long as it.
pub(super) struct Frames<'a> {
    store: &'a Store,
    folder: Folder<'a>,
    lent: usize,
}

/// An input as the runner gets it, and as the store knows it.
pub(super) struct Lent {
    pub local: protocol::FileSet,
    pub stored: FileSet,
}

impl<'a> Frames<'a> {
    pub(super) fn new(shared: &'a Shared) -> Result<Self> {
        Ok(Self { store: &shared.store, folder: shared.scratch.folder()?, lent: 0 })
    }

    /// Where the runner writes.
    pub(super) fn output_dir(&self) -> &Path {
        &self.folder.path
    }

    pub(super) async fn lend_all(&mut self, frames: &[Frame]) -> Result<Vec<Option<Lent>>> {
        let mut lent = Vec::new();
        for frame in frames {
            lent.push(self.lend(frame).await?);
        }
        Ok(lent)
    }

    /// `None` stands for Python's.
    pub(super) async fn lend(&mut self, frame: &Frame) -> Result<Option<Lent>> {
        let stored = match &frame.rows {
            None => return Ok(None),
            Some(Rows::Files(files)) => files.clone(),
            Some(Rows::Contents(contents)) => self.store.load(contents).await?,
        };
        let mut files = Vec::new();
        for file in &stored.files {
            let path = self.store.local_path(file).await?;
            files.push(protocol::File { path, rows: file.rows, drifted: file.drifted });
        }
        self.lent += 1;
        let mut deleted = None;
        if stored.files.iter().any(|file| file.deleted.is_some()) {
            let (set, file) =
                (stored.clone(), self.folder.path.join(format!("deleted-{}.arrow", self.lent)));
            let write = move || Ok(write_deleted_positions(&set, &file)?.then_some(file));
            deleted = tokio::task::spawn_blocking(write)
                .await
                .context(Code::Internal, "deleted rows")
                .flatten()?;
        }
        let preface = frame.preface.map(|_| match frame.preface() {
            Preface::Inserts => protocol::Preface::Inserts,
            Preface::TruncateThenInserts => protocol::Preface::TruncateThenInserts,
        });
        let (schema, change_schema) =
            (schema_base64(&stored.schema), frame.change_schema.as_deref().map(schema_base64));
        let local = protocol::FileSet { schema, files, deleted, preface, change_schema };
        Ok(Some(Lent { local, stored }))
    }

    /// Says that the runner has replied, and so has done with the folder.
    pub(super) fn runner_is_done(&mut self) {
        self.folder.reusable = true;
    }

    /// Moves a file that the runner wrote into the store, under a name that starts with `prefix`.
    pub(super) async fn keep(&self, file: &Path, prefix: &str) -> Result<FileSet> {
        self.store.import(format!("{prefix}runner.parquet"), self.own(file)?).await
    }

    /// The same for a file in a destination's format.
    pub(super) async fn keep_encoded(&self, file: &Path, prefix: &str) -> Result<DataFile> {
        self.store.import_opaque(format!("{prefix}encoded"), self.own(file)?).await
    }

    fn own<'p>(&self, file: &'p Path) -> Result<&'p Path> {
        if file.parent() != Some(self.output_dir()) {
            return Err(Code::Internal.because("the runner returned a file that is not its own"));
        }
        Ok(file)
    }
}
