//! How columns may change.

use arrow::array::{BinaryArray, Float32Array, Float64Array};
use arrow::datatypes::{DataType, TimeUnit};

use super::*;

#[tokio::test]
async fn any_change_but_widening_names_the_column() {
    let list = |values, item| cast(values, DataType::new_list(item, true));
    for keys in [&[][..], &["id"]] {
        for (older, newer) in [
            (ints([1]), texts(["1"])),
            (texts(["1"]), ints([1])),
            (ints([1]), cast(ints([1]), DataType::Float64)),
            (ints([1]), cast(ints([1]), DataType::Boolean)),
            (ints([1]), list(ints([1]), DataType::Int64)),
            (list(ints([1]), DataType::Int64), list(texts(["1"]), DataType::Utf8)),
        ] {
            let mut table = Table::keyed(keys);
            table.apply(batch([("id", ints([1])), ("v", older)])).await;
            let rows = batch([("id", ints([2])), ("v", newer)]);
            table.give(rows.clone()).await;
            table.assert_refuses(rows, Code::Schema, "column \"v\"").await;
        }
    }
}

#[tokio::test]
async fn a_key_that_the_source_turns_into_text_still_finds_its_row() {
    let mut table = Table::keyed(&["id"]);
    table.apply(batch([("id", cast(ints([0, 1]), DataType::Boolean)), ("n", ints([1, 2]))])).await;
    let rows = batch([("id", texts(["t"])), ("n", ints([3])), (SOURCE_SCHEMA, texts(["0"]))]);
    table.give(rows.clone()).await;
    table.apply(rows).await;
    assert_eq!(table.holds().await, "id,n f,1 t,3");
}

#[tokio::test]
async fn old_values_that_become_text_read_as_postgres_prints_them() {
    let micros =
        |zone: Option<&str>| DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
    let doubles = vec![1.0, -0.0, 1e14, 1e15, 1.5e-7, 0.0001, f64::NAN, f64::NEG_INFINITY];
    let cases: [(ArrayRef, &[&str]); 9] = [
        (
            Arc::new(Float64Array::from(doubles)),
            &["1", "-0", "100000000000000", "1e+15", "1.5e-07", "0.0001", "NaN", "-Infinity"],
        ),
        (Arc::new(Float32Array::from(vec![0.1, 1e6])), &["0.1", "1e+06"]),
        (cast(ints([-5]), DataType::Decimal128(5, 2)), &["-5.00"]),
        (
            cast(ints([0, -719_163, 2_932_897]), DataType::Date32),
            &["1970-01-01", "0001-12-31 BC", "10000-01-01"],
        ),
        (cast(ints([10_000_000]), micros(None)), &["1970-01-01 00:00:10"]),
        (cast(ints([500_000]), micros(Some("UTC"))), &["1970-01-01 00:00:00.5+00"]),
        (cast(ints([120]), DataType::Time64(TimeUnit::Microsecond)), &["00:00:00.00012"]),
        (Arc::new(BinaryArray::from_vec(vec![b"\0\xff"])), &["\\x00ff"]),
        (lists([&["a", "", "b c", "null", "\""][..], &[]]), &[r#"{a,"","b c","null","\""}"#, "{}"]),
    ];
    for (values, expected) in cases {
        let mut table = Table::keyed(&[]);
        table.apply(batch([("v", values)])).await;
        table.give(batch([("v", texts(["x"])), (SOURCE_SCHEMA, texts(["0"]))])).await;
        table.apply(batch([("v", texts([]))])).await;
        let rows = table.rows(table.files().await).await;
        assert_eq!(rows.iter().map(|row| row["v"].as_str().unwrap()).collect::<Vec<_>>(), expected);
    }
}
