//! What Append and Merge do with a frame's rows.

use super::*;

#[tokio::test]
async fn an_append_keeps_every_row_and_column() {
    let mut table = Table::keyed(&[]);
    table.apply(batch([("id", ints([1, 1])), (OP, ops("id"))])).await;
    let changed = table.apply(batch([("v", texts(["x"])), ("id", ints([1]))])).await;
    assert_eq!(table.holds().await, format!("id,v,{OP} 1,,i 1,,d 1,x,"));
    assert_eq!((changed.contents.rows, changed.written_bytes), (3, 0));
    assert_eq!(table.show(changed.returned).await, "v,id x,1");
}

#[tokio::test]
async fn a_table_may_be_given_its_own_files() {
    for (keys, expected) in [(&[][..], "id 1 2 1 2"), (&["id"], "id 1 2")] {
        let mut table = Table::keyed(keys);
        table.apply(batch([("id", ints([1, 2]))])).await;
        table.apply_set(table.files().await).await;
        table.restart(Limits::default());
        assert_eq!(table.holds().await, expected);
    }
}

#[tokio::test]
async fn hidden_columns_and_deleted_rows_stay_hidden_in_another_table() {
    let mut table = Table::keyed(&["id"]);
    table.apply(batch([("id", ints([1, 2, 1])), (OP, ops("iid"))])).await;
    let head = table.files().await;
    (table.keys, table.head) = (Vec::new(), None);
    table.apply_set(head).await;
    table.apply(batch([("id", ints([3])), (OP, ops("u"))])).await;
    assert_eq!(table.holds().await, format!("id,{OP} 2, 3,u"));
}

#[tokio::test]
async fn without_an_op_each_row_is_an_upsert() {
    let mut table = Table::keyed(&["id"]);
    table.apply(batch([("id", ints([1, 2, 1])), ("v", texts(["a", "b", "c"]))])).await;
    table.apply(batch([("id", ints([2, 3])), ("v", texts(["d", "e"]))])).await;
    assert_eq!(table.holds().await, "id,v 1,c 2,d 3,e");
}

#[tokio::test]
async fn ops_apply_in_order_and_the_file_is_adopted() {
    let mut table = Table::keyed(&["id"]);
    table.apply(batch([("id", ints([1, 2, 3])), (OP, ops("iiu"))])).await;
    let returned = table.frame(&[batch([("id", ints([1, 4, 4, 9, 1])), (OP, ops("diddi"))])]).await;
    let changed = table.apply_set(returned.clone()).await;
    assert_eq!(table.holds().await, "id 2 3 1");
    assert_eq!(table.files().await.files[1].path, returned.files[0].path);
    assert_eq!((changed.returned, changed.written_bytes), (returned, 0));

    table.apply(batch([("id", some_ints([Some(5), None, Some(2)])), (OP, ops("iti"))])).await;
    assert_eq!(table.holds().await, "id 2");
    table.apply(batch([("id", ints([2])), (OP, ops("d"))])).await;
    assert_eq!((table.holds().await.as_str(), table.head().bytes), ("id", 0));
}

#[tokio::test]
async fn the_order_is_that_of_seg_and_ord() {
    let mut table = Table::keyed(&["id"]);
    let rows = batch([
        ("id", ints([1, 1, 1, 2, 0])),
        ("v", texts(["last", "second", "first", "truncated", ""])),
        (OP, ops("uuiit")),
        (SEGMENT, ints([9, 8, 8, 1, 2])),
        (ORDINAL, ints([0, 5, 4, 0, 0])),
    ]);
    table.apply(rows).await;
    assert_eq!(table.holds().await, "id,v 1,last");
}

#[tokio::test]
async fn a_rebuild_tells_its_readers_to_start_afresh() {
    let mut table = Table::keyed(&["id"]);
    table.apply(batch([("id", texts(["old"]))])).await;
    for (rows, expected) in [
        (batch([("id", ints([1, 2]))]), ",t 1,i 2,i"),
        (batch([("id", ints([1, 2])), (OP, ops("ui"))]), ",t 1,u 2,i"),
    ] {
        let returned = table.frame(&[rows]).await;
        let changed = table.prepare(returned, true).await.unwrap();
        assert_eq!(table.show(changed.returned).await, format!("id,{OP} {expected}"));
        table.head = Some(changed.contents);
        assert_eq!(table.holds().await, "id 1 2");
    }
}

#[tokio::test]
async fn a_frame_that_cannot_be_merged_says_why_and_changes_nothing() {
    let mut table = Table::keyed(&["id"]);
    table.apply(batch([("id", ints([1]))])).await;
    let with = |name, values| batch([("id", ints([1])), (name, values)]);
    for (rows, words) in [
        (batch([("other", ints([1]))]), "no data column \"id\""),
        (batch([("id", some_ints([Some(1), None]))]), "null in the key column \"id\""),
        (batch([("id", some_ints([None])), (OP, ops("d"))]), "a delete carries no id"),
        (with(OP, ops("x")), "unknown op \"x\""),
        (with(OP, some_texts([None])), "unknown op null"),
        (with(OP, ints([1])), "must be text"),
        (with(SEGMENT, texts(["1"])), "must be a whole number"),
        (with(UNCHANGED, texts(["v"])), "must be a list of text"),
    ] {
        table.assert_refuses(rows, Code::InvalidMerge, words).await;
    }
    assert_eq!(table.holds().await, "id 1");
}

#[tokio::test]
async fn a_given_op_or_unchanged_column_must_come_back() {
    let mut table = Table::keyed(&["id"]);
    let plain = batch([("id", ints([1]))]);
    let input = table.frame(std::slice::from_ref(&plain)).await;
    table.given.add(&input, true).unwrap();
    table.assert_refuses(plain, Code::InvalidMerge, "lit(\"u\").alias(\"@td.cdc.meta.op\")").await;

    table.give(batch([(UNCHANGED, lists([&[][..]]))])).await;
    let rows = batch([("id", ints([1])), (OP, ops("u"))]);
    table.assert_refuses(rows, Code::InvalidMerge, UNCHANGED).await;
    let nulls = Arc::new(arrow::array::NullArray::new(1));
    table.apply(batch([("id", ints([1])), (OP, ops("u")), (UNCHANGED, nulls)])).await;
    assert_eq!(table.holds().await, "id 1");
}
