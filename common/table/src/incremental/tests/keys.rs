//! Which rows have the same key.

use arrow::array::{Float32Array, Float64Array, ListArray, UInt64Array};
use arrow::datatypes::{DataType, Float64Type, TimeUnit};

use super::*;

/// Merges `older` and then `newer`, which must have the first of `older` and no other.
async fn assert_replaces_first(older: ArrayRef, newer: ArrayRef) {
    for key_cache_bytes in [0, 1 << 20] {
        let mut table = Table::keyed(&["id"]);
        table.restart(Limits { key_cache_bytes, ..Limits::default() });
        table.apply(batch([("id", older.clone()), ("v", texts(["replaced", "kept"]))])).await;
        table.apply(batch([("id", newer.clone()), ("v", texts(["new"]))])).await;
        let rows = table.rows(table.files().await).await;
        let values: Vec<_> = rows.iter().map(|row| &row["v"]).collect();
        assert_eq!(values, ["kept", "new"], "{older:?}");
    }
}

#[tokio::test]
async fn keys_of_any_type_are_compared_by_value() {
    use DataType::*;

    let categorical = || Dictionary(Box::new(UInt32), Box::new(LargeUtf8));
    let moment = || Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    for (older, newer) in [
        (Int16, Int64),
        (Int64, Int8),
        (UInt8, Int8),
        (Int32, Decimal128(12, 2)),
        (Decimal128(5, 1), Decimal128(9, 4)),
        (Int32, Float64),
        (Float32, Float64),
        (Utf8, LargeUtf8),
        (Utf8View, Utf8),
        (Binary, LargeBinary),
        (Date32, Date32),
        (moment(), moment()),
        (Boolean, Boolean),
    ] {
        assert_replaces_first(cast(ints([7, 0]), older), cast(ints([7]), newer)).await;
    }
    let categories = |values| cast(values, categorical());
    assert_replaces_first(categories(texts(["b", "a"])), categories(texts(["b"]))).await;
    assert_replaces_first(ints([i64::MIN, i64::MAX]), ints([i64::MIN])).await;
    let huge = |values: &[u64]| Arc::new(UInt64Array::from(values.to_vec()));
    assert_replaces_first(huge(&[u64::MAX, 1]), huge(&[u64::MAX])).await;
    let long = ["a", "b"].map(|end| "é".repeat(100) + end);
    assert_replaces_first(texts([&*long[0], &long[1]]), texts([&*long[0]])).await;
}

#[tokio::test]
async fn there_is_one_zero_and_one_nan() {
    let list = |values: &[f64]| {
        let lists = values.iter().map(|value| Some([Some(*value)]));
        Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))
    };
    for (older, newer) in [(-0.0, 0.0), (f64::NAN, -f64::NAN)] {
        let singles = Arc::new(Float32Array::from(vec![older as f32, 1.0]));
        assert_replaces_first(singles, Arc::new(Float64Array::from(vec![newer]))).await;
        assert_replaces_first(list(&[older, 1.0]), list(&[newer])).await;
    }
}

#[tokio::test]
async fn a_composite_key_moves_by_the_parts_that_are_logged() {
    let mut table = Table::keyed(&["a", "id"]);
    table.apply(batch([("a", texts(["x", "xy", "z"])), ("id", texts(["yz", "z", "z"]))])).await;
    let moves = batch([
        ("a", texts(["x", "zz"])),
        ("id", texts(["moved", "z"])),
        ("@td.cdc.data.col.old.a", some_texts([None, Some("z")])),
        (OLD_ID, some_texts([Some("yz"), None])),
        (OP, ops("uu")),
    ]);
    table.apply(moves).await;
    assert_eq!(table.holds().await, "a,id xy,z x,moved zz,z");
}

#[tokio::test]
async fn a_warm_merge_reads_no_older_file_and_statistics_spare_a_cold_one() {
    let mut table = Table::keyed(&["id"]);
    let first = table.apply(batch([("id", ints(0..1000))])).await.returned;
    let path = table.folder.root().join(&first.files[0].path);
    let bytes = std::fs::read(&path).unwrap();

    // Only the footer is left.
    let mut hollow = bytes.clone();
    hollow[4..40].fill(0xff);
    std::fs::write(&path, hollow).unwrap();
    table.store.trust(&first.files[0]);
    assert_eq!(table.apply(batch([("id", ints([-1, 1000]))])).await.contents.rows, 1002);

    std::fs::write(&path, bytes).unwrap();
    table.apply(batch([("id", ints([5]))])).await;
    std::fs::remove_file(&path).unwrap();
    assert_eq!(table.apply(batch([("id", ints([6, 999]))])).await.contents.rows, 1002);
}

#[tokio::test]
async fn a_frame_too_large_to_sort_at_once_comes_to_the_same() {
    let mut table = Table::keyed(&["id"]);
    table.restart(Limits { sorted_rows: 50, ..Limits::default() });
    assert_eq!(table.apply(batch([("id", ints(0..500))])).await.contents.rows, 500);
    let reload = ops(&format!("t{}", "i".repeat(199)));
    assert_eq!(table.apply(batch([("id", ints(0..200)), (OP, reload)])).await.contents.rows, 199);
    assert_eq!(table.apply(batch([("id", ints(100..400))])).await.contents.rows, 399);

    table.head = None;
    table.apply(batch([("id", ints((0..500).map(|n| n % 2))), ("n", ints(0..500))])).await;
    assert_eq!(table.holds().await, "id,n 0,498 1,499");
}
