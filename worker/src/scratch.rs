//! The worker's own folder: unpacked code, environments, and the outputs of runs under way.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use aws_lc_rs::digest::{SHA256, digest};
use prost::Message;
use tabletide_common::{Code, Context, Result, layout};
use tabletide_proto::stored::Bundle;
use tabletide_table::Store;
use tempfile::TempDir;

pub(crate) struct Scratch {
    root: PathBuf,
    /// Making and removing a folder for each small run would be a good part of its cost.
    spare_folders: Mutex<Vec<TempDir>>,
}

/// An empty folder for one job. What is left in it is removed when it is dropped.
pub(crate) struct Folder<'a> {
    scratch: &'a Scratch,
    /// Taken only by `drop`.
    folder: Option<TempDir>,
    pub path: PathBuf,
    /// Set once no process can write to it any more. A runner that is being killed still might.
    pub reusable: bool,
}

impl Drop for Folder<'_> {
    fn drop(&mut self) {
        if self.reusable && fs::read_dir(&self.path).is_ok_and(|mut left| left.next().is_none()) {
            self.scratch.spare_folders().extend(self.folder.take());
        }
    }
}

impl Scratch {
    /// Clears what an earlier process left, but for environments, which are slow to build.
    pub(crate) fn open(root: PathBuf) -> Result<Self> {
        let scratch = Self { root, spare_folders: Mutex::default() };
        for folder in [scratch.bundles(), scratch.runs()] {
            let cleared = if folder.exists() { fs::remove_dir_all(&folder) } else { Ok(()) };
            let made = cleared.and_then(|()| fs::create_dir_all(&folder));
            made.context(Code::Storage, format!("cannot prepare {}", folder.display()))?;
        }
        Ok(scratch)
    }

    pub(crate) fn environments(&self) -> PathBuf {
        self.root.join("environments")
    }

    pub(crate) fn folder(&self) -> Result<Folder<'_>> {
        let spare = self.spare_folders().pop();
        let folder = spare.map_or_else(|| self.temporary(), Ok)?;
        Ok(Folder {
            scratch: self,
            path: folder.path().to_owned(),
            folder: Some(folder),
            reusable: false,
        })
    }

    fn spare_folders(&self) -> MutexGuard<'_, Vec<TempDir>> {
        self.spare_folders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn temporary(&self) -> Result<TempDir> {
        TempDir::new_in(self.runs()).context(Code::Storage, "cannot make a scratch folder")
    }

    /// The folder that holds a bundle's files, fetched on first use.
    pub(crate) async fn bundle(&self, store: &Store, code_hash: &str) -> Result<PathBuf> {
        let folder = self.bundles().join(code_hash);
        if folder.exists() {
            return Ok(folder);
        }
        let path = layout::bundle(code_hash);
        let stored = store
            .get(&path)
            .await?
            .filter(|stored| hex::encode(digest(&SHA256, stored)) == code_hash);
        let stored = stored.ok_or_else(|| {
            Code::Corrupt
                .because(format!("{path} in the store is missing or damaged"))
                .fix("Register the function again with --update.")
        })?;
        let bundle = Bundle::decode(stored).context(Code::Corrupt, &path)?;
        let (draft, target) = (self.temporary()?, folder.clone());
        let unpacked = tokio::task::spawn_blocking(move || unpack(&bundle, &draft, &target)).await;
        unpacked
            .context(Code::Internal, &path)?
            .context(Code::Storage, "cannot unpack the function's code")?;
        Ok(folder)
    }

    fn bundles(&self) -> PathBuf {
        self.root.join("bundles")
    }

    fn runs(&self) -> PathBuf {
        self.root.join("runs")
    }
}

/// The folder appears whole. If another run unpacked the same bundle meanwhile, that one stays.
fn unpack(bundle: &Bundle, draft: &TempDir, target: &Path) -> std::io::Result<()> {
    for file in &bundle.files {
        let path = draft.path().join(&file.path);
        fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
        fs::write(path, &file.contents)?;
    }
    fs::rename(draft, target).or_else(|error| if target.exists() { Ok(()) } else { Err(error) })
}
