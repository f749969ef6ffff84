//! The files that a publisher has read. This is stored: add fields, and change none.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use prost::Message;
use tabletide_common::{Code, Result};

/// A file that has gone may come back, as when a disk is mounted again, and must not then be read
/// twice. But a folder that is emptied after each run must not grow the catalog for ever.
const MAX_ABSENT: usize = 10_000;

/// Tells a file from what it was before a change.
#[derive(Clone, PartialEq, Eq, Message)]
pub(crate) struct Version {
    #[prost(uint64, tag = "1")]
    pub(crate) size: u64,
    /// In microseconds since 1970.
    #[prost(int64, tag = "2")]
    pub(crate) modified: i64,
    /// Empty for a local file.
    #[prost(string, tag = "3")]
    pub(crate) e_tag: String,
}

impl Version {
    /// An object that was uploaded again with the same bytes has not changed.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.size, &self.e_tag) == (other.size, &other.e_tag)
            && (!self.e_tag.is_empty() || self.modified == other.modified)
    }
}

#[derive(Message)]
pub(super) struct Memory {
    /// By path under `base_path`.
    #[prost(btree_map = "string, message", tag = "1")]
    files: BTreeMap<String, Version>,
}

impl Memory {
    pub(super) fn read(stored: Option<Bytes>, function_flags: &str) -> Result<Self> {
        Self::decode(stored.unwrap_or_default()).map_err(|error| {
            Code::Corrupt
                .because(format!("the list of files read cannot be decoded: {error}"))
                .fix(format!("`tdk fn update {function_flags} --reset-state` reads all again."))
        })
    }

    pub(super) fn write(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    pub(super) fn recall(&self, path: &str) -> Option<&Version> {
        self.files.get(path)
    }

    pub(super) fn remember(&mut self, path: String, version: Version) {
        self.files.insert(path, version);
    }

    /// Forgets the oldest of the files that are not `present`, beyond the limit.
    pub(super) fn trim(&mut self, present: &HashSet<&str>) {
        let mut absent: Vec<_> = (self.files.iter())
            .filter(|(path, _)| !present.contains(path.as_str()))
            .map(|(path, version)| (version.modified, path.clone()))
            .collect();
        absent.sort_unstable();
        for (_, path) in absent.iter().rev().skip(MAX_ABSENT) {
            self.files.remove(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(size: u64, modified: i64, e_tag: &str) -> Version {
        Version { size, modified, e_tag: e_tag.to_owned() }
    }

    #[test]
    fn the_stored_form_stays_readable() {
        let stored = Bytes::from_static(b"\x0a\x0c\x0a\x01a\x12\x07\x08\x05\x10\x07\x1a\x01e");
        let memory = Memory::read(Some(stored.clone()), "").unwrap();
        assert_eq!(memory.recall("a"), Some(&version(5, 7, "e")));
        assert_eq!(memory.write(), stored);
    }

    #[test]
    fn an_e_tag_stands_in_for_the_time() {
        assert!(version(1, 1, "e").is_same(&version(1, 2, "e")));
        assert!(!version(1, 1, "e").is_same(&version(1, 1, "f")));
        assert!(!version(1, 1, "").is_same(&version(1, 2, "")));
        assert!(!version(1, 1, "").is_same(&version(2, 1, "")));
    }

    #[test]
    fn only_the_oldest_of_many_absent_files_are_forgotten() {
        let mut memory = Memory::default();
        for number in (0..).take(MAX_ABSENT + 2) {
            memory.remember(number.to_string(), version(1, number, ""));
        }
        memory.trim(&HashSet::from(["0"]));
        assert_eq!(["0", "1", "2"].map(|path| memory.recall(path).is_some()), [true, false, true]);
    }
}
