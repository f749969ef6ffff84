//! Finds the table's rows by key.
//!
//! Each stretch of a file gets an index, unless statistics show that it has none of the keys. A
//! table whose indexes would overflow the cache gets them for its newest files only, and the rest
//! is scanned: otherwise each index would push out the one that is needed next.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use roaring::RoaringBitmap;
use tabletide_common::Result;

use super::Place;
use super::index::{Index, MAX_ROW_BYTES};
use super::key::{self, Key, KeyColumns, Span};
use crate::cache::Cache;
use crate::incremental::{Entry, Job};
use crate::reader::Reader;
use crate::schema;
use crate::store::FILES_AT_ONCE;

/// A file's path and checksum, and how its keys are read.
type KeyedFile = (String, u64, SchemaRef);
/// Each row group's positions, and the ranks of its first key column where they are known.
type Groups = Arc<[(Range<u32>, Option<Span>)]>;

pub(in crate::incremental) struct KeyCache {
    groups: Cache<KeyedFile, Groups>,
    /// By the first position of the stretch.
    indexes: Cache<(KeyedFile, u32), Arc<Index>>,
    /// Less than all, which leaves room for the indexes of files that have just been replaced.
    bytes_per_table: usize,
}

impl KeyCache {
    pub(in crate::incremental) fn new(bytes: usize) -> Self {
        let groups = bytes / 32;
        Self {
            groups: Cache::new(groups),
            indexes: Cache::new(bytes - groups),
            bytes_per_table: bytes / 8 * 7,
        }
    }

    /// Of files that their table no longer has, which would otherwise stay until the cache is full.
    pub(in crate::incremental) fn forget(&self, paths: &HashSet<&str>) {
        if !paths.is_empty() {
            self.groups.forget_where(|(path, ..)| paths.contains(&**path));
            self.indexes.forget_where(|((path, ..), _)| paths.contains(&**path));
        }
    }

    #[cfg(test)]
    pub(in crate::incremental) fn len(&self) -> usize {
        self.groups.len() + self.indexes.len()
    }
}

pub(super) struct Lookup<'a> {
    pub(super) job: &'a Job,
    pub(super) columns: &'a KeyColumns,
    /// Ascending.
    pub(super) keys: &'a [Key],
    /// Covers the first column of all `keys`.
    pub(super) span: Option<&'a Span>,
}

impl Lookup<'_> {
    /// Reports each live row of `files` that has one of the keys.
    pub(super) fn find(&self, files: &[Entry], mut found: impl FnMut(Key, Place)) -> Result<()> {
        if self.keys.is_empty() {
            return Ok(());
        }
        let cache = &self.job.shared().keys;
        let (mut room, mut file) = (cache.bytes_per_table, files.len() as u32);
        for some in files.rchunks(FILES_AT_ONCE) {
            let unseen = some.iter().filter(|entry| cache.groups.get(&self.name(entry)).is_none());
            let _fetched = self.job.fetch_ahead(unseen)?;
            for entry in some.iter().rev() {
                file -= 1;
                self.find_in(entry, &mut room, |key, position| {
                    if !entry.deleted.contains(position) {
                        found(key, Place { file, position });
                    }
                })?;
            }
        }
        Ok(())
    }

    fn name(&self, entry: &Entry) -> KeyedFile {
        (entry.path().to_owned(), entry.file.checksum, self.columns.schema.clone())
    }

    fn find_in(
        &self,
        entry: &Entry,
        room: &mut usize,
        mut found: impl FnMut(Key, u32),
    ) -> Result<()> {
        let cache = &self.job.shared().keys;
        let name = self.name(entry);
        let mut file = LazyFile { job: self.job, entry, reader: None };
        let length = self.job.limits().indexed_rows;
        for start in (0..entry.rows).step_by(length as usize) {
            let stretch = start..start.saturating_add(length).min(entry.rows);
            let index_name = (name.clone(), start);
            let index = match cache.indexes.get(&index_name) {
                Some(index) => index,
                None => {
                    let likely = self.likely_rows(&self.groups(&name, &mut file)?, &stretch);
                    if likely.is_empty() {
                        continue;
                    }
                    if *room < stretch.len() * MAX_ROW_BYTES {
                        self.read(file.open()?, likely - &*entry.deleted, |key, position| {
                            if self.keys.binary_search(&key).is_ok() {
                                found(key, position);
                            }
                        })?;
                        continue;
                    }
                    let index = Arc::new(self.index(file.open()?, stretch)?);
                    cache.indexes.put(index_name, index.clone(), index.bytes());
                    index
                }
            };
            *room = room.saturating_sub(index.bytes());
            index.find(self.keys, &mut found);
        }
        Ok(())
    }

    fn index(&self, file: &Reader, stretch: Range<u32>) -> Result<Index> {
        let (mut rows, mut all) = (Vec::with_capacity(stretch.len()), RoaringBitmap::new());
        all.insert_range(stretch);
        self.read(file, all, |key, position| rows.push((key, position)))?;
        Ok(Index::new(rows))
    }

    fn read(
        &self,
        file: &Reader,
        wanted: RoaringBitmap,
        mut each: impl FnMut(Key, u32),
    ) -> Result<()> {
        let mut positions = wanted.iter();
        for rows in self.job.read(file, &self.columns.schema, wanted.clone()) {
            for (key, position) in self.columns.keys(rows?.columns())?.iter().zip(&mut positions) {
                if let Some(key) = key {
                    each(key, position);
                }
            }
        }
        Ok(())
    }

    /// The rows of `stretch` that statistics do not rule out.
    fn likely_rows(&self, groups: &Groups, stretch: &Range<u32>) -> RoaringBitmap {
        let mut likely = RoaringBitmap::new();
        for (rows, span) in groups.iter() {
            if span.as_ref().is_none_or(|span| self.may_be_in(span)) {
                likely.insert_range(rows.start.max(stretch.start)..rows.end.min(stretch.end));
            }
        }
        likely
    }

    fn may_be_in(&self, group: &Span) -> bool {
        if self.columns.are_ranks() {
            let next = self.keys.partition_point(|key| key < group.start());
            return self.keys.get(next).is_some_and(|key| key <= group.end());
        }
        self.span.is_none_or(|span| span.start() <= group.end() && group.start() <= span.end())
    }

    fn groups(&self, name: &KeyedFile, file: &mut LazyFile<'_>) -> Result<Groups> {
        let cache = &self.job.shared().keys.groups;
        if let Some(groups) = cache.get(name) {
            return Ok(groups);
        }
        let file = file.open()?;
        let mut spans = spans(file, self.columns.schema.field(0)).unwrap_or_default().into_iter();
        let groups: Groups = file.groups().map(|rows| (rows, spans.next().flatten())).collect();
        cache.put(name.clone(), groups.clone(), size_of_val(&*groups));
        Ok(groups)
    }
}

/// Not opened at all while the cache has the answers.
struct LazyFile<'a> {
    job: &'a Job,
    entry: &'a Entry,
    reader: Option<Reader>,
}

impl LazyFile<'_> {
    fn open(&mut self) -> Result<&Reader> {
        let reader = self.reader.take().map_or_else(|| self.job.open(self.entry), Ok)?;
        Ok(self.reader.insert(reader))
    }
}

/// The ranks of `column` in each row group, for the types whose order all writers agree on.
fn spans(file: &Reader, column: &Field) -> Option<Vec<Option<Span>>> {
    let footer = file.footer();
    let own = footer.schema().field_with_name(column.name()).ok()?.data_type();
    let ordered = own.is_string()
        || own.is_signed_integer()
        || matches!(own, DataType::Date32 | DataType::Timestamp(..));
    if !ordered || own.is_string() != column.data_type().is_string() {
        return None;
    }
    let wider = Arc::new(Schema::new(vec![column.clone()]));
    let ranks = |bounds: ArrayRef| {
        let bounds = RecordBatch::try_from_iter([(column.name(), bounds)]).ok()?;
        key::ranks(schema::conform(bounds, &wider).ok()?.column(0)).ok()?
    };
    let statistics =
        StatisticsConverter::try_new(column.name(), footer.schema(), footer.parquet_schema());
    let (statistics, groups) = (statistics.ok()?, footer.metadata().row_groups());
    let least = ranks(statistics.row_group_mins(groups).ok()?)?;
    let greatest = ranks(statistics.row_group_maxes(groups).ok()?)?;
    Some(least.iter().zip(greatest.iter()).map(|ends| Some(ends.0?..=ends.1?)).collect())
}
