//! Copies of a bucket's data files on this machine. Losing any of them costs only time.
//!
//! A file is in use while it has a lease, and idle otherwise. Only idle files are evicted, the
//! longest idle first, so the bound is exceeded only while the files in use exceed it.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use lru::LruCache;
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::DataFile;
use tempfile::{NamedTempFile, TempPath};

use super::file::Seal;
use super::metrics;

/// Bounds the memory that the names of tiny files take.
const MAX_IDLE_FILES: usize = 1 << 16;

pub(super) struct DiskCache {
    pub(super) folder: PathBuf,
    capacity: u64,
    state: Mutex<State>,
}

struct State {
    /// By path in the store.
    entries: HashMap<String, Entry>,
    idle: LruCache<String, ()>,
    /// Of all entries, so that room is made before a download.
    bytes: u64,
}

struct Entry {
    bytes: u64,
    leases: usize,
    slot: Slot,
}

/// Locked while it is being filled, so that all who want a file share one download.
type Slot = Arc<tokio::sync::Mutex<Option<CachedFile>>>;

/// Each has a name of its own, so a download that was abandoned cannot write into the next.
pub(super) struct CachedFile {
    pub(super) path: TempPath,
    pub(super) seal: Seal,
}

pub(super) struct Lease {
    cache: Arc<DiskCache>,
    key: String,
    pub(super) slot: Slot,
}

impl DiskCache {
    /// Clears what an earlier process left. Blocks.
    pub(super) fn open(folder: &Path, capacity: u64) -> Result<Arc<Self>> {
        let what = format!("cannot prepare the cache {}", folder.display());
        let folder = std::path::absolute(folder).context(Code::Storage, &what)?;
        let cleared = if folder.exists() { fs::remove_dir_all(&folder) } else { Ok(()) };
        cleared.and_then(|()| fs::create_dir_all(&folder)).context(Code::Storage, &what)?;
        let state = State { entries: HashMap::new(), idle: LruCache::unbounded(), bytes: 0 };
        Ok(Arc::new(Self { folder, capacity, state: Mutex::new(state) }))
    }

    /// An empty file, which goes when it is dropped. Blocks.
    pub(super) fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::with_prefix_in("file-", &self.folder)
    }

    pub(super) fn lease(self: &Arc<Self>, file: &DataFile) -> Lease {
        let slot = self.change(|state| {
            state.idle.pop(&file.path);
            let entry = state.entries.entry(file.path.clone()).or_insert_with(|| {
                state.bytes += file.bytes;
                Entry { bytes: file.bytes, leases: 0, slot: Slot::default() }
            });
            entry.leases += 1;
            entry.slot.clone()
        });
        Lease { cache: self.clone(), key: file.path.clone(), slot }
    }

    /// Evicts a file, unless it is in use.
    pub(super) fn forget(&self, path: &str) {
        self.change(|state| state.idle.pop(path).and_then(|()| state.remove(path)));
    }

    fn change<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        // Dropped after the lock, since deleting a large file takes a while.
        let mut evicted = Vec::new();
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let result = edit(&mut state);
        while (state.bytes > self.capacity || state.idle.len() > MAX_IDLE_FILES)
            && let Some((path, ())) = state.idle.pop_lru()
        {
            evicted.push(state.remove(&path));
        }
        metrics::CACHE_BYTES.set(state.bytes as i64);
        result
    }
}

impl State {
    fn remove(&mut self, path: &str) -> Option<Entry> {
        let entry = self.entries.remove(path)?;
        self.bytes -= entry.bytes;
        Some(entry)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.cache.change(|state| {
            let Some(entry) = state.entries.get_mut(&self.key) else { return };
            entry.leases -= 1;
            if entry.leases > 0 {
                return;
            }
            if self.slot.try_lock().is_ok_and(|copy| copy.is_some()) {
                state.idle.put(self.key.clone(), ());
            } else {
                state.remove(&self.key);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Leases a file of 10 bytes, and says whether it was there.
    fn read(cache: &Arc<DiskCache>, name: &str) -> (Lease, bool) {
        let lease = cache.lease(&DataFile { path: name.into(), bytes: 10, ..DataFile::default() });
        let path = cache.draft().unwrap().into_temp_path();
        let copy = CachedFile { seal: Seal::on(&path, 0).unwrap(), path };
        let was_there = lease.slot.try_lock().unwrap().replace(copy).is_some();
        (lease, was_there)
    }

    fn files_in(cache: &DiskCache) -> usize {
        fs::read_dir(&cache.folder).unwrap().count()
    }

    #[test]
    fn the_longest_idle_file_makes_room() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::open(folder.path(), 20).unwrap();
        let hits = ["a", "b", "a", "c", "a", "b"].map(|name| read(&cache, name).1);
        assert_eq!(hits, [false, false, true, false, true, false]);
        assert_eq!(files_in(&cache), 2);
    }

    #[test]
    fn files_in_use_stay_beyond_the_bound() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::open(folder.path(), 10).unwrap();
        let leases = ["a", "b", "c"].map(|name| read(&cache, name));
        assert!(read(&cache, "a").1);
        cache.forget("a");
        assert_eq!(files_in(&cache), 3);
        drop(leases);
        assert_eq!(files_in(&cache), 1);
        cache.forget("c");
        assert_eq!(files_in(&cache), 0);
    }
}
