//! Whatever happens to a Merge table, each version that is kept reads as a plain map would.

use arrow::array::{Int64Array, StringArray};
use arrow::compute::take_record_batch;
use arrow::datatypes::DataType;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::*;

const SEEDS: u64 = 6;
const STEPS: usize = 60;
const KEYS: i64 = 40;

#[derive(Clone, Debug, Default, PartialEq)]
struct Row {
    id: i64,
    n: Option<i64>,
    body: Option<String>,
}

#[derive(Default)]
struct SourceChange {
    op: &'static str,
    /// With the body that the row has, even if the change leaves it out.
    row: Row,
    old_id: Option<i64>,
    unchanged: bool,
    sequence: i64,
}

struct World {
    random: StdRng,
    table: Table,
    /// In the order of their last change.
    rows: Vec<Row>,
    id_type: DataType,
    sequence: i64,
    /// Once a frame has been out of order, so is the table.
    shuffled: bool,
    versions: Vec<(Contents, Vec<Value>)>,
    /// Built and not yet installed.
    compacted: Option<Compacted>,
}

#[tokio::test]
async fn every_kept_version_equals_a_map() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut world = World::new(seed);
        world.restart();
        world.merge().await;
        for _ in 0..STEPS {
            match world.random.random_range(0..20) {
                0 => world.restart(),
                1 => world.collect().await,
                2 => world.widen(),
                3..9 => world.compact().await,
                9 | 10 => world.adopt_again().await,
                _ => world.merge().await,
            }
        }
        world.collect().await;
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let keys: &[&str] = if seed.is_multiple_of(3) { &["id", "shard"] } else { &["id"] };
        Self {
            random: StdRng::seed_from_u64(seed),
            table: Table::keyed(keys),
            rows: Vec::new(),
            id_type: DataType::Int16,
            sequence: 0,
            shuffled: false,
            versions: Vec::new(),
            compacted: None,
        }
    }

    fn restart(&mut self) {
        let mut pick = |sizes: &[u64]| *sizes.choose(&mut self.random).unwrap();
        self.table.restart(Limits {
            chain: pick(&[1, 4, 64]) as usize,
            file_rows: pick(&[8, 1000]),
            tiny_bytes: pick(&[0, 64 << 10]),
            sorted_rows: pick(&[3, 1000]),
            indexed_rows: pick(&[4, 1000]) as u32,
            key_cache_bytes: pick(&[0, 600, 1 << 20]) as usize,
            ..Limits::default()
        });
    }

    fn widen(&mut self) {
        self.id_type = match self.id_type {
            DataType::Int16 => DataType::Int64,
            _ => DataType::Utf8,
        };
    }

    /// Takes a compaction one step further.
    async fn compact(&mut self) {
        match self.compacted.take() {
            None => self.compacted = self.table.compact().await,
            Some(compacted) => {
                self.table.install(compacted);
                let head = self.versions.last_mut().unwrap();
                head.0 = self.table.head();
                self.check(self.versions.len() - 1).await;
            }
        }
    }

    async fn merge(&mut self) {
        let has_n = self.random.random_bool(0.7);
        let mut changes: Vec<_> =
            (0..self.random.random_range(0..12)).map(|_| self.change(has_n)).collect();
        if self.versions.len() > 20 && self.random.random_bool(0.2) {
            changes.shuffle(&mut self.random);
            self.shuffled = true;
        }
        let whole = self.frame(&changes, has_n);
        let cut = self.random.random_range(0..=changes.len()) as i64;
        let files = [0..cut, cut..changes.len() as i64];
        let files = files.map(|rows| take_record_batch(&whole, &ints(rows)).unwrap());
        let returned = self.table.frame(&files).await;
        self.table.given = Given::default();
        self.table.given.add(&returned, false).unwrap();

        let filled = self.commit(returned).await;
        let filled = self.table.rows(filled).await;
        let bodies: Vec<_> = filled.iter().map(|row| row["body"].as_str()).collect();
        assert!(bodies.into_iter().eq(changes.iter().map(|change| change.row.body.as_deref())));
        assert!(filled.iter().all(|row| row[UNCHANGED] == json!([])));
    }

    /// Merges a kept version, whose files the table may still have, or be compacting.
    async fn adopt_again(&mut self) {
        let (contents, rows) = self.versions.choose(&mut self.random).unwrap().clone();
        if rows.first().is_none_or(|row| row[0].is_string() != self.has_text_ids()) {
            return;
        }
        if self.random.random_bool(0.3) {
            (self.table.head, self.rows) = (None, Vec::new());
        }
        for row in rows {
            let id = row[0].as_i64().unwrap_or_else(|| row[0].as_str().unwrap().parse().unwrap());
            self.remove(id);
            self.rows.push(Row { id, n: row[1].as_i64(), body: row[2].as_str().map(Into::into) });
        }
        self.table.given = Given::default();
        self.commit(self.table.store.load(&contents).await.unwrap()).await;
    }

    fn has_text_ids(&self) -> bool {
        let schema = crate::arrow_schema(&self.table.head().schema).unwrap();
        schema.field_with_name("id").unwrap().data_type().is_string()
    }

    /// Makes a version, which must hold `self.rows`. Returns what `NEW` gives.
    async fn commit(&mut self, returned: FileSet) -> FileSet {
        let mut changed = self.table.prepare(returned, false).await.unwrap();
        // A rewrite that is installed while the merge runs stays pending.
        let absorbed = self.table.head.as_ref().map_or(0, |head| head.rewrites.len());
        while self.table.head.is_some() && self.random.random_bool(0.3) {
            self.compact().await;
        }
        let pending = self.table.head.iter().flat_map(|head| &head.rewrites[absorbed..]);
        changed.contents.rewrites = pending.cloned().collect();
        self.table.head = Some(changed.contents);

        let is_text = self.has_text_ids();
        let id = |row: &Row| if is_text { json!(row.id.to_string()) } else { json!(row.id) };
        let mut expected: Vec<_> =
            self.rows.iter().map(|row| json!([id(row), row.n, row.body])).collect();
        if self.shuffled {
            expected = self.in_table_order(expected).await;
        }
        self.versions.push((self.table.head(), expected));
        self.check(self.versions.len() - 1).await;
        changed.returned
    }

    /// Makes a change to the map, and describes it as a source would.
    fn change(&mut self, has_n: bool) -> SourceChange {
        self.sequence += 1;
        let (sequence, id) = (self.sequence, self.random.random_range(0..KEYS));
        let earlier = self.remove(id);
        let body = self.random.random_bool(0.8).then(|| format!("body {sequence}"));
        let mut row = Row { id, n: has_n.then_some(sequence), body };
        let mut change = SourceChange { sequence, ..SourceChange::default() };
        match (self.random.random_range(0..100), earlier) {
            (0, _) => {
                self.rows.clear();
                return SourceChange { op: "t", ..change };
            }
            (1..20, _) => {
                return SourceChange { op: "d", row: Row { id, ..Row::default() }, ..change };
            }
            (_, None) => change.op = "i",
            (_, Some(earlier)) => {
                (change.op, change.unchanged) = ("u", self.random.random_bool(0.3));
                if change.unchanged {
                    row.body = earlier.body;
                }
                if self.random.random_bool(0.3) {
                    (change.old_id, row.id) = (Some(id), self.random.random_range(0..KEYS));
                    self.remove(row.id);
                }
            }
        }
        self.rows.push(row.clone());
        SourceChange { row, ..change }
    }

    fn remove(&mut self, id: i64) -> Option<Row> {
        self.rows.iter().position(|row| row.id == id).map(|at| self.rows.remove(at))
    }

    fn frame(&self, changes: &[SourceChange], has_n: bool) -> RecordBatch {
        let numbers = |number: fn(&SourceChange) -> Option<i64>| {
            Arc::new(changes.iter().map(number).collect::<Int64Array>()) as ArrayRef
        };
        let bodies = changes.iter().map(|it| it.row.body.as_deref().filter(|_| !it.unchanged));
        let mut rows = batch([
            ("n", numbers(|it| it.row.n)),
            ("id", cast(numbers(|it| (it.op != "t").then_some(it.row.id)), self.id_type.clone())),
            ("shard", numbers(|_| Some(7))),
            ("body", Arc::new(bodies.collect::<StringArray>())),
            (OLD_ID, cast(numbers(|it| it.old_id), self.id_type.clone())),
            (OP, texts(changes.iter().map(|it| it.op))),
            (SEGMENT, numbers(|it| Some(it.sequence / 3))),
            (ORDINAL, numbers(|it| Some(it.sequence % 3))),
            (SOURCE_SCHEMA, texts(changes.iter().map(|_| "0"))),
            (
                UNCHANGED,
                lists(changes.iter().map(|it| if it.unchanged { &["body"][..] } else { &[] })),
            ),
        ]);
        if !has_n {
            rows.remove_column(0);
        }
        rows
    }

    /// Expires some versions, deletes what the others do not need, and reads them with no cache.
    async fn collect(&mut self) {
        let head = self.versions.pop();
        self.versions.retain(|_| self.random.random_bool(0.5));
        self.versions.extend(head);
        self.compacted = None;
        self.table.collect(self.versions.iter().map(|(contents, _)| contents)).await;
        self.restart();
        for version in 0..self.versions.len() {
            self.check(version).await;
        }
    }

    async fn read(&self, contents: &Contents) -> Vec<Value> {
        let rows = self.table.rows(self.table.store.load(contents).await.unwrap()).await;
        assert_eq!(rows.len() as u64, contents.rows);
        rows.iter().map(|row| json!([row["id"], row["n"], row["body"]])).collect()
    }

    async fn in_table_order(&self, mut rows: Vec<Value>) -> Vec<Value> {
        let held = self.read(&self.table.head()).await;
        rows.sort_by_key(|row| held.iter().position(|other| other[0] == row[0]));
        rows
    }

    async fn check(&self, version: usize) {
        let (contents, expected) = &self.versions[version];
        assert_eq!(&self.read(contents).await, expected);
    }
}
