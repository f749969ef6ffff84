//! A store on this machine's disk, whose files are read in place.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::TryStreamExt;
use lru::LruCache;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::DataFile;

use super::file::{LocalFile, Seal, relocate, verify};
use super::locate;
use super::metrics::{self, Operation};
use crate::blocking;

/// A few megabytes of paths. A file that drops out is verified again when next read.
const SEALED_FILES: NonZeroUsize = NonZeroUsize::new(1 << 13).unwrap();

pub(super) struct Folder {
    pub(super) root: PathBuf,
    objects: LocalFileSystem,
    /// Of the files that this process has written or verified, by path.
    seals: Mutex<LruCache<String, Seal>>,
}

impl Folder {
    pub(super) fn open(root: &Path) -> Result<Self> {
        let what = format!("cannot open the store at {}", root.display());
        let root = std::path::absolute(root).context(Code::Storage, &what)?;
        create_folder(&root).context(Code::Storage, &what)?;
        let objects = LocalFileSystem::new_with_prefix(&root).context(Code::Storage, &what)?;
        let seals = Mutex::new(LruCache::sparse(SEALED_FILES));
        Ok(Self { root, objects: objects.with_fsync(true), seals })
    }

    pub(super) async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        let length = bytes.len() as u64;
        let put = self.objects.put(&locate(path)?, bytes.into()).await;
        Operation::Put.counted(put).context(Code::Storage, format!("cannot write {path}"))?;
        metrics::WRITTEN_BYTES.inc_by(length);
        Ok(())
    }

    pub(super) async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let location = locate(path)?;
        let read = match async { self.objects.get(&location).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some),
        };
        let read = Operation::Get.counted(read);
        let read = read.context(Code::Storage, format!("cannot read {path}"))?;
        metrics::READ_BYTES.inc_by(read.as_ref().map_or(0, Bytes::len) as u64);
        Ok(read)
    }

    pub(super) async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        let mut files = Vec::new();
        for path in &paths {
            self.seals().pop(path);
            files.push(self.on_disk(path)?);
        }
        blocking(move || {
            files.iter().try_for_each(|file| {
                let what = format!("cannot delete {}", file.display());
                let deleted = match fs::remove_file(file) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                    deleted => deleted,
                };
                Operation::Delete.counted(deleted).context(Code::Storage, what)
            })
        })
        .await
    }

    pub(super) async fn list(
        &self,
        prefix: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>> {
        let listing = self.objects.list(Some(&locate(prefix)?));
        let paths = listing.map_ok(|object| String::from(object.location));
        let paths = paths.try_filter(|path| std::future::ready(wanted(path)));
        let paths = paths.try_collect::<Vec<_>>().await;
        Operation::List.counted(paths).context(Code::Storage, format!("cannot list {prefix}"))
    }

    pub(super) async fn put_file(&self, file: &DataFile, bytes: Bytes) -> Result<()> {
        self.put(&file.path, bytes).await?;
        self.trust(file)
    }

    /// Blocks.
    pub(super) fn move_in(&self, file: &DataFile, source: &Path) -> Result<()> {
        let what = format!("cannot store {} as {}", source.display(), file.path);
        let moved = move_durably(source, &self.on_disk(&file.path)?);
        Operation::Put.counted(moved).context(Code::Storage, what)?;
        metrics::WRITTEN_BYTES.inc_by(file.bytes);
        self.trust(file)
    }

    pub(super) async fn local_file(&self, file: &DataFile) -> Result<LocalFile> {
        let path = self.on_disk(&file.path)?;
        let local = LocalFile { name: path.display().to_string(), path, _lease: None };
        let seal = self.seals().get(&file.path).copied();
        if seal.is_some_and(|seal| seal.holds(&local.path, file.checksum)) {
            return Ok(local);
        }
        let expected = file.clone();
        let (seal, local) =
            blocking(move || Ok((verify(&local.path, &local.name, &expected)?, local))).await?;
        self.seals().put(file.path.clone(), seal);
        Ok(local)
    }

    /// Takes the file as it now lies for the one described.
    pub(super) fn trust(&self, file: &DataFile) -> Result<()> {
        let seal = Seal::on(&self.on_disk(&file.path)?, file.checksum);
        let seal = seal.context(Code::Storage, format!("cannot read {}", file.path))?;
        self.seals().put(file.path.clone(), seal);
        Ok(())
    }

    fn on_disk(&self, path: &str) -> Result<PathBuf> {
        let on_disk = self.objects.path_to_filesystem(&locate(path)?);
        on_disk.context(Code::Storage, format!("cannot locate {path}"))
    }

    fn seals(&self) -> MutexGuard<'_, LruCache<String, Seal>> {
        self.seals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Costs two syncs: the file, then its new folder.
///
/// A crash in between may leave a torn file under the new name. That is harmless, since names are
/// never reused and no record names the file until this has returned.
fn move_durably(source: &Path, target: &Path) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    create_folder(folder)?;
    relocate(source, target)?;
    File::open(target)?.sync_all()?;
    File::open(folder)?.sync_all()
}

/// Creates a folder and its missing parents, syncing the parent of each.
fn create_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}
