use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Int8Type, Int32Type};

use super::*;
use crate::concat;
use crate::testing::{Scratch, batch, ints, texts};

async fn text_of(rows: RecordBatch, format: Format) -> String {
    let store = Scratch::new();
    let set = store.write(&[rows]).await;
    String::from_utf8(store.export(&set, format, None).await).unwrap()
}

async fn assert_json(values: impl Array + 'static, expected: &[&str]) {
    let lines: Vec<_> = expected.iter().map(|value| format!("{{\"c\":{value}}}\n")).collect();
    assert_eq!(text_of(batch([("c", Arc::new(values))]), Format::JsonLines).await, lines.concat());
}

#[tokio::test]
async fn json_keeps_every_number() {
    assert_json(UInt64Array::from(vec![Some(u64::MAX), None]), &["18446744073709551615", "null"])
        .await;
    let floats = Float32Array::from(vec![0.1, -0.0, f32::NAN, f32::NEG_INFINITY]);
    assert_json(floats, &["0.1", "-0.0", r#""NaN""#, r#""-Infinity""#]).await;
    let decimals = Decimal128Array::from(vec![-5, 10_i128.pow(38) - 1]);
    let expected = [r#""-0.05""#, r#""999999999999999999999999999999999999.99""#];
    assert_json(decimals.with_precision_and_scale(38, 2).unwrap(), &expected).await;
}

#[tokio::test]
async fn json_keeps_every_time() {
    let dates = Date32Array::from(vec![-735_160, 3_663_382, i32::MAX]);
    assert_json(dates, &[r#""-0043-03-15""#, r#""+12000-01-01""#, r#""+5881580-07-11""#]).await;
    let zoned = TimestampMicrosecondArray::from(vec![-1]).with_timezone("Europe/Madrid");
    assert_json(zoned, &[r#""1969-12-31T23:59:59.999999Z""#]).await;
    assert_json(TimestampNanosecondArray::from(vec![1]), &[r#""1970-01-01T00:00:00.000000001""#])
        .await;
    assert_json(Time64MicrosecondArray::from(vec![86_400_000_000]), &[r#""24:00:00""#]).await;
    assert_json(DurationMicrosecondArray::from(vec![-1_500_000]), &[r#""-PT1.500S""#]).await;
}

#[tokio::test]
async fn json_keeps_text_binary_and_nesting() {
    assert_json(StringArray::from(vec!["a\"\n\0"]), &[r#""a\"\n\u0000""#]).await;
    assert_json(BinaryArray::from(vec![&b"\x00\xff"[..]]), &[r#""00ff""#]).await;
    assert_json(NullArray::new(1), &["null"]).await;
    let categories: DictionaryArray<Int8Type> = [Some("x"), None].into_iter().collect();
    assert_json(categories, &[r#""x""#, "null"]).await;
    let lists = [Some(vec![Some(1), None]), Some(vec![]), None];
    let lists = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
    let expected = [r#"{"l":[1,null],"n":0}"#, r#"{"l":[],"n":1}"#, r#"{"l":null,"n":2}"#];
    assert_json(StructArray::from(batch([("l", lists), ("n", ints(0..3))])), &expected).await;
}

#[tokio::test]
async fn csv_tells_null_from_empty_text() {
    let notes = Arc::new(StringArray::from(vec![None, Some(""), Some("a,\"b\"\n")]));
    let nested = Arc::new(StructArray::from(batch([("n", ints(0..3))])));
    let rows = batch([("a,b", notes), ("s", nested)]);
    let expected = r#""a,b",s
,"{""n"":0}"
"","{""n"":1}"
"a,""b""
","{""n"":2}"
"#;
    assert_eq!(text_of(rows.clone(), Format::Csv).await, expected);
    assert_eq!(text_of(rows.slice(0, 0), Format::Csv).await, "\"a,b\",s\n");
}

#[tokio::test]
async fn parquet_is_one_file_of_the_first_rows() {
    let store = Scratch::new();
    let first = store.write(&[batch([("n", ints(0..10_000))])]).await;
    let second = store.write(&[batch([("n", ints(10_000..20_000))])]).await;
    let both = concat(vec![first.clone(), second]).unwrap().unwrap();
    for (set, max_rows, rows) in [
        (&first, None, 10_000),
        (&first, Some(0), 0),
        (&both, Some(10_001), 10_001),
        (&both, Some(u64::MAX), 20_000),
    ] {
        let file = store.root().join("download");
        std::fs::write(&file, store.export(set, Format::Parquet, max_rows).await).unwrap();
        let downloaded = store.import(format!("copy/{rows}"), &file).await.unwrap();
        assert_eq!(store.read(&downloaded).await, batch([("n", ints(0..rows))]));
    }
}

#[tokio::test]
async fn a_row_larger_than_a_piece_is_split() {
    let large = "x".repeat(3 * PIECE_BYTES);
    let csv = text_of(batch([("c", texts([large.as_str()]))]), Format::Csv).await;
    assert!(csv == format!("c\n{large}\n"));
}
