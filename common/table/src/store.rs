//! The object store, and the guarantee that a file reads as it was written.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::TryStreamExt;
use lru::LruCache;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Location;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use tabletide_common::{Code, Context, Error, Result};
use tabletide_proto::stored::{DataFile, FileSet};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::incremental::{Limits, Shared};
use crate::{Part, blocking, schema};

/// A few megabytes of paths. A file that drops out is verified again when next read.
const VERIFIED_FILES: NonZeroUsize = NonZeroUsize::new(1 << 15).unwrap();
const CHECKSUM_BUFFER_BYTES: usize = 64 << 10;

/// Whatever a method writes is durable when it returns.
#[derive(Clone)]
pub struct Store {
    root: Arc<Path>,
    objects: Arc<LocalFileSystem>,
    /// The checksums of files that this process has written or verified, by path.
    verified: Arc<Mutex<LruCache<String, u64>>>,
    pub(crate) shared: Arc<Shared>,
}

impl Store {
    /// A store in the folder `root`, which is created if need be.
    pub fn local(root: &Path) -> Result<Self> {
        let what = format!("cannot open the store at {}", root.display());
        let root = std::path::absolute(root).context(Code::Storage, &what)?;
        create_folder(&root).context(Code::Storage, &what)?;
        let objects = LocalFileSystem::new_with_prefix(&root).context(Code::Storage, &what)?;
        Ok(Self {
            root: root.into(),
            shared: Arc::new(Shared::new(Limits::default())),
            objects: Arc::new(objects.with_fsync(true)),
            verified: Arc::new(Mutex::new(LruCache::sparse(VERIFIED_FILES))),
        })
    }

    /// Creates or replaces an object atomically.
    pub async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        let put = self.objects.put(&locate(path)?, bytes.into()).await;
        put.map(drop).context(Code::Storage, format!("cannot write {path}"))
    }

    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let location = locate(path)?;
        match async { self.objects.get(&location).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).context(Code::Storage, format!("cannot read {path}")),
        }
    }

    /// Succeeds also if there is no such object.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.verified().pop(path);
        match self.objects.delete(&locate(path)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted.context(Code::Storage, format!("cannot delete {path}")),
        }
    }

    /// The full paths of all objects under a folder, sorted.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.list_where(prefix, |_| true).await
    }

    /// Holds only the `wanted` paths in memory.
    pub async fn list_where(
        &self,
        prefix: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>> {
        let listing = self.objects.list(Some(&locate(prefix)?));
        let paths = listing.map_ok(|object| String::from(object.location));
        let paths = paths.try_filter(|path| std::future::ready(wanted(path))).try_collect().await;
        let mut paths: Vec<_> = paths.context(Code::Storage, format!("cannot list {prefix}"))?;
        paths.sort_unstable();
        Ok(paths)
    }

    pub async fn put_part(&self, path: String, part: Part) -> Result<FileSet> {
        let Part { bytes, rows, checksum, schema } = part;
        let file = DataFile { rows, ..self.put_summed(path, bytes, checksum).await? };
        Ok(FileSet { schema, files: vec![file] })
    }

    /// Stores bytes that are not rows.
    pub async fn put_opaque(&self, path: String, bytes: Bytes) -> Result<DataFile> {
        let checksum = xxh3_64(&bytes);
        self.put_summed(path, bytes, checksum).await
    }

    async fn put_summed(&self, path: String, bytes: Bytes, checksum: u64) -> Result<DataFile> {
        let file = DataFile { path, bytes: bytes.len() as u64, checksum, ..DataFile::default() };
        self.put(&file.path, bytes).await?;
        self.trust(&file);
        Ok(file)
    }

    /// Moves a Parquet file that a runner wrote into the store.
    pub async fn import(&self, path: String, file: &Path) -> Result<FileSet> {
        let (store, source) = (self.clone(), file.to_owned());
        blocking(move || {
            let what = format!("cannot store {} as {path}", source.display());
            let opened = File::open(&source).context(Code::Storage, &what)?;
            let footer = ArrowReaderMetadata::load(&opened, Default::default())
                .context(Code::Corrupt, &what)?;
            let rows = u64::try_from(footer.metadata().file_metadata().num_rows())
                .context(Code::Corrupt, &what)?;
            let schema = schema::encode(footer.schema())?;
            Ok(FileSet { schema, files: vec![DataFile { rows, ..store.take_in(path, &source)? }] })
        })
        .await
    }

    /// Moves any other file that a runner wrote into the store.
    pub async fn import_opaque(&self, path: String, file: &Path) -> Result<DataFile> {
        let (store, source) = (self.clone(), file.to_owned());
        blocking(move || store.take_in(path, &source)).await
    }

    fn take_in(&self, path: String, source: &Path) -> Result<DataFile> {
        let what = format!("cannot store {} as {path}", source.display());
        let mut opened = File::open(source).context(Code::Storage, &what)?;
        let (bytes, checksum) = measure(&mut opened).context(Code::Storage, &what)?;
        move_durably(&opened, source, &self.on_disk(&path)?).context(Code::Storage, &what)?;
        let file = DataFile { path, bytes, checksum, ..DataFile::default() };
        self.trust(&file);
        Ok(file)
    }

    /// Where to read a file. Its size and checksum are verified the first time.
    pub async fn local_path(&self, file: &DataFile) -> Result<PathBuf> {
        let path = self.on_disk(&file.path)?;
        if self.verified().get(&file.path) == Some(&file.checksum) {
            return Ok(path);
        }
        let expected = file.clone();
        let path = blocking(move || verify(&path, &expected).map(|()| path)).await?;
        self.trust(file);
        Ok(path)
    }

    /// A nameless file, on the store's disk, since the system's temporary folder may be memory.
    pub(crate) fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.root)
    }

    fn on_disk(&self, path: &str) -> Result<PathBuf> {
        let on_disk = self.objects.path_to_filesystem(&locate(path)?);
        on_disk.context(Code::Storage, format!("cannot locate {path}"))
    }

    fn trust(&self, file: &DataFile) {
        self.verified().put(file.path.clone(), file.checksum);
    }

    fn verified(&self) -> MutexGuard<'_, LruCache<String, u64>> {
        self.verified.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Refuses `..` and the like, so no path leaves the store.
fn locate(path: &str) -> Result<Location> {
    Location::parse(path).context(Code::Storage, "not a path in the store")
}

fn verify(path: &Path, expected: &DataFile) -> Result<()> {
    let fault = match File::open(path).and_then(|mut file| measure(&mut file)) {
        Ok(found) if found == (expected.bytes, expected.checksum) => return Ok(()),
        Ok((bytes, _)) if bytes == expected.bytes => "its checksum does not match".to_owned(),
        Ok((bytes, _)) => format!("it has {bytes} bytes instead of {}", expected.bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => "it is missing".to_owned(),
        Err(error) => {
            return Err(error).context(Code::Storage, format!("cannot read {}", path.display()));
        }
    };
    Err(damaged(path, fault))
}

pub(crate) fn damaged(path: &Path, fault: impl std::fmt::Display) -> Error {
    Code::Corrupt
        .because(format!("the data file {} is damaged: {fault}", path.display()))
        .fix("Restore the file from a backup.")
}

/// The size and checksum of a whole file.
fn measure(file: &mut File) -> io::Result<(u64, u64)> {
    file.rewind()?;
    let mut reader = BufReader::with_capacity(CHECKSUM_BUFFER_BYTES, file);
    let (mut bytes, mut hasher) = (0, Xxh3Default::new());
    loop {
        let block = reader.fill_buf()?;
        let length = block.len();
        if length == 0 {
            return Ok((bytes, hasher.digest()));
        }
        hasher.update(block);
        bytes += length as u64;
        reader.consume(length);
    }
}

/// Costs two syncs: the file, then its new folder.
///
/// A crash in between may leave a torn file under the new name. That is harmless, since names are
/// never reused and no record names the file until this has returned.
fn move_durably(opened: &File, source: &Path, target: &Path) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    create_folder(folder)?;
    match fs::rename(source, target) {
        Ok(()) => opened.sync_all()?,
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            fs::copy(source, target)?;
            File::open(target)?.sync_all()?;
            fs::remove_file(source)?;
        }
        Err(error) => return Err(error),
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Scratch, batch, ints, part};

    #[tokio::test]
    async fn objects_are_put_listed_and_deleted() {
        let store = &Scratch::new();
        for (path, text) in [("a/2", "old"), ("a/2", "new"), ("a/1/x", ""), ("ab", "")] {
            store.put(path, text.into()).await.unwrap();
        }
        assert_eq!(store.list("a").await.unwrap(), ["a/1/x", "a/2"]);
        assert_eq!(store.list("absent/").await.unwrap(), [""; 0]);
        assert_eq!(store.get("a/2").await.unwrap().unwrap(), "new");
        store.delete("a/2").await.unwrap();
        store.delete("a/2").await.unwrap();
        assert_eq!(store.get("a/2").await.unwrap(), None);
        assert_eq!(store.get("../outside").await.unwrap_err().code, Code::Storage);
    }

    #[tokio::test]
    async fn an_imported_file_is_described_as_its_writer_would() {
        let store = Scratch::new();
        let rows = [batch([("id", ints(0..3))])];
        let source = store.root().join("output.parquet");
        fs::write(&source, part(&rows).bytes).unwrap();
        let imported = store.import("new/folder/t.parquet".into(), &source).await.unwrap();
        assert!(!source.exists());
        assert_eq!(store.read(&imported).await, rows[0]);
        let written = store.put_part("new/folder/t.parquet".into(), part(&rows)).await.unwrap();
        assert_eq!(imported, written);
    }

    #[tokio::test]
    async fn only_parquet_is_imported() {
        let store = Scratch::new();
        let source = store.root().join("output.parquet");
        fs::write(&source, "id,name").unwrap();
        assert_eq!(store.import("t".into(), &source).await.unwrap_err().code, Code::Corrupt);
    }

    #[tokio::test]
    async fn damage_is_found_at_the_first_read() {
        let store = Scratch::new();
        let set = store.write(&[batch([("id", ints(0..3))])]).await;
        let file = &set.files[0];
        let path = store.local_path(file).await.unwrap();
        let restarted = Store::local(store.root()).unwrap();
        let fault = async || {
            let error = restarted.local_path(file).await.unwrap_err();
            assert!(error.code == Code::Corrupt && error.cause.contains(&file.path), "{error}");
            error.cause
        };
        let mut bytes = fs::read(&path).unwrap();
        bytes[10] ^= 1;
        fs::write(&path, &bytes).unwrap();
        assert!(fault().await.contains("checksum"));
        fs::write(&path, &bytes[..20]).unwrap();
        assert!(fault().await.contains("20 bytes"));
        fs::remove_file(&path).unwrap();
        assert!(fault().await.contains("missing"));
    }
}
