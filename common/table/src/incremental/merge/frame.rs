//! Reads a returned frame as changes, and refuses one that makes no sense as such.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, RecordBatch};
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Decimal128Type, Field, Int64Type, Schema, SchemaRef};
use tabletide_common::{Code, Context, Error, Result};

use super::Place;
use super::key::{self, Key, KeyColumns, Keys, Span};
use crate::incremental::{CDC_PREFIX, Draft, Entry, Given, Job, OP, UNCHANGED};
use crate::schema;

const SEGMENT: &str = "@td.cdc.meta.seg";
const ORDINAL: &str = "@td.cdc.meta.ord";
const OLD_PREFIX: &str = "@td.cdc.data.col.old.";
const PACKED_OLD: [&str; 2] = ["@td.cdc.data.row.old", "@td.cdc.data.map.old"];

/// The order in which changes apply. A row with a null in it stays behind the row before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct When {
    pub(super) segment: i128,
    pub(super) ordinal: i64,
    pub(super) place: Place,
}

pub(super) enum Op {
    /// `old_key` is set only if it differs.
    Upsert {
        key: Key,
        old_key: Option<Key>,
        unchanged: Option<Arc<Unchanged>>,
    },
    Delete(Key),
    Truncate,
}

/// The columns that a row lists as unchanged.
#[derive(Default, PartialEq)]
pub(super) struct Unchanged {
    /// Those to fill in, by their index in the frame.
    pub(super) present: Vec<usize>,
    /// Those that the function has dropped or renamed.
    pub(super) absent: Vec<String>,
}

pub(super) struct Frame<'a> {
    pub(super) job: &'a Job,
    /// The table's files, of which there are `held`, and then the frame's.
    pub(super) files: &'a [Entry],
    pub(super) held: usize,
    pub(super) schema: SchemaRef,
    pub(super) keys: KeyColumns,
    /// The keys, and those of the columns that steer a merge that the frame has.
    steering: SchemaRef,
}

pub(super) fn check_columns(frame: &Schema, keys: &[String], given: &Given) -> Result<()> {
    let has = |name: &str| frame.fields().find(name).is_some();
    let lost = |name| given.has(name) && !has(name);
    let refuse = |name, harm, setting| {
        Err(Code::InvalidMerge
            .because(format!("the function was given {name:?} and did not return it, so {harm}"))
            .fix(format!(
                "Keep the column, or set it with `.with_columns({setting}.alias({name:?}))`."
            )))
    };
    if lost(OP) {
        return refuse(OP, "deleted rows would be stored as live ones", "lit(\"u\")");
    }
    if lost(UNCHANGED) {
        return refuse(UNCHANGED, "values that the source left out would become null", "lit(None)");
    }
    if let Some(packed) = PACKED_OLD.into_iter().find(|name| has(name))
        && let Some(key) = keys.iter().find(|key| !has(&format!("{OLD_PREFIX}{key}")))
    {
        return Err(Code::InvalidMerge
            .because(format!(
                "the old value of the key {key:?} is packed in {packed:?}, so a row whose key \
                 changes would stay under both keys"
            ))
            .fix(format!(
                "Use columns_format=\"columns\", or return it as \"{OLD_PREFIX}{key}\"."
            )));
    }
    for field in frame.fields() {
        let own = field.data_type();
        let (fits, expected) = match (field.name().as_str(), own) {
            (OP, _) => (is_text(own), "text"),
            (SEGMENT | ORDINAL, _) => {
                (own.is_integer() || matches!(own, DataType::Decimal128(_, 0)), "a whole number")
            }
            (UNCHANGED, DataType::List(item) | DataType::LargeList(item)) => {
                (is_text(item.data_type()), "a list of text")
            }
            (UNCHANGED, _) => (false, "a list of text"),
            _ => continue,
        };
        if !fits && !own.is_null() {
            let (name, found) = (field.name(), schema::spell(field));
            return Err(Code::InvalidMerge
                .because(format!("column {name:?} is {found}, and must be {expected}"))
                .fix("Return the column as the source gave it."));
        }
    }
    Ok(())
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string() || other.is_null(),
    }
}

impl<'a> Frame<'a> {
    pub(super) fn new(
        job: &'a Job,
        table: &'a Draft,
        held: usize,
        schema: SchemaRef,
        keys: &[String],
    ) -> Result<Self> {
        let keys = KeyColumns::new(keys, &table.schema)?;
        let key_fields = keys.schema.fields().iter().map(|key| Field::clone(key));
        let old_keys = key_fields.clone().map(|key| {
            Field::new(format!("{OLD_PREFIX}{}", key.name()), key.data_type().clone(), true)
        });
        let meta = [
            (OP, DataType::LargeUtf8),
            (SEGMENT, DataType::Decimal128(38, 0)),
            (ORDINAL, DataType::Int64),
            (UNCHANGED, DataType::new_large_list(DataType::LargeUtf8, true)),
        ];
        let optional = old_keys.chain(meta.map(|(name, read_as)| Field::new(name, read_as, true)));
        let present = optional.filter(|field| schema.fields().find(field.name()).is_some());
        let steering = Arc::new(Schema::new(key_fields.chain(present).collect::<Vec<_>>()));
        Ok(Self { job, files: &table.files, held, schema, keys, steering })
    }

    pub(super) fn rows(&self) -> u64 {
        self.files[self.held..].iter().map(Entry::live_rows).sum()
    }

    /// Visits the changes in the order of their rows. Returns the span of the first column of their
    /// keys, old and new, if that says more than the keys do.
    pub(super) fn read(
        &self,
        mut visit: impl FnMut(When, Op) -> Result<ControlFlow<()>>,
    ) -> Result<Option<Span>> {
        let (mut segment, mut ordinal) = (i128::MIN, i64::MIN);
        let (mut span, mut last_unchanged) = (None, None);
        for (file, entry) in (0..).zip(self.files).skip(self.held) {
            let mut positions = entry.live().into_iter();
            for rows in self.job.read(&self.job.open(entry)?, &self.steering, entry.live()) {
                let rows = rows?;
                let batch = Batch::new(self, &rows, &mut span)?;
                let column = |name| rows.column_by_name(name);
                let segments = column(SEGMENT).map(|all| all.as_primitive::<Decimal128Type>());
                let ordinals = column(ORDINAL).map(|all| all.as_primitive::<Int64Type>());
                let ops = column(OP).map(|all| all.as_string::<i64>());
                for (row, position) in (0..rows.num_rows()).zip(&mut positions) {
                    if let Some(segments) = segments.filter(|all| all.is_valid(row)) {
                        segment = segments.value(row);
                    }
                    if let Some(ordinals) = ordinals.filter(|all| all.is_valid(row)) {
                        ordinal = ordinals.value(row);
                    }
                    let letter =
                        ops.map_or(Some("i"), |ops| ops.is_valid(row).then(|| ops.value(row)));
                    let op = batch.op(row, letter, &mut last_unchanged)?;
                    let when = When { segment, ordinal, place: Place { file, position } };
                    if visit(when, op)?.is_break() {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(span)
    }
}

struct Batch<'a> {
    frame: &'a Frame<'a>,
    key_columns: &'a [ArrayRef],
    keys: Keys,
    /// `None` if no row has one.
    old_keys: Option<Keys>,
    unchanged: Option<&'a LargeListArray>,
}

impl<'a> Batch<'a> {
    fn new(frame: &'a Frame<'a>, rows: &'a RecordBatch, span: &mut Option<Span>) -> Result<Self> {
        let fields = frame.keys.schema.fields();
        let key_columns = &rows.columns()[..fields.len()];
        // An old value that is null was not logged, so it is the new one.
        let mut old_columns = None;
        for (index, (field, new)) in fields.iter().zip(key_columns).enumerate() {
            let old = rows.column_by_name(&format!("{OLD_PREFIX}{}", field.name()));
            if let Some(old) = old.filter(|old| old.logical_null_count() < old.len()) {
                let merged = is_not_null(old).and_then(|logged| zip(&logged, old, new));
                old_columns.get_or_insert_with(|| key_columns.to_vec())[index] =
                    merged.context(Code::InvalidMerge, key::UNUSABLE)?;
            }
        }
        if !frame.keys.are_ranks() {
            for columns in old_columns.as_deref().into_iter().chain([key_columns]) {
                for rank in key::ranks(&columns[0])?.iter().flat_map(Keys::iter).flatten() {
                    let (least, greatest) = span.take().map_or((rank, rank), Span::into_inner);
                    *span = Some(least.min(rank)..=greatest.max(rank));
                }
            }
        }
        Ok(Self {
            frame,
            key_columns,
            keys: frame.keys.keys(key_columns)?,
            old_keys: old_columns.map(|columns| frame.keys.keys(&columns)).transpose()?,
            unchanged: rows.column_by_name(UNCHANGED).map(|lists| lists.as_list()),
        })
    }

    /// `last` lets rows that list the same columns share one list.
    fn op(
        &self,
        row: usize,
        letter: Option<&str>,
        last: &mut Option<Arc<Unchanged>>,
    ) -> Result<Op> {
        let key = || self.keys.get(row).ok_or_else(|| self.null_key(row, letter == Some("d")));
        match letter {
            Some("t") => Ok(Op::Truncate),
            Some("d") => Ok(Op::Delete(key()?)),
            Some(letter @ ("i" | "u")) => {
                let key = key()?;
                let old_key = self.old_keys.as_ref().and_then(|keys| keys.get(row));
                let old_key = old_key.filter(|old| letter == "u" && *old != key);
                let unchanged = self.unchanged(row).map(|own| match last {
                    Some(same) if **same == own => same.clone(),
                    _ => last.insert(Arc::new(own)).clone(),
                });
                Ok(Op::Upsert { key, old_key, unchanged })
            }
            other => {
                let found = other.map_or("null".to_owned(), |op| format!("{op:?}"));
                Err(Code::InvalidMerge
                    .because(format!("a row has the unknown op {found} in {OP:?}"))
                    .fix("Give every row one of \"i\", \"u\", \"d\" and \"t\"."))
            }
        }
    }

    fn unchanged(&self, row: usize) -> Option<Unchanged> {
        let lists =
            self.unchanged.filter(|lists| lists.value_length(row) > 0 && lists.is_valid(row));
        let (names, mut unchanged) = (lists?.value(row), Unchanged::default());
        for name in names.as_string::<i64>().iter().flatten() {
            let is_key = self.frame.keys.schema.fields().find(name).is_some();
            match self.frame.schema.fields().find(name) {
                _ if is_key || name.starts_with(CDC_PREFIX) => {}
                Some((index, _)) => unchanged.present.push(index),
                None => unchanged.absent.push(name.to_owned()),
            }
        }
        Some(unchanged)
    }

    fn null_key(&self, row: usize, deletes: bool) -> Error {
        let is_null =
            |column: &ArrayRef| column.logical_nulls().is_some_and(|all| all.is_null(row));
        let column = self.key_columns.iter().position(is_null).unwrap_or_default();
        let name = self.frame.keys.schema.field(column).name();
        if deletes {
            Code::InvalidMerge
                .because(format!(
                    "a delete carries no {name}: the key column {name:?} is null in it"
                ))
                .fix(
                    "Key the Merge on columns that the source logs for a delete. In Postgres those \
                     are the table's replica identity; `REPLICA IDENTITY FULL` logs them all.",
                )
        } else {
            Code::InvalidMerge
                .because(format!("a row has null in the key column {name:?}"))
                .fix("Filter such rows out, or fill the column.")
        }
    }
}
