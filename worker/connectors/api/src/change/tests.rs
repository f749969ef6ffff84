use arrow::array::{Int32Builder, RecordBatch};
use arrow::util::display::array_value_to_string;

use super::*;
use crate::{Chunk, Output, Position, SourceEvent};

impl ColumnBuilder for Int32Builder {
    fn data_type(&self) -> DataType {
        DataType::Int32
    }

    fn empty(&self) -> Self {
        Self::new()
    }

    fn append_nulls(&mut self, count: usize) {
        Self::append_nulls(self, count);
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Self::finish(self))
    }
}

fn columns(names: &[&str]) -> Vec<SourceColumn<Int32Builder>> {
    let column = |name: &&str| SourceColumn {
        name: (*name).to_owned(),
        source_type: "int".to_owned(),
        builder: Int32Builder::new(),
    };
    names.iter().map(column).collect()
}

fn buffer() -> ChangeBuffer<Int32Builder> {
    buffer_in(Format::default())
}

fn buffer_in(format: Format) -> ChangeBuffer<Int32Builder> {
    let mut buffer = ChangeBuffer::new(2, format);
    buffer.set_columns(0, columns(&["id", "v"])).unwrap();
    buffer.set_columns(1, columns(&["id"])).unwrap();
    buffer
}

fn begin(buffer: &mut ChangeBuffer<Int32Builder>, segment: i128) {
    let id = format!("tx{segment}").into();
    buffer.begin(Transaction { id, segment, committed_at: Timestamp(0) });
}

fn insert(buffer: &mut ChangeBuffer<Int32Builder>, slot: usize, id: i32) {
    let mut row = buffer.row(slot).unwrap();
    row.new_value(0).append_value(id);
    row.end(Op::Insert, 4);
}

fn values(rows: &RecordBatch, column: &str) -> Vec<String> {
    let array = rows.column_by_name(column).unwrap();
    (0..array.len()).map(|row| array_value_to_string(array, row).unwrap()).collect()
}

fn ids(chunks: &[Chunk]) -> Vec<String> {
    chunks.iter().flat_map(|chunk| values(&chunk.rows, "id")).collect()
}

#[test]
fn rows_carry_their_old_values_and_their_transaction() {
    let mut buffer = buffer();
    begin(&mut buffer, 10);
    insert(&mut buffer, 0, 1);
    insert(&mut buffer, 1, 5);
    let mut row = buffer.row(0).unwrap();
    row.new_value(0).append_value(2);
    row.old_value(0).append_value(1);
    row.mark_unchanged(1);
    row.end(Op::Update, 8);
    buffer.commit();
    begin(&mut buffer, 20);
    buffer.row(0).unwrap().end(Op::Truncate, 0);
    buffer.commit();

    let rows = &buffer.take_complete().unwrap()[0].rows;
    assert_eq!(values(rows, "id"), ["1", "2", ""]);
    assert_eq!(values(rows, "v"), ["", "", ""]);
    assert_eq!(values(rows, "@td.cdc.data.col.old.id"), ["", "1", ""]);
    assert_eq!(values(rows, "@td.cdc.meta.op"), ["i", "u", "t"]);
    assert_eq!(values(rows, "@td.cdc.meta.tx"), ["tx10", "tx10", "tx20"]);
    assert_eq!(values(rows, "@td.cdc.meta.seg"), ["10", "10", "20"]);
    assert_eq!(values(rows, "@td.cdc.meta.ord"), ["0", "2", "0"]);
    assert_eq!(values(rows, "@td.cdc.meta.unchanged"), ["[]", "[v]", "[]"]);
}

#[test]
fn an_open_transaction_stays_behind_until_it_commits() {
    let mut buffer = buffer();
    begin(&mut buffer, 10);
    insert(&mut buffer, 0, 1);
    buffer.commit();
    begin(&mut buffer, 20);
    insert(&mut buffer, 0, 2);
    assert_eq!(ids(&buffer.take_complete().unwrap()), ["1"]);
    insert(&mut buffer, 0, 3);
    buffer.commit();
    assert_eq!(ids(&buffer.take_complete().unwrap()), ["2", "3"]);
    assert!(!buffer.has_complete());
}

#[test]
fn a_row_that_fails_half_way_spoils_no_earlier_transaction() {
    let mut buffer = buffer();
    begin(&mut buffer, 10);
    insert(&mut buffer, 0, 1);
    buffer.commit();
    begin(&mut buffer, 20);
    let mut row = buffer.row(0).unwrap();
    row.new_value(0).append_value(2);
    row.mark_unchanged(0);
    row.new_value(1);
    assert_eq!(ids(&buffer.take_complete().unwrap()), ["1"]);
}

#[test]
fn new_columns_start_a_new_chunk_with_another_hash() {
    let mut buffer = buffer();
    begin(&mut buffer, 10);
    insert(&mut buffer, 0, 1);
    buffer.set_columns(0, columns(&["id", "v", "w"])).unwrap();
    insert(&mut buffer, 0, 2);
    buffer.commit();
    let chunks = buffer.take_complete().unwrap();
    assert_eq!(ids(&chunks), ["1", "2"]);
    let hash = |chunk: &Chunk| values(&chunk.rows, "@td.cdc.meta.sch");
    assert_ne!(hash(&chunks[0]), hash(&chunks[1]));
}

#[test]
fn a_large_transaction_fills_the_buffer_by_rows_or_bytes() {
    let mut buffer = buffer();
    begin(&mut buffer, 10);
    (0..16_384).for_each(|id| insert(&mut buffer, 1, id));
    assert!(buffer.open_is_full());
    assert_eq!(buffer.take_open().unwrap()[0].rows.num_rows(), 16_384);
    assert!(!buffer.open_is_full());
    buffer.row(1).unwrap().end(Op::Insert, 5 << 20);
    assert!(buffer.open_is_full());
    assert_eq!(buffer.empty_chunk(0).unwrap().rows.num_rows(), 0);
}

#[test]
fn reserved_names_and_unknown_formats_are_refused() {
    assert!(buffer().set_columns(0, columns(&["@td.cdc.meta.op"])).is_err());
    assert!(Format::new("json", true).is_err());
    assert!(buffer_in(Format::new("struct", true).unwrap()).set_columns(0, Vec::new()).is_err());
}

/// The columns that hold an insert, an update and a truncate, as `name: values`.
fn data_in(columns_format: &str, flat: bool) -> Vec<String> {
    let mut buffer = buffer_in(Format::new(columns_format, flat).unwrap());
    begin(&mut buffer, 10);
    insert(&mut buffer, 1, 1);
    let mut row = buffer.row(1).unwrap();
    row.new_value(0).append_value(2);
    row.old_value(0).append_value(1);
    row.end(Op::Update, 8);
    buffer.row(1).unwrap().end(Op::Truncate, 0);
    let rows = &buffer.take_open().unwrap()[0].rows;
    assert_eq!(values(rows, "@td.cdc.meta.fmt"), [columns_format; 3]);
    assert_eq!(values(rows, "@td.cdc.meta.flat")[0], flat.to_string());
    let names = rows.schema_ref().fields().iter().map(|field| field.name());
    let show = |name: &String| format!("{name}: {}", values(rows, name).join("|"));
    names.filter(|name| !name.starts_with("@td.cdc.meta.")).map(show).collect()
}

#[test]
fn each_format_has_the_same_values_in_its_own_columns() {
    let (flat, old) = ("id: 1|2|", "@td.cdc.data.col.old.id: |1|");
    assert_eq!(data_in("columns", true), [flat, old]);
    assert_eq!(data_in("columns", false), ["@td.cdc.data.col.new.id: 1|2|", old]);
    let (new, old) = ("@td.cdc.data.row.new: {id: 1}|{id: 2}|", "@td.cdc.data.row.old: |{id: 1}|");
    assert_eq!(data_in("struct", true), [flat, new, old]);
    assert_eq!(data_in("struct", false), [new, old]);
    let new = r#"@td.cdc.data.map.new: {"id":1}|{"id":2}|"#;
    let old = r#"@td.cdc.data.map.old: |{"id":1}|"#;
    assert_eq!(data_in("map", true), [flat, new, old]);
    assert_eq!(data_in("map", false), [new, old]);
}

impl Bookmark for i128 {
    fn position(&self) -> Position {
        Position { encoded: Vec::new(), text: self.to_string() }
    }
}

/// What the worker hears of rows and positions while `write` runs.
async fn heard(write: impl AsyncFnOnce(&mut Outbox<Int32Builder, i128>)) -> Vec<String> {
    let (output, mut events) = Output::channel();
    let mut outbox = Outbox::new(output, 0, 2, Format::default());
    outbox.buffer = buffer();
    let listen = async {
        let mut heard = Vec::new();
        while let Some(event) = events.recv().await {
            heard.push(match event {
                SourceEvent::LoadStarted => "load".to_owned(),
                SourceEvent::Partial(rows) => format!("partial {:?}", ids(&rows)),
                SourceEvent::Safe(rows, at) => {
                    format!("safe {:?} {}", ids(&rows), at.position.text)
                }
                _ => continue,
            });
        }
        heard.iter().map(|line| line.replace('"', "'")).collect()
    };
    tokio::join!(listen, async move { write(&mut outbox).await }).0
}

async fn commit(outbox: &mut Outbox<Int32Builder, i128>, position: i128) {
    *outbox.bookmark_mut() = position;
    outbox.commit().await.unwrap();
}

#[tokio::test]
async fn no_safe_point_falls_inside_a_spilled_transaction() {
    let heard = heard(async |outbox| {
        begin(&mut outbox.buffer, 10);
        insert(&mut outbox.buffer, 0, 1);
        commit(outbox, 10).await;
        begin(&mut outbox.buffer, 20);
        insert(&mut outbox.buffer, 0, 2);
        outbox.spill().await.unwrap();
        outbox.caught_up(1);
        assert_eq!(outbox.due(), None);
        outbox.send_safe().await.unwrap();
        insert(&mut outbox.buffer, 0, 3);
        commit(outbox, 20).await;
    });
    assert_eq!(heard.await, ["safe ['1'] 10", "partial ['2']", "safe ['3'] 20"]);
}

#[tokio::test]
async fn a_load_and_the_changes_up_to_its_snapshot_have_one_safe_point() {
    let heard = heard(async |outbox| {
        outbox.begin_load().await.unwrap();
        outbox.begin(Transaction::load(30));
        outbox.begin_table(1, true).await.unwrap();
        insert(&mut outbox.buffer, 1, 7);
        outbox.commit().await.unwrap();
        begin(&mut outbox.buffer, 20);
        insert(&mut outbox.buffer, 0, 2);
        commit(outbox, 30).await;
        assert_eq!(outbox.due(), None);
        outbox.end_load().await.unwrap();
    });
    let expected = ["load", "partial []", "partial ['', '7']", "partial ['2']", "safe [] 30"];
    assert_eq!(heard.await, expected);
}
