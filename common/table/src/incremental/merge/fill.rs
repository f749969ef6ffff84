//! Fills in the values that a source left out of an update because they had not changed.
//!
//! If there is no earlier row, as when a stream began at the tail or a filter has only now let the
//! row in, the value is unknown. One that the function supplied is kept. Otherwise the merge fails,
//! since a null in the table would be wrong and nothing would say so.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListBuilder, RecordBatch, StringBuilder};
use arrow::compute::{concat_batches, interleave};
use arrow::datatypes::{Field, Schema, SchemaRef};
use roaring::RoaringBitmap;
use tabletide_common::{Code, Context, Error, Result};

use super::Place;
use super::frame::Frame;
use super::replay::Gaps;
use crate::incremental::rewrite::Rewrite;
use crate::incremental::writer::Writer;
use crate::incremental::{Given, UNCHANGED};
use crate::reader::Reader;
use crate::schema;

const SLICE_BYTES: usize = 8 << 20;
const FAILED: &str = "cannot fill in unchanged values";
/// How many batches' worth of values are fetched at once.
const FETCHED_BATCHES: usize = 16;

/// An unchanged column that the frame lacks was dropped or renamed. It is taken as renamed if the
/// row has null in a column that no input had.
pub(super) fn check_renames(frame: &Frame<'_>, gaps: &Gaps, given: &Given) -> Result<()> {
    let is_new = |name: &str| !name.starts_with("@td.") && !given.has(name);
    let new = frame.schema.fields().iter().filter(|field| is_new(field.name()));
    let new = Arc::new(Schema::new(new.cloned().collect::<Vec<_>>()));
    if new.fields().is_empty() {
        return Ok(());
    }
    let suspects = gaps.iter().filter(|(_, gap)| !gap.columns.absent.is_empty());
    for (file, wanted) in by_file(suspects.map(|(place, _)| *place)) {
        let reader = frame.job.open(&frame.files[file as usize])?;
        let mut positions = wanted.iter();
        for rows in frame.job.read(&reader, &new, wanted.clone()) {
            let rows = rows?;
            let positions: Vec<_> = positions.by_ref().take(rows.num_rows()).collect();
            for (field, values) in new.fields().iter().zip(rows.columns()) {
                let nulls = values.logical_nulls();
                if let Some(row) = nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
                    let gap = &gaps[&Place { file, position: positions[row] }];
                    return Err(renamed(&gap.columns.absent[0], field.name()));
                }
            }
        }
    }
    Ok(())
}

/// The frame's schema once it is filled, and a rewrite of each file that had a value to fill.
/// `None` if none had.
pub(super) fn fill(
    frame: &Frame<'_>,
    table: &Schema,
    gaps: &Gaps,
) -> Result<Option<(SchemaRef, Vec<Rewrite>)>> {
    let origins = origins(gaps);
    if origins.is_empty() {
        return Ok(None);
    }
    // An earlier value may need the table's wider type.
    let fields = frame.schema.fields().iter().enumerate().map(|(column, own)| {
        let wider = table.fields().find(own.name()).filter(|_| origins.contains_key(&column));
        wider.map_or_else(|| Field::clone(own), |(_, it)| Field::clone(it).with_nullable(true))
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

    let sources: BTreeSet<_> =
        origins.values().flat_map(HashMap::values).flatten().map(|place| place.file).collect();
    let sources =
        sources.into_iter().map(|file| Ok((file, frame.job.open(&frame.files[file as usize])?)));
    let filler = Filler { frame, gaps, sources: sources.collect::<Result<_>>()?, origins, schema };
    let files: BTreeSet<_> =
        filler.origins.values().flat_map(HashMap::keys).map(|place| place.file).collect();
    let rewrites = files.into_iter().map(|file| filler.rewrite(file)).collect::<Result<_>>()?;
    Ok(Some((filler.schema, rewrites)))
}

/// By column, then by row to fill: the row that has the value, if any does.
type Origins = BTreeMap<usize, HashMap<Place, Option<Place>>>;

/// Goes in the order of applying, so that an earlier row's own origin is known already.
fn origins(gaps: &Gaps) -> Origins {
    let mut in_order: Vec<_> = gaps.values().collect();
    in_order.sort_unstable_by_key(|gap| gap.when);
    let mut origins = Origins::new();
    for gap in in_order {
        for column in &gap.columns.present {
            let known = origins.entry(*column).or_default();
            let origin = gap.earlier.map(|row| known.get(&row).copied().flatten().unwrap_or(row));
            known.insert(gap.when.place, origin);
        }
    }
    origins
}

/// Where each row's value of one column is to come from.
struct Picked {
    /// The rows' own values, then those that were fetched.
    arrays: Vec<ArrayRef>,
    picks: Vec<(usize, usize)>,
}

impl Picked {
    fn copied_bytes(&self, row: usize) -> usize {
        let (array @ 1.., index) = self.picks[row] else { return 0 };
        self.arrays[array].slice(index, 1).to_data().get_slice_memory_size().unwrap_or(0)
    }

    fn values(&self, rows: Range<usize>) -> Result<ArrayRef> {
        let arrays: Vec<&dyn Array> = self.arrays.iter().map(AsRef::as_ref).collect();
        interleave(&arrays, &self.picks[rows]).context(Code::Internal, FAILED)
    }
}

struct Filler<'a> {
    frame: &'a Frame<'a>,
    gaps: &'a Gaps,
    origins: Origins,
    sources: HashMap<u32, Reader>,
    schema: SchemaRef,
}

impl Filler<'_> {
    fn rewrite(&self, file: u32) -> Result<Rewrite> {
        let (job, entry) = (self.frame.job, &self.frame.files[file as usize]);
        // Rows grow as they are filled, so fewer are taken at once where their sources are large.
        let batch_rows = self.sources.values().map(|source| source.batch_rows(&self.schema)).min();
        let at_once = batch_rows.map_or(usize::MAX, |rows| rows * FETCHED_BATCHES);
        let mut places = entry.live().into_iter().map(|position| Place { file, position });
        let mut writer = Writer::new(job);
        for rows in job.read(&job.open(entry)?, &self.schema, entry.live()) {
            let rows = rows?;
            for start in (0..rows.num_rows()).step_by(at_once) {
                let some = rows.slice(start, at_once.min(rows.num_rows() - start));
                let places: Vec<_> = places.by_ref().take(some.num_rows()).collect();
                self.fill(&some, &places, &mut writer)?;
            }
        }
        Ok(Rewrite { inputs: vec![entry.clone()], outputs: writer.finish()? })
    }

    /// Writes in slices, since one large value may be the origin of every row.
    fn fill(&self, rows: &RecordBatch, places: &[Place], writer: &mut Writer<'_>) -> Result<()> {
        let mut picked = BTreeMap::new();
        for (&column, origins) in &self.origins {
            let field = self.schema.field(column);
            picked.insert(column, self.pick(field, rows.column(column), places, origins)?);
        }
        let (mut start, mut bytes) = (0, 0);
        for row in 0..places.len() {
            bytes += picked.values().map(|picked| picked.copied_bytes(row)).sum::<usize>();
            if bytes < SLICE_BYTES && row + 1 < places.len() {
                continue;
            }
            let mut columns = Vec::new();
            for (column, (field, own)) in
                self.schema.fields().iter().zip(rows.columns()).enumerate()
            {
                let values = match picked.get(&column) {
                    Some(picked) => picked.values(start..row + 1)?,
                    None if field.name() == UNCHANGED => self.still_unchanged(&places[start..=row]),
                    None => own.slice(start, row + 1 - start),
                };
                columns.push((field.name(), values));
            }
            let filled = RecordBatch::try_from_iter(columns)
                .and_then(|rows| schema::conform(rows, &self.schema));
            writer.write(&filled.context(Code::Internal, FAILED)?)?;
            (start, bytes) = (row + 1, 0);
        }
        Ok(())
    }

    fn pick(
        &self,
        field: &Field,
        own: &ArrayRef,
        places: &[Place],
        origins: &HashMap<Place, Option<Place>>,
    ) -> Result<Picked> {
        let alone = Arc::new(Schema::new(vec![field.clone()]));
        let (mut arrays, mut fetched) = (vec![own.clone()], HashMap::new());
        for (file, wanted) in by_file(places.iter().filter_map(|place| *origins.get(place)?)) {
            let batches = self.frame.job.read(&self.sources[&file], &alone, wanted.clone());
            let values = concat_batches(&alone, &batches.collect::<Result<Vec<_>>>()?);
            let rows = wanted.iter().enumerate();
            fetched.extend(
                rows.map(|(row, position)| (Place { file, position }, (arrays.len(), row))),
            );
            arrays.push(values.context(Code::Internal, FAILED)?.column(0).clone());
        }
        let nulls = own.logical_nulls();
        let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let picks = places.iter().enumerate().map(|(row, place)| match origins.get(place) {
            Some(Some(origin)) => Ok(fetched[origin]),
            Some(None) if is_null(row) => Err(unknown(field.name())),
            _ => Ok((0, row)),
        });
        Ok(Picked { picks: picks.collect::<Result<_>>()?, arrays })
    }

    fn still_unchanged(&self, places: &[Place]) -> ArrayRef {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for place in places {
            let absent = self.gaps.get(place).map_or(&[][..], |gap| &gap.columns.absent);
            lists.append_value(absent.iter().map(Some));
        }
        Arc::new(lists.finish())
    }
}

fn by_file(places: impl Iterator<Item = Place>) -> BTreeMap<u32, RoaringBitmap> {
    let mut files = BTreeMap::<_, RoaringBitmap>::new();
    for place in places {
        files.entry(place.file).or_default().insert(place.position);
    }
    files
}

fn renamed(old: &str, new: &str) -> Error {
    Code::InvalidMerge
        .because(format!(
            "a row lists {old:?} as unchanged, but that column seems to have been renamed to \
             {new:?}, whose value would become null"
        ))
        .fix(format!(
            "Keep the name {old:?}, or rename it inside {UNCHANGED:?} too. In Postgres, `REPLICA \
             IDENTITY FULL` makes every update carry all its values."
        ))
}

fn unknown(column: &str) -> Error {
    Code::InvalidMerge
        .because(format!(
            "an update leaves {column:?} unchanged, but the table has no earlier row with its key \
             to take the value from"
        ))
        .fix(format!(
            "Start the stream with a full load, or give {column:?} a value with `fill_null`, which \
             is used only for such rows. In Postgres, `REPLICA IDENTITY FULL` makes later updates \
             carry all their values."
        ))
}
