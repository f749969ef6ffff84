use std::fs;

use super::*;
use crate::testing::{Scratch, batch, ints, part};

impl Store {
    /// Hides damage, so that a test can tell which parts of a file are read.
    pub(crate) fn trust(&self, file: &DataFile) {
        let Backend::Folder(folder) = &self.backend else { panic!("not a local store") };
        folder.trust(file).unwrap();
    }
}

#[tokio::test]
async fn objects_are_put_listed_and_deleted() {
    let store = &Scratch::new();
    for (path, text) in [("a/2", "old"), ("a/2", "new"), ("a/1/x", ""), ("ab", "")] {
        store.put(path, text.into()).await.unwrap();
    }
    assert_eq!(store.list("a").await.unwrap(), ["a/1/x", "a/2"]);
    assert_eq!(store.list("absent/").await.unwrap(), [""; 0]);
    assert_eq!(store.get("a/2").await.unwrap().unwrap(), "new");
    store.delete("a/2").await.unwrap();
    store.delete("a/2").await.unwrap();
    assert_eq!(store.get("a/2").await.unwrap(), None);
    assert_eq!(store.get("../outside").await.unwrap_err().code, Code::Storage);
}

#[tokio::test]
async fn an_imported_file_is_described_as_its_writer_would() {
    let store = Scratch::new();
    let rows = [batch([("id", ints(0..3))])];
    let source = store.root().join("output.parquet");
    fs::write(&source, part(&rows).bytes).unwrap();
    let imported = store.import("new/folder/t.parquet".into(), &source).await.unwrap();
    assert!(!source.exists());
    assert_eq!(store.read(&imported).await, rows[0]);
    let written = store.put_part("new/folder/t.parquet".into(), part(&rows)).await.unwrap();
    assert_eq!(imported, written);
}

#[tokio::test]
async fn only_parquet_is_imported() {
    let store = Scratch::new();
    let source = store.root().join("output.parquet");
    fs::write(&source, "id,name").unwrap();
    assert_eq!(store.import("t".into(), &source).await.unwrap_err().code, Code::Corrupt);
}

#[tokio::test]
async fn damage_is_found_at_the_first_read() {
    let store = Scratch::new();
    let set = store.write(&[batch([("id", ints(0..3))])]).await;
    let file = &set.files[0];
    let path = store.root().join(&file.path);
    let restarted = Store::local(store.root()).unwrap();
    let fault = async || {
        let error = restarted.local_file(file).await.err().unwrap();
        assert!(error.code == Code::Corrupt && error.cause.contains(&file.path), "{error}");
        error.cause
    };
    let mut bytes = fs::read(&path).unwrap();
    bytes[10] ^= 1;
    fs::write(&path, &bytes).unwrap();
    assert!(fault().await.contains("checksum"));
    fs::write(&path, &bytes[..20]).unwrap();
    assert!(fault().await.contains("20 bytes"));
    fs::remove_file(&path).unwrap();
    assert!(fault().await.contains("missing"));
}

#[tokio::test]
async fn a_file_that_is_replaced_is_verified_again() {
    let store = Scratch::new();
    let file = store.put_opaque("file".into(), "first".into()).await.unwrap();
    store.local_file(&file).await.unwrap();
    store.put("file", "other".into()).await.unwrap();
    assert_eq!(store.local_file(&file).await.err().unwrap().code, Code::Corrupt);
    store.put("file", "first".into()).await.unwrap();
    store.local_file(&file).await.unwrap();
}
