//! Manifests, compaction and marking.

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use arrow::ipc::reader::FileReader;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::*;
use crate::write_deleted_positions;

fn changes(ids: impl IntoIterator<Item = i64>, op: &str) -> RecordBatch {
    let ids = ints(ids);
    batch([("id", ids.clone()), (OP, ops(&op.repeat(ids.len())))])
}

/// Six files that hold 0 to 11.
async fn untidy_table() -> Table {
    let mut table = Table::keyed(&["id"]);
    for file in 0..6 {
        let changed = table.apply(changes([2 * file, 2 * file + 1], "i")).await;
        assert_eq!(changed.contents.untidy, file == 5);
    }
    table
}

#[tokio::test]
async fn a_compaction_keeps_the_order_and_drops_what_is_hidden() {
    let mut table = untidy_table().await;
    table.apply(changes([3], "u")).await;
    let compacted = table.compact().await.unwrap();
    assert_eq!((compacted.replaced_bytes, compacted.untidy), (table.head().bytes, false));
    table.install(compacted);
    let set = table.files().await;
    let [file] = &set.files[..] else { panic!("{set:?}") };
    assert_eq!((file.rows, file.drifted, &file.deleted), (12, false, &None));
    assert_eq!(table.holds().await, "id 0 1 2 4 5 6 7 8 9 10 11 3");

    table.collect([&table.head()]).await;
    let objects = table.store.list("data").await.unwrap();
    assert_eq!(objects.iter().filter(|path| path.ends_with(".parquet")).count(), 1);
}

#[tokio::test]
async fn the_caches_hold_no_more_as_a_table_ages_and_its_history_is_marked() {
    let mut table = untidy_table().await;
    let mut versions = Vec::new();
    for _ in 0..70 {
        versions.push(table.apply(changes([3], "u")).await.contents);
    }
    for _ in 0..5 {
        table.collect(&versions).await;
    }
    let Shared { listings, keys, .. } = &*table.store.shared;
    assert_eq!(listings.len(), 1);
    assert!(keys.len() <= 2 * table.files().await.files.len());
}

#[tokio::test]
async fn rows_deleted_during_a_compaction_stay_deleted() {
    let mut table = untidy_table().await;
    table.apply(changes([4], "d")).await;
    let compacted = table.compact().await.unwrap();
    table.apply(changes([0, 1, 5, 9], "d")).await;
    table.install(compacted);
    table.apply(changes([10], "d")).await;
    assert_eq!(table.holds().await, "id 2 3 6 7 8 11");
    assert_eq!((table.files().await.files.len(), table.head().rewrites.len()), (1, 0));
}

#[tokio::test]
async fn a_compaction_of_truncated_files_is_ignored() {
    let mut table = untidy_table().await;
    let compacted = table.compact().await.unwrap();
    table.apply(batch([("id", ints([0, 1])), (OP, ops("ti"))])).await;
    table.install(compacted);
    assert_eq!(table.holds().await, "id 1");
}

#[tokio::test]
async fn a_file_is_rewritten_alone_once_enough_of_it_is_dead() {
    let mut table = Table::keyed(&["id"]);
    table.restart(Limits { tiny_bytes: 0, ..Limits::default() });
    table.apply(changes(0..100, "i")).await;
    assert!(!table.apply(changes(0..9, "d")).await.contents.untidy);
    assert!(table.apply(changes([9], "d")).await.contents.untidy);
    table.tidy().await;
    assert_eq!(table.files().await.files[0].rows, 90);
    assert!(!table.apply(changes([200, 200], "u")).await.contents.untidy);
}

#[tokio::test]
async fn many_small_changes_leave_few_files_and_write_little() {
    let mut table = Table::keyed(&["id"]);
    table.restart(Limits { chain: 16, tiny_bytes: 0, ..Limits::default() });
    let (mut returned, mut rewritten, mut most_files) = (0, 0, 0);
    for change in 0..120_i64 {
        let ids = 100 * change..100 * (change + 1);
        let noise =
            ints(ids.clone().map(|id| xxhash_rust::xxh3::xxh3_64(&id.to_le_bytes()) as i64));
        returned += table.apply(batch([("id", ints(ids)), ("v", noise)])).await.returned.bytes();
        rewritten += table.tidy().await;
        most_files = most_files.max(table.files().await.files.len());
    }
    assert!(most_files <= 12 && rewritten <= 4 * returned, "{most_files} {rewritten} {returned}");

    table.collect([&table.head()]).await;
    let objects = table.store.list("data").await.unwrap();
    assert!(objects.iter().filter(|path| path.ends_with("manifest")).count() <= 16);
    table.restart(Limits::default());
    assert_eq!(table.folder.read(&table.files().await).await.column(0), &ints(0..12_000));
}

#[tokio::test]
async fn a_manifest_is_as_large_as_its_change() {
    let mut table = Table::keyed(&["id"]);
    table.apply(changes(0..20_000, "i")).await;
    table.apply(changes((0..2000).map(|n| 10 * n), "d")).await;
    let manifest = table.apply(changes([1], "u")).await.contents.manifest;
    assert!(table.store.get(&manifest.path).await.unwrap().unwrap().len() < 256);
}

#[tokio::test]
async fn a_damaged_manifest_is_named_once_it_is_not_cached() {
    let mut table = untidy_table().await;
    let path = table.head().manifest.path;
    table.store.put(&path, "other".into()).await.unwrap();
    assert_eq!(table.files().await.rows(), 12);
    table.restart(Limits::default());
    let error = table.store.mark(&table.head(), &mut Live::default()).await.unwrap_err();
    assert!(error.code == Code::Corrupt && error.cause.contains(&path), "{error}");
}

#[tokio::test]
async fn deleted_rows_are_left_out_for_every_reader() {
    let mut table = Table::keyed(&["id"]);
    let file = table.folder.root().join("positions.arrow");
    table.apply(batch([("id", ints(0..3))])).await;
    assert!(!write_deleted_positions(&table.files().await, &file).unwrap() && !file.exists());

    table.apply(batch([("id", ints([1, 4, 4]))])).await;
    let mut set = table.files().await;
    assert!(write_deleted_positions(&set, &file).unwrap());
    let batches = FileReader::try_new(std::fs::File::open(file).unwrap(), None).unwrap();
    let positions = batches
        .flat_map(|rows| rows.unwrap()["position"].as_primitive::<UInt64Type>().values().to_vec());
    assert_eq!(positions.collect::<Vec<_>>(), [1, 4]);

    assert_eq!(table.folder.export(&set, Format::Csv, Some(3)).await, b"id\n0\n2\n1\n");
    set.files.truncate(1);
    std::fs::write(
        table.folder.root().join("copy"),
        table.folder.export(&set, Format::Parquet, None).await,
    )
    .unwrap();
    let copy = table.store.import("t".into(), &table.folder.root().join("copy")).await.unwrap();
    assert_eq!(table.show(copy).await, "id 0 2");
}

#[tokio::test]
async fn every_type_survives_deletion_and_compaction() {
    let case = "/../../tests/cases/file_sets/every_type/0.parquet";
    let mut table = Table::keyed(&[]);
    let copy = table.folder.root().join("copy");
    std::fs::copy(env!("CARGO_MANIFEST_DIR").to_owned() + case, &copy).unwrap();
    let mut set = table.store.import("data/every_type".into(), &copy).await.unwrap();
    for gone in [None, Some(0), Some(1)].repeat(2) {
        set.files[0].deleted = crate::deleted::encode(&gone.into_iter().collect()).unwrap();
        table.apply_set(set.clone()).await;
    }
    let before = table.rows(table.files().await).await;
    assert!(table.tidy().await > 0 && before.len() == 8);
    assert_eq!(table.rows(table.files().await).await, before);
}

#[tokio::test]
async fn rows_are_found_and_left_out_across_row_groups() {
    let mut table = Table::keyed(&["id"]);
    table.restart(Limits { indexed_rows: 15_000, ..Limits::default() });
    let path = table.folder.root().join("copy");
    let rows = batch([("id", ints(0..40_000))]);
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(7000)).build();
    let file = std::fs::File::create(&path).unwrap();
    let mut writer = ArrowWriter::try_new(file, rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
    table.apply_set(table.store.import("data/large".into(), &path).await.unwrap()).await;

    let gone = |id: &i64| (6000..15_001).contains(id) || *id > 30_000 && id % 3 == 0;
    table.apply(changes((0..40_000).filter(gone), "d")).await;
    let kept = ints((0..40_000).filter(|id| !gone(id)));
    assert_eq!(table.folder.read(&table.files().await).await.column(0), &kept);
}
