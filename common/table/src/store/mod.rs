//! The object store, and the guarantee that a file reads as it was written.

mod bucket;
mod disk_cache;
mod file;
mod folder;
mod metrics;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path as Location;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::{DataFile, FileSet};
use xxhash_rust::xxh3::xxh3_64;

use self::bucket::Bucket;
pub use self::file::LocalFile;
pub(crate) use self::file::damaged;
use self::folder::Folder;
use crate::incremental::{Limits, Shared};
use crate::{Part, blocking, schema};

/// How many files a reader of a bucket fetches side by side.
pub(crate) const FILES_AT_ONCE: usize = 16;

/// Whatever a method writes is durable when it returns.
#[derive(Clone)]
pub struct Store {
    backend: Backend,
    pub(crate) shared: Arc<Shared>,
}

#[derive(Clone)]
enum Backend {
    Folder(Arc<Folder>),
    Bucket(Arc<Bucket>),
}

impl Store {
    /// A store in a folder, or at `s3://bucket/prefix` as the `AWS_*` variables lead to it.
    ///
    /// Only the latter uses `cache`: a folder of this process alone, which is emptied, and then
    /// holds up to `cache_bytes` of files beside those in use.
    pub async fn open(location: &str, cache: &Path, cache_bytes: u64) -> Result<Self> {
        if !location.starts_with("s3:") && !location.contains("://") && !location.is_empty() {
            return Self::local(Path::new(location));
        }
        let bucket = Bucket::open(location, cache, cache_bytes).await?;
        Ok(Self::on(Backend::Bucket(Arc::new(bucket))))
    }

    /// A store in the folder `root`, which is created if need be.
    pub fn local(root: &Path) -> Result<Self> {
        Ok(Self::on(Backend::Folder(Arc::new(Folder::open(root)?))))
    }

    fn on(backend: Backend) -> Self {
        metrics::register();
        let limits = match backend {
            Backend::Folder(_) => Limits::default(),
            Backend::Bucket(_) => Limits::for_a_bucket(),
        };
        Self { backend, shared: Arc::new(Shared::new(limits)) }
    }

    /// Creates or replaces an object atomically.
    pub async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        match &self.backend {
            Backend::Folder(folder) => folder.put(path, bytes).await,
            Backend::Bucket(bucket) => bucket.put(path, bytes).await,
        }
    }

    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        match &self.backend {
            Backend::Folder(folder) => folder.get(path).await,
            Backend::Bucket(bucket) => bucket.get(path).await,
        }
    }

    /// Succeeds also if there is no such object.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.delete_all(vec![path.to_owned()]).await
    }

    /// The same for many. After a failure, any of them may be left.
    pub async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        match &self.backend {
            Backend::Folder(folder) => folder.delete_all(paths).await,
            Backend::Bucket(bucket) => bucket.delete_all(paths).await,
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
        let mut paths = match &self.backend {
            Backend::Folder(folder) => folder.list(prefix, wanted).await?,
            Backend::Bucket(bucket) => bucket.list(prefix, wanted).await?,
        };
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
        match &self.backend {
            Backend::Folder(folder) => folder.put_file(&file, bytes).await?,
            Backend::Bucket(bucket) => bucket.put_file(&file, bytes).await?,
        }
        Ok(file)
    }

    /// Moves a Parquet file that a runner wrote into the store.
    pub async fn import(&self, path: String, source: &Path) -> Result<FileSet> {
        let inspect = |opened: &File, what: &str| {
            let footer = ArrowReaderMetadata::load(opened, Default::default())
                .context(Code::Corrupt, what)?;
            let rows = u64::try_from(footer.metadata().file_metadata().num_rows())
                .context(Code::Corrupt, what)?;
            Ok((rows, schema::encode(footer.schema())?))
        };
        let (file, (rows, schema)) = self.take_in(path, source, inspect).await?;
        Ok(FileSet { schema, files: vec![DataFile { rows, ..file }] })
    }

    /// Moves any other file that a runner wrote into the store.
    pub async fn import_opaque(&self, path: String, source: &Path) -> Result<DataFile> {
        Ok(self.take_in(path, source, |_, _| Ok(())).await?.0)
    }

    async fn take_in<T: Send + 'static>(
        &self,
        path: String,
        source: &Path,
        inspect: fn(&File, &str) -> Result<T>,
    ) -> Result<(DataFile, T)> {
        let owned = source.to_owned();
        let describe = move || -> Result<(DataFile, T)> {
            let what = format!("cannot store {} as {path}", owned.display());
            let mut opened = File::open(&owned).context(Code::Storage, &what)?;
            let found = inspect(&opened, &what)?;
            let (bytes, checksum) = file::measure(&mut opened).context(Code::Storage, &what)?;
            Ok((DataFile { path, bytes, checksum, ..DataFile::default() }, found))
        };
        match &self.backend {
            Backend::Folder(folder) => {
                let (folder, source) = (folder.clone(), source.to_owned());
                blocking(move || {
                    let (file, found) = describe()?;
                    folder.move_in(&file, &source)?;
                    Ok((file, found))
                })
                .await
            }
            Backend::Bucket(bucket) => {
                let (file, found) = blocking(describe).await?;
                bucket.move_in(&file, source).await?;
                Ok((file, found))
            }
        }
    }

    /// Where to read a file. Its size and checksum are verified the first time, and again whenever
    /// the file system shows that it has been touched.
    pub async fn local_file(&self, file: &DataFile) -> Result<LocalFile> {
        match &self.backend {
            Backend::Folder(folder) => folder.local_file(file).await,
            Backend::Bucket(bucket) => bucket.local_file(file).await,
        }
    }

    /// The same for many, in order. A bucket's are fetched ahead, side by side.
    pub fn local_files(&self, files: Vec<DataFile>) -> BoxStream<'static, Result<LocalFile>> {
        let (store, at_once) = (self.clone(), if self.is_remote() { FILES_AT_ONCE } else { 1 });
        let fetch = move |file: DataFile| {
            let store = store.clone();
            async move { store.local_file(&file).await }
        };
        stream::iter(files).map(fetch).buffered(at_once).boxed()
    }

    /// Brings files that will soon be read to this machine, for as long as the result lasts.
    pub(crate) async fn fetch_ahead(
        &self,
        files: impl Iterator<Item = DataFile>,
    ) -> Result<Vec<LocalFile>> {
        if !self.is_remote() {
            return Ok(Vec::new());
        }
        self.local_files(files.collect()).try_collect().await
    }

    /// A nameless file, on a disk of ours, since the system's temporary folder may be memory.
    pub(crate) fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(match &self.backend {
            Backend::Folder(folder) => &folder.root,
            Backend::Bucket(bucket) => &bucket.cache.folder,
        })
    }

    fn is_remote(&self) -> bool {
        matches!(self.backend, Backend::Bucket(_))
    }
}

/// Refuses `..` and the like, so no path leaves the store.
fn locate(path: &str) -> Result<Location> {
    Location::parse(path).context(Code::Storage, "not a path in the store")
}
