//! The objects that the collector must keep.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

/// A set of paths, kept as hashes. A collision can only keep an object that might have gone.
#[derive(Default)]
pub struct Live(HashSet<u64>);

impl Live {
    /// Whether the path is new to the set.
    pub fn insert(&mut self, path: &str) -> bool {
        self.0.insert(xxh3_64(path.as_bytes()))
    }

    pub fn remove(&mut self, path: &str) {
        self.0.remove(&xxh3_64(path.as_bytes()));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, path: &str) -> bool {
        self.0.contains(&xxh3_64(path.as_bytes()))
    }
}
