//! Append and Merge tables, whose versions share their files.
//!
//! A change reads one version and writes only new objects, so a failure leaves nothing but objects
//! that no record names, and every older version stays as it was.

mod compact;
mod draft;
mod entry;
mod evolve;
mod given;
mod job;
mod live;
mod manifest;
mod merge;
mod postgres_text;
mod rewrite;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;

use bytes::Bytes;
use tabletide_common::Result;
use tabletide_proto::stored::{Compaction, Contents, FileSet, ObjectRef, Written};

use self::draft::Draft;
use self::entry::Entry;
pub use self::given::Given;
use self::job::Job;
pub use self::live::Live;
use self::manifest::Listing;
use crate::cache::Cache;
use crate::{Store, schema};

const CDC_PREFIX: &str = "@td.cdc.";
const OP: &str = "@td.cdc.meta.op";
const UNCHANGED: &str = "@td.cdc.meta.unchanged";

pub struct Change<'a> {
    /// What the table holds. `None` for its first rows, or when it starts afresh.
    pub base: Option<&'a Contents>,
    /// What the function returned.
    pub returned: FileSet,
    pub given: &'a Given,
    /// The start of the path of every object that is written. No other change may have it.
    pub prefix: &'a str,
}

#[derive(Debug)]
pub struct Changed {
    /// What `NEW` gives.
    pub returned: FileSet,
    /// Has absorbed the rewrites of the base.
    pub contents: Contents,
    /// Of the data files that were written, as opposed to adopted.
    pub written_bytes: u64,
    /// Of the files of `returned` that were adopted.
    pub adopted_bytes: u64,
}

impl From<Changed> for Written {
    fn from(Changed { returned, contents, written_bytes, adopted_bytes }: Changed) -> Self {
        Self { returned, contents: Some(contents), bytes: written_bytes + adopted_bytes }
    }
}

#[derive(Debug)]
pub struct Compacted {
    /// To be added to the rewrites of the table's head, whichever version that is by now.
    pub rewrite: ObjectRef,
    pub written_bytes: u64,
    pub replaced_bytes: u64,
    /// Another round would find work.
    pub untidy: bool,
}

impl From<Compacted> for Compaction {
    fn from(Compacted { rewrite, written_bytes, replaced_bytes, untidy }: Compacted) -> Self {
        Self { rewrite: Some(rewrite), written_bytes, replaced_bytes, untidy }
    }
}

impl Store {
    /// Adds the returned rows after those that the table holds.
    pub async fn append(&self, change: Change<'_>) -> Result<Changed> {
        let (base, given, returned) = (change.base.cloned(), change.given.clone(), change.returned);
        Job::run(self, change.prefix, move |job| {
            let columns = schema::decode(&returned.schema)?;
            let mut table = Draft::open(job, base.as_ref(), columns.fields(), &given)?;
            for entry in entry::adopt(job, &returned)? {
                table.files.extend(writer::without_hidden_columns(job, entry, &columns)?);
            }
            table.commit(job, returned)
        })
        .await
    }

    /// Applies the returned changes, leaving one row for each key. With `afresh`, the table starts
    /// empty, and so that its readers do too, [`Changed::returned`] starts with a `t` row.
    pub async fn merge(
        &self,
        change: Change<'_>,
        keys: &[String],
        afresh: bool,
    ) -> Result<Changed> {
        let base = change.base.filter(|_| !afresh).cloned();
        let (given, returned, keys) = (change.given.clone(), change.returned, keys.to_vec());
        Job::run(self, change.prefix, move |job| {
            let (table, mut returned) = merge::merge(job, base.as_ref(), &returned, &given, &keys)?;
            if afresh {
                returned = merge::after_truncate(job, returned)?;
            }
            table.commit(job, returned)
        })
        .await
    }

    pub async fn load(&self, contents: &Contents) -> Result<FileSet> {
        let contents = contents.clone();
        Job::run(self, "", move |job| {
            entry::file_set(&manifest::load(job, &contents)?.1, contents.schema)
        })
        .await
    }

    /// One round of compaction. `None` if there is nothing worth doing.
    pub async fn compact(&self, contents: &Contents, prefix: &str) -> Result<Option<Compacted>> {
        let contents = contents.clone();
        Job::run(self, prefix, move |job| compact::compact(job, &contents)).await
    }

    /// Marks every object that is needed to load and scan `contents`. Many versions of a table are
    /// marked fastest from the oldest on.
    pub async fn mark(&self, contents: &Contents, live: &mut Live) -> Result<()> {
        let owned = contents.clone();
        let (listing, files) = Job::run(self, "", move |job| manifest::load(job, &owned)).await?;
        // No successor will take the place of a chain's last listing.
        if listing.chain.len() >= self.shared.limits.chain {
            self.shared.listings.forget(&contents.manifest);
        }
        let manifests = listing.chain.iter().map(|path| &**path);
        let rewrites = contents.rewrites.iter().map(|rewrite| rewrite.path.as_str());
        for path in manifests.chain(rewrites).chain(files.iter().map(Entry::path)) {
            live.insert(path);
        }
        Ok(())
    }
}

/// The sizes that bound memory and work. Tests shrink them to reach every path with few rows.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// How many manifests a cold load may have to read.
    chain: usize,
    /// A file that is being written ends on reaching either. It is held in memory until then.
    file_bytes: u64,
    file_rows: u64,
    /// Compaction counts a smaller file as this large, since opening it costs as much.
    tiny_bytes: u64,
    /// How many changes a merge sorts at once.
    sorted_rows: u64,
    /// How many rows of a file share a key index.
    indexed_rows: u32,
    key_cache_bytes: usize,
    object_cache_bytes: usize,
}

impl Limits {
    /// The collector reads every manifest again and again, which from a bucket costs time and money.
    pub(crate) fn for_a_bucket() -> Self {
        Self { object_cache_bytes: 16 << 20, ..Self::default() }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            chain: 64,
            file_bytes: 64 << 20,
            file_rows: 2_000_000,
            tiny_bytes: 64 << 10,
            sorted_rows: 2 << 20,
            indexed_rows: 2 << 20,
            key_cache_bytes: 256 << 20,
            object_cache_bytes: 1 << 20,
        }
    }
}

/// What all clones of a store share.
pub(crate) struct Shared {
    limits: Limits,
    /// Manifests and rewrites as stored.
    objects: Cache<ObjectRef, Bytes>,
    listings: Cache<ObjectRef, Arc<Listing>>,
    keys: merge::KeyCache,
}

impl Shared {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            objects: Cache::new(limits.object_cache_bytes),
            listings: Cache::new(32 << 20),
            keys: merge::KeyCache::new(limits.key_cache_bytes),
        }
    }
}
