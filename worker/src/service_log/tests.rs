use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, RecordBatch, StringArray,
};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use async_trait::async_trait;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tabletide_common::{Code, Result};
use tabletide_connector::{Feedback, Output, Position, SourceEvent};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::fetcher::{Fetcher, Landmark, Side, Span};
use super::keys::{Key, Keys};
use super::place::Place;
use super::scan::Scan;
use super::settings::Settings;
use super::survey::survey;

type Id = (String, i64);
/// By side: absent, or present with a value that may be null.
type Joined = (Id, Vec<Option<Option<i64>>>);

/// Gives its rows in the order in which it has them.
struct Fixed(RecordBatch);

#[async_trait]
impl Fetcher for Fixed {
    async fn schema(&self) -> Result<Option<SchemaRef>> {
        Ok(Some(self.0.schema()))
    }

    async fn survey(&self, keys: &Keys, _: usize) -> Result<Vec<Landmark>> {
        let all = keys.encode(&keys.columns(&self.0)?)?;
        Ok(all.iter().map(|key| (key.owned(), 1.0)).collect())
    }

    async fn page(&self, keys: &Keys, span: &Span, limit: usize) -> Result<RecordBatch> {
        let all = keys.encode(&keys.columns(&self.0)?)?;
        let inside = all.iter().map(|key| {
            let key = Some(key.owned());
            Some(key > span.after && (span.until.is_none() || key <= span.until))
        });
        let rows = filter_record_batch(&self.0, &inside.collect::<BooleanArray>()).unwrap();
        Ok(rows.slice(0, limit.min(rows.num_rows())))
    }
}

fn table(rows: &[(Id, Option<i64>)], is_narrow: bool) -> RecordBatch {
    let numbers = rows.iter().map(|((_, number), _)| *number);
    let numbers: ArrayRef = if is_narrow {
        Arc::new(Int32Array::from_iter_values(numbers.map(|number| number as i32)))
    } else {
        Arc::new(Int64Array::from_iter_values(numbers))
    };
    let texts = Arc::new(StringArray::from_iter_values(rows.iter().map(|((text, _), _)| text)));
    let values = Arc::new(rows.iter().map(|(_, value)| *value).collect::<Int64Array>());
    RecordBatch::try_from_iter([("text", texts as ArrayRef), ("number", numbers), ("v", values)])
        .unwrap()
}

/// One life of a finite scan, cut short after `steps` safe points. Returns whether it ended.
async fn scan(
    tables: &[RecordBatch],
    (ranges, page_rows, steps): (usize, usize, usize),
    position: &mut Option<Position>,
    emitted: &mut Vec<RecordBatch>,
) -> Result<bool> {
    let settings = Settings::parse(&json!({
        "fetchers": [{"table": "t", "prefix": ""}], "keys": ["text", "number"], "finite": true,
        "desired_cycle_secs": 1, "desired_partition_count": ranges,
    }))?;
    let side = |(index, rows): (usize, &RecordBatch)| Side {
        table: format!("t{index}"),
        prefix: format!("t{index}_"),
        fetcher: Box::new(Fixed(rows.clone())),
    };
    let ((output, mut events), (_feedback, heard)) =
        (Output::channel(), watch::channel(Feedback::default()));
    let mut scan =
        Scan::new(settings, tables.iter().enumerate().map(side).collect(), heard, output);
    scan.max_page_rows = page_rows;
    let running = AbortOnDropHandle::new(tokio::spawn(scan.run(position.clone())));
    let mut taken = 0;
    while let Some(event) = events.recv().await {
        let is_last = matches!(event, SourceEvent::Last(..));
        if let SourceEvent::Safe(chunks, safe) | SourceEvent::Last(chunks, safe) = event {
            emitted.extend(chunks.into_iter().map(|chunk| chunk.rows));
            *position = Some(safe.position);
            taken += 1;
            if is_last || taken == steps {
                return Ok(is_last);
            }
        }
    }
    Err(running.await.unwrap().unwrap_err())
}

fn joined(batch: &RecordBatch, sides: usize) -> Vec<Joined> {
    let column = |name: &str| batch.column_by_name(name).unwrap();
    let numbers = arrow::compute::cast(column("number"), &DataType::Int64).unwrap();
    let row = |row| {
        let side = |side| {
            let value = column(&format!("t{side}_v")).as_primitive::<Int64Type>().iter().nth(row);
            let is_present = column(&format!("t{side}_ispresent")).as_boolean().value(row);
            assert!(is_present || value == Some(None));
            value.filter(|_| is_present)
        };
        let text = column("text").as_string::<i64>().value(row).to_owned();
        ((text, numbers.as_primitive::<Int64Type>().value(row)), (0..sides).map(side).collect())
    };
    (0..batch.num_rows()).map(row).collect()
}

#[tokio::test]
async fn a_pass_is_a_full_outer_join_whatever_the_pages_ranges_and_restarts() {
    for seed in 0..150 {
        let mut random = StdRng::seed_from_u64(seed);
        let sides = random.random_range(1..=3);
        let (mut tables, mut expected) = (Vec::new(), BTreeMap::new());
        for side in 0..sides {
            let density = [0.0, 0.05, 0.5, 1.0][random.random_range(0..4)];
            let mut rows = Vec::new();
            for id in ["", "B", "a", "a ", "é"]
                .iter()
                .flat_map(|text| (-6..6).map(|n| (text.to_string(), n)))
            {
                if random.random_bool(density) {
                    let value = random.random_bool(0.7).then(|| random.random_range(0..100));
                    expected.entry(id.clone()).or_insert_with(|| vec![None; sides])[side] =
                        Some(value);
                    rows.push((id, value));
                }
            }
            tables.push(table(&rows, random.random()));
        }
        let (mut position, mut emitted) = (None, Vec::new());
        loop {
            let life =
                (random.random_range(1..8), random.random_range(1..10), random.random_range(1..12));
            if scan(&tables, life, &mut position, &mut emitted).await.unwrap() {
                break;
            }
        }
        let mut rows: Vec<_> = emitted.iter().flat_map(|batch| joined(batch, sides)).collect();
        rows.sort();
        assert_eq!(rows, Vec::from_iter(expected), "seed {seed}");
        assert_eq!(position.unwrap().text, "pass 1, 100%", "seed {seed}");
    }
}

#[tokio::test]
async fn keys_that_repeat_or_fall_stop_the_scan_wherever_a_page_ends() {
    let rows =
        |numbers: [i64; 4]| [table(&numbers.map(|number| (("k".into(), number), None)), false)];
    for (numbers, page_rows, named) in [
        ([1, 2, 2, 3], 1, "several rows have text=k, number=2"),
        ([1, 2, 2, 3], 2, "several rows have text=k, number=2"),
        ([1, 2, 2, 3], 9, "several rows have text=k, number=2"),
        ([1, 3, 2, 4], 2, "number=2 came out of order"),
    ] {
        let error =
            scan(&rows(numbers), (1, page_rows, 0), &mut None, &mut Vec::new()).await.unwrap_err();
        assert!(error.cause.contains(named), "{error}");
    }
}

#[tokio::test]
async fn a_survey_of_few_queries_gives_ranges_of_about_equal_size() {
    let schema = Arc::new(Schema::new(vec![Field::new("k", DataType::Int64, true)]));
    let keys = Keys::shared_by(&["k".into()], &[("t", schema)]).unwrap().unwrap();
    let key = |n| keys.encode(&[Arc::new(Int64Array::from(vec![n]))]).unwrap().row(0).owned();
    let number = |key: &Key| {
        keys.decode([key.row()]).unwrap().column(0).as_primitive::<Int64Type>().value(0)
    };
    // The keys are 1 to `rows`.
    for rows in [5, 1000, 20_000, 2_000_000, 20_000_000] {
        let queries = Cell::new(0);
        let stride = |after: Option<Key>, length: usize| {
            queries.set(queries.get() + 1);
            let after = after.as_ref().map_or(0, number);
            std::future::ready(Ok((after < rows).then(|| key(rows.min(after + length as i64)))))
        };
        let place = Place::cut(1, survey(40, stride).await.unwrap(), 5);
        assert!(queries.get() < 250 && place.ranges.len() == 5, "{rows} rows");
        for Span { after, until } in place.open().map(|range| &range.span) {
            let size = until.as_ref().map_or(rows, number) - after.as_ref().map_or(0, number);
            assert!((size - rows / 5).abs() <= rows / 5 / 6, "{size} of {rows} rows");
        }
    }
}

#[test]
fn keys_share_a_type_that_holds_them_all_or_are_refused() {
    use DataType::*;
    let shared = |a: DataType, b: DataType| {
        let table = |kind| ("t", Arc::new(Schema::new(vec![Field::new("k", kind, true)])));
        let keys = Keys::shared_by(&["k".into()], &[table(a), table(b)]);
        keys.map(|keys| keys.unwrap().schema.field(0).data_type().clone())
            .map_err(|error| error.code)
    };
    assert_eq!(shared(Int64, Int16), Ok(Int64));
    assert_eq!(shared(UInt32, Int32), Ok(Int64));
    assert_eq!(shared(Int8, UInt64), Ok(Decimal128(20, 0)));
    assert_eq!(shared(Decimal128(9, 2), Int32), Ok(Decimal128(22, 2)));
    assert_eq!(shared(Utf8, Utf8View), Ok(LargeUtf8));
    for (a, b) in [(Utf8, Int32), (Date32, Int32), (Float64, Float64), (Binary, Utf8)] {
        assert_eq!(shared(a, b), Err(Code::Schema));
    }
}
