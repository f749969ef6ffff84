//! Passes frames to a runner and takes them back. Runners see local files only.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::{DataFile, FileSet};
use tabletide_proto::worker::frame::Rows;
use tabletide_proto::worker::{Frame, Preface};
use tabletide_table::{LocalFile, Store, schema_base64, write_deleted_positions};

use crate::Shared;
use crate::runner::protocol;
use crate::scratch::Folder;

/// `NEW` may give a thousand frames of one small file each.
const FRAMES_AT_ONCE: usize = 16;

/// The frames of one job, and a folder that lasts as long as it.
pub(super) struct Frames<'a> {
    store: &'a Store,
    folder: Folder<'a>,
    lent: AtomicUsize,
}

/// An input as the runner gets it, and as the store knows it. Its files stay while it does.
pub(super) struct Lent {
    pub local: protocol::FileSet,
    pub stored: FileSet,
    pub held: Vec<LocalFile>,
}

impl<'a> Frames<'a> {
    pub(super) fn new(shared: &'a Shared) -> Result<Self> {
        Ok(Self {
            store: &shared.store,
            folder: shared.scratch.folder()?,
            lent: AtomicUsize::new(0),
        })
    }

    /// Where the runner writes.
    pub(super) fn output_dir(&self) -> &Path {
        &self.folder.path
    }

    pub(super) async fn lend_all(&self, frames: &[Frame]) -> Result<Vec<Option<Lent>>> {
        let lending: Vec<_> = frames.iter().map(|frame| self.lend(frame)).collect();
        stream::iter(lending).buffered(FRAMES_AT_ONCE).try_collect().await
    }

    /// `None` stands for Python's.
    async fn lend(&self, frame: &Frame) -> Result<Option<Lent>> {
        let stored = match &frame.rows {
            None => return Ok(None),
            Some(Rows::Files(files)) => files.clone(),
            Some(Rows::Contents(contents)) => self.store.load(contents).await?,
        };
        let held: Vec<_> = self.store.local_files(stored.files.clone()).try_collect().await?;
        let mut files = Vec::new();
        for (file, local) in stored.files.iter().zip(&held) {
            let path = local.path().to_owned();
            files.push(protocol::File { path, rows: file.rows, drifted: file.drifted });
        }
        let mut deleted = None;
        if stored.files.iter().any(|file| file.deleted.is_some()) {
            let name = format!("deleted-{}.arrow", self.lent.fetch_add(1, Ordering::Relaxed));
            let (set, file) = (stored.clone(), self.folder.path.join(name));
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
        Ok(Some(Lent { local, stored, held }))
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
