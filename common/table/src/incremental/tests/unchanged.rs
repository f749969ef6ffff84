//! Values that the source left out of an update.

use super::*;

const BODY: &[&str] = &["body"];
const NONE: &[&str] = &[];

fn update(id: i64, column: &str, value: Option<&str>) -> RecordBatch {
    let values = some_texts([value]);
    batch([("id", ints([id])), (column, values), (OP, ops("u")), (UNCHANGED, lists([BODY]))])
}

#[tokio::test]
async fn values_come_from_earlier_rows_of_the_frame_and_from_the_old_key() {
    let mut table = Table::keyed(&["id"]);
    let rows = batch([
        ("id", ints([1, 2, 2, 1, 2])),
        ("body", some_texts([Some("q"), Some("r"), None, None, None])),
        (OP, ops("iiuuu")),
        (UNCHANGED, lists([NONE, NONE, NONE, BODY, NONE])),
    ]);
    table.apply(rows).await;
    assert_eq!(table.holds().await, "id,body 1,q 2,");

    let rows = batch([
        ("id", ints([7, 1, 7])),
        ("body", some_texts([None, Some("new"), None])),
        (OLD_ID, some_ints([Some(1), None, None])),
        (OP, ops("uiu")),
        (UNCHANGED, lists([BODY, NONE, BODY])),
    ]);
    let changed = table.apply(rows).await;
    assert_eq!(table.holds().await, "id,body 2, 1,new 7,q");
    assert_eq!(changed.written_bytes, changed.returned.bytes());
    assert!(table.show(changed.returned).await.ends_with(" 7,q,1,u,[] 1,new,,i,[] 7,q,,u,[]"));
}

#[tokio::test]
async fn a_filled_column_takes_the_tables_type() {
    let mut table = Table::keyed(&["id"]);
    table.apply(batch([("id", ints([1])), ("body", lists([&["a", "b"][..]]))])).await;
    let nulls = Arc::new(arrow::array::NullArray::new(1));
    let rows = batch([("id", ints([1])), ("body", nulls), (UNCHANGED, lists([BODY]))]);
    let returned = table.apply(rows).await.returned;
    assert_eq!(table.rows(returned).await[0]["body"], serde_json::json!(["a", "b"]));
}

#[tokio::test]
async fn without_an_earlier_row_the_function_must_supply_the_value() {
    let mut table = Table::keyed(&["id"]);
    table.apply(batch([("id", ints([1])), ("body", texts(["kept"]))])).await;
    table.assert_refuses(update(2, "body", None), Code::InvalidMerge, "no earlier row").await;
    for letters in ["du", "tu"] {
        let rows = batch([
            ("id", ints([1, 1])),
            ("body", some_texts([None, None])),
            (OP, ops(letters)),
            (UNCHANGED, lists([NONE, BODY])),
        ]);
        table.assert_refuses(rows, Code::InvalidMerge, "no earlier row").await;
    }
    table.apply(update(1, "body", Some("default"))).await;
    table.apply(update(2, "body", Some("default"))).await;
    assert_eq!(table.holds().await, "id,body 1,kept 2,default");
}

#[tokio::test]
async fn an_unchanged_column_may_be_dropped_but_not_renamed() {
    let mut table = Table::keyed(&["id"]);
    table.give(update(1, "body", None)).await;
    table.give(update(1, "note", None)).await;
    table.assert_refuses(update(1, "text", None), Code::InvalidMerge, "renamed to \"text\"").await;
    assert_eq!(table.apply(update(1, "note", None)).await.written_bytes, 0);
    table.apply(update(1, "derived", Some("x"))).await;
    assert_eq!(table.holds().await, "id,note,derived 1,,x");
}

#[tokio::test]
async fn one_large_value_fills_more_rows_than_a_slice_holds() {
    let mut table = Table::keyed(&["id"]);
    let (large, updates) = ("q".repeat(1 << 20), 20);
    let bodies = (0..1000).map(|id| if id == 0 { large.as_str() } else { "" });
    table.apply(batch([("id", ints(0..1000)), ("body", some_texts(bodies.map(Some)))])).await;
    let rows = batch([
        ("id", ints(vec![0; updates])),
        ("body", some_texts(vec![None; updates])),
        (UNCHANGED, lists(vec![BODY; updates])),
    ]);
    let returned = table.apply(rows).await.returned;
    let filled = table.rows(returned).await;
    assert_eq!(filled.iter().filter(|row| row["body"] == large).count(), updates);
}
