//! One piece of work on a table. It runs on a thread of its own, where it may block.

use std::cell::Cell;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use prost::Message;
use roaring::RoaringBitmap;
use tabletide_common::{Code, Context, Error, Result};
use tabletide_proto::stored::{DataFile, FileSet, ObjectRef};
use tokio::runtime::Handle;
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

use super::{Entry, Limits, Shared};
use crate::reader::Reader;
use crate::{LocalFile, Part, Store, blocking};

const PART_NAME: &str = "rows-";

pub(super) struct Job {
    pub(super) store: Store,
    runtime: Handle,
    /// Closed once nobody waits for the result.
    caller: watch::Sender<()>,
    prefix: String,
    numbers: Cell<u64>,
    written_bytes: Cell<u64>,
}

impl Job {
    /// Dropping the future ends the work at its next batch of rows, or in its wait for the store.
    pub(super) async fn run<T: Send + 'static>(
        store: &Store,
        prefix: &str,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, _waiting) = watch::channel(());
        let job = Self {
            store: store.clone(),
            runtime: Handle::current(),
            caller,
            prefix: prefix.to_owned(),
            numbers: Cell::new(0),
            written_bytes: Cell::new(0),
        };
        blocking(move || work(&job)).await
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.store.shared
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.shared().limits
    }

    /// Of data files.
    pub(super) fn written_bytes(&self) -> u64 {
        self.written_bytes.get()
    }

    pub(super) fn wrote(&self, file: &DataFile) -> bool {
        file.path.strip_prefix(&self.prefix).is_some_and(|name| name.starts_with(PART_NAME))
    }

    /// Unique, since the prefix is.
    pub(super) fn new_id(&self) -> u64 {
        xxh3_64(format!("{}/{}", self.prefix, self.next_number()).as_bytes())
    }

    pub(super) fn open(&self, entry: &Entry) -> Result<Reader> {
        Reader::open(self.wait(self.store.local_file(&entry.file))?, entry.file.bytes)
    }

    /// Fetches files side by side that will be opened one by one, while the result lasts.
    pub(super) fn fetch_ahead<'e>(
        &self,
        entries: impl IntoIterator<Item = &'e Entry>,
    ) -> Result<Vec<LocalFile>> {
        let files = entries.into_iter().map(|entry| DataFile::clone(&entry.file));
        self.wait(self.store.fetch_ahead(files))
    }

    /// The rows at `wanted` in a file, under `schema`.
    pub(super) fn read(
        &self,
        file: &Reader,
        schema: &SchemaRef,
        wanted: RoaringBitmap,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<'_> {
        file.read(schema, wanted).map(|rows| self.still_wanted().and(rows))
    }

    pub(super) fn put_part(&self, part: Part) -> Result<FileSet> {
        let path = format!("{}{PART_NAME}{}.parquet", self.prefix, self.next_number());
        let set = self.wait(self.store.put_part(path, part))?;
        self.written_bytes.update(|bytes| bytes + set.bytes());
        Ok(set)
    }

    pub(super) fn put(&self, suffix: &str, message: &impl Message) -> Result<ObjectRef> {
        let bytes = Bytes::from(message.encode_to_vec());
        let object = ObjectRef { path: self.prefix.clone() + suffix, checksum: xxh3_64(&bytes) };
        self.wait(self.store.put(&object.path, bytes.clone()))?;
        self.shared().objects.put(object.clone(), bytes.clone(), bytes.len());
        Ok(object)
    }

    pub(super) fn get<M: Message + Default>(&self, object: &ObjectRef) -> Result<M> {
        let what = format!("the table's record {} is damaged", object.path);
        let damaged = |fault| {
            Code::Corrupt.because(format!("{what}: {fault}")).fix("Restore it from a backup.")
        };
        let bytes = match self.shared().objects.get(object) {
            Some(bytes) => bytes,
            None => {
                let bytes = self.wait(self.store.get(&object.path))?;
                let bytes = bytes.ok_or_else(|| damaged("it is missing"))?;
                if xxh3_64(&bytes) != object.checksum {
                    return Err(damaged("its checksum does not match"));
                }
                self.shared().objects.put(object.clone(), bytes.clone(), bytes.len());
                bytes
            }
        };
        // From a slice, so that no field keeps the whole object in memory.
        M::decode(&bytes[..]).context(Code::Corrupt, &what)
    }

    pub(super) fn still_wanted(&self) -> Result<()> {
        if self.caller.is_closed() { Err(cancelled()) } else { Ok(()) }
    }

    /// A runtime that shuts down drops the caller, and then panics in any timer that is polled.
    fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.caller.closed() => Err(cancelled()),
                answer = call => answer,
            }
        })
    }

    fn next_number(&self) -> u64 {
        self.numbers.replace(self.numbers.get() + 1)
    }
}

fn cancelled() -> Error {
    Code::Cancelled.because("the work on a table was cancelled")
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_wait_for_the_store_ends_quietly_when_the_runtime_shuts_down() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::local(folder.path()).unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (tell, told) = mpsc::channel();
        let work = move |job: &Job| {
            let ended = job.wait(async {
                let slow_store = tokio::time::sleep(Duration::from_secs(3600));
                tokio::join!(biased; slow_store, async { tell.send(None).unwrap() });
                Ok(())
            });
            tell.send(ended.err().map(|error| error.code)).unwrap();
            Ok(())
        };
        runtime.spawn(async move { Job::run(&store, "", work).await });

        assert_eq!(told.recv(), Ok(None));
        drop(runtime);
        assert_eq!(told.recv(), Ok(Some(Code::Cancelled)));
    }
}
