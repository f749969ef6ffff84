//! The Rust reader of file sets, on the cases that also test the Python reader.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};
use tabletide_proto::stored::FileSet;

use crate::testing::Scratch;
use crate::{Format, columns, concat, deleted};

async fn import(store: &Scratch, name: &str, contents: Vec<u8>) -> FileSet {
    let copy = store.root().join("incoming");
    fs::write(&copy, contents).unwrap();
    store.import(name.into(), &copy).await.unwrap()
}

/// The columns with their types, and the rows.
async fn contents(store: &Scratch, set: &FileSet) -> (Vec<(String, String)>, String) {
    let rows = String::from_utf8(store.export(set, Format::JsonLines, None).await).unwrap();
    (columns(set).unwrap(), rows)
}

/// With only the columns of `whole`, and without each file's `deleted` rows.
fn as_merged(mut set: FileSet, whole: &FileSet, deleted: Vec<Vec<u32>>) -> FileSet {
    for (file, positions) in set.files.iter_mut().zip(deleted) {
        file.deleted = deleted::encode(&positions.into_iter().collect()).unwrap();
    }
    FileSet { schema: whole.schema.clone(), ..set }
}

async fn check(name: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases/file_sets");
    let read = |file: &str| fs::read(folder.join(name).join(file)).unwrap();
    let mut case: Value = serde_json::from_slice(&read("case.json")).unwrap();
    let store = Scratch::new();
    let mut parts = Vec::new();
    for number in 0..case["drifted"].as_array().unwrap().len() {
        let file = format!("{number}.parquet");
        parts.push(import(&store, &file, read(&file)).await);
    }

    let mut set = concat(parts).unwrap().unwrap();
    let whole = import(&store, "whole", read("whole.parquet")).await;
    if let Some(deleted) = case.as_object_mut().unwrap().remove("deleted") {
        set = as_merged(set, &whole, serde_json::from_value(deleted).unwrap());
    }

    let drifted: Vec<_> = set.files.iter().map(|file| file.drifted).collect();
    let types = columns(&set).unwrap().into_iter().map(|(name, of)| (name, of.into()));
    assert_eq!(json!({"columns": types.collect::<Map<_, _>>(), "drifted": drifted}), case);
    let expected = contents(&store, &whole).await;
    assert_eq!(contents(&store, &set).await, expected);
    let download = store.export(&set, Format::Parquet, None).await;
    assert_eq!(contents(&store, &import(&store, "download", download).await).await, expected);
}

macro_rules! cases {
    ($($name:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            check(stringify!($name)).await;
        }
    )*};
}

cases!(
    every_type,
    every_type_is_new,
    columns_come_and_go,
    types_widen,
    types_become_text,
    rows_are_deleted,
    columns_are_hidden
);
