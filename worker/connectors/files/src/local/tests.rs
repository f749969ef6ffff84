use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::json;
use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::{Code, Name, Result, Secret, Timestamp};
use tabletide_connector::{Connector, Delivery, Parcel, Prepared, Shipment};
use tempfile::TempDir;

use super::read::read_whole;
use super::{LocalFile, Root};
use crate::path::Pattern;
use crate::source;

/// A `base` folder, and one `outside` of it.
struct Folders {
    all: TempDir,
    base: PathBuf,
    outside: PathBuf,
}

impl Folders {
    fn new() -> Self {
        let all = tempfile::tempdir().unwrap();
        let (base, outside) = (all.path().join("base"), all.path().join("base-outside"));
        fs::create_dir(&base).unwrap();
        fs::create_dir(&outside).unwrap();
        Self { all, base, outside }
    }

    fn root(&self) -> Root {
        Root::open(&self.base).unwrap()
    }

    fn put(&self, path: &str, text: &str) {
        fs::create_dir_all(self.base.join(path).parent().unwrap()).unwrap();
        fs::write(self.base.join(path), text).unwrap();
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.base.join(path)).unwrap()
    }

    async fn found(&self, pattern: &str) -> Result<Vec<String>> {
        let files = source::list(&self.root(), &Pattern::parse(pattern)?, true).await?;
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    /// Each file holds the delivery's number.
    async fn prepare(
        &self,
        paths: &[&str],
        number: u64,
        attempt: u64,
    ) -> Result<Box<dyn Prepared>> {
        let contents = self.all.path().join("contents");
        fs::write(&contents, number.to_string()).unwrap();
        let shipment = Shipment {
            subscriber: Name::new("c", "f"),
            key: "key-1".to_owned(),
            number,
            confirmed: number - 1,
            reconnected: false,
            settings: json!({"paths": paths}),
            parcels: vec![Some(Parcel::File(contents)); paths.len()],
        };
        let delivery = Delivery {
            connection: Secret::new(json!({"base_path": self.base})),
            plan: PlanId(number),
            triggered_on: Timestamp(0),
            attempt: Attempt { term: 1, number: attempt },
            is_repeat: false,
            shipments: vec![shipment],
        };
        LocalFile.prepare(delivery).await
    }
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[tokio::test]
async fn links_are_followed_only_within_the_base() {
    let folders = Folders::new();
    folders.put("real/a.csv", "a");
    fs::write(folders.outside.join("b.csv"), "b").unwrap();
    symlink(folders.base.join("real"), folders.base.join("alias")).unwrap();
    symlink("../base-outside", folders.base.join("door")).unwrap();
    symlink(folders.outside.join("b.csv"), folders.base.join("b.csv")).unwrap();
    symlink(folders.outside.join("new.csv"), folders.base.join("dangling.csv")).unwrap();

    assert_eq!(folders.found("alias/*.csv").await.unwrap(), ["alias/a.csv"]);
    for pattern in ["b.csv", "b*", "door/b.csv", "door/*", "*/b.csv", "dangling.csv"] {
        let error = folders.found(pattern).await.unwrap_err();
        assert!(error.cause.contains("leads outside base_path"), "{pattern}: {error}");
    }
    for path in ["b.csv", "door/b.csv", "door/new/c.csv", "dangling.csv"] {
        let error = folders.prepare(&[path], 1, 1).await.err().unwrap();
        assert!(error.cause.contains("leads outside base_path"), "{path}: {error}");
    }
    folders.prepare(&["alias/a.csv"], 1, 1).await.unwrap().confirm().await.unwrap();
    assert_eq!(folders.text("real/a.csv"), "1");
    assert_eq!(names(&folders.outside), ["b.csv"]);
}

#[tokio::test]
async fn a_link_that_appears_after_prepare_is_not_followed() {
    let folders = Folders::new();
    let prepared = folders.prepare(&["new/a.csv"], 1, 1).await.unwrap();
    symlink(&folders.outside, folders.base.join("new")).unwrap();
    assert!(prepared.confirm().await.is_err());
    assert!(names(&folders.outside).is_empty());
    assert_eq!(names(&folders.base), ["new"]);
}

#[test]
fn a_file_that_changes_while_it_is_read_is_an_error_unless_it_was_replaced_whole() {
    let folders = Folders::new();
    let path = folders.base.join("a");
    let read_during = |change: &dyn Fn()| {
        folders.put("a", "old");
        read_whole(&folders.root(), "a", |file| {
            change();
            io::copy(file, &mut io::sink())
        })
    };
    let append = || File::options().append(true).open(&path).unwrap().write_all(b"!").unwrap();
    assert_eq!(read_during(&append).unwrap_err().code, Code::SourceUnavailable);
    let replace = || {
        folders.put("b", "longer");
        fs::rename(folders.base.join("b"), &path).unwrap();
    };
    assert_eq!(read_during(&replace).unwrap().size, 3);
}

#[tokio::test]
async fn nothing_shows_before_confirm_and_nothing_stays_without_it() {
    let folders = Folders::new();
    folders.put("a.csv", "old");
    fs::set_permissions(folders.base.join("a.csv"), Permissions::from_mode(0o600)).unwrap();
    let paths = ["a.csv", "x/${EXEC_PLAN_ID}/b.csv"];

    let prepared = folders.prepare(&paths, 1, 1).await.unwrap();
    assert_eq!(folders.found("*").await.unwrap(), ["a.csv"]);
    assert!(folders.found(".*").await.unwrap().is_empty());
    drop(prepared);
    assert_eq!((names(&folders.base), folders.text("a.csv")), (vec!["a.csv".into()], "old".into()));

    folders.prepare(&paths, 1, 2).await.unwrap().confirm().await.unwrap();
    assert_eq!(names(&folders.base), ["a.csv", "x"]);
    assert_eq!([folders.text("a.csv"), folders.text("x/1/b.csv")], ["1", "1"]);
    let mode = fs::metadata(folders.base.join("a.csv")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[tokio::test]
async fn a_woken_worker_neither_replaces_a_later_file_nor_removes_its_draft() {
    let folders = Folders::new();
    let paths = ["out/a.csv"];
    let asleep = folders.prepare(&paths, 9, 9).await.unwrap();
    fs::create_dir(folders.base.join("out")).unwrap();
    folders.prepare(&paths, 9, 10).await.unwrap().confirm().await.unwrap();

    let later = folders.prepare(&paths, 10, 11).await.unwrap();
    drop(folders.prepare(&paths, 9, 8).await.unwrap());
    later.confirm().await.unwrap();

    assert!(asleep.confirm().await.is_err());
    assert_eq!(folders.text("out/a.csv"), "10");
    assert_eq!([names(&folders.base), names(&folders.base.join("out"))], [["out"], ["a.csv"]]);
}

#[tokio::test]
async fn what_would_fail_the_rename_fails_prepare() {
    let folders = Folders::new();
    folders.put("folder/file", "");
    symlink("folder", folders.base.join("alias")).unwrap();
    let long = format!("new/{}", "n".repeat(256));
    for paths in [
        &["ok", "folder"][..],
        &["ok", "folder/file/a"],
        &["ok", &long],
        &["folder/a", "alias/a"],
        &["a", "a.b", "a/b"],
        &["1", "${EXEC_PLAN_ID}"],
    ] {
        let code = folders.prepare(paths, 1, 1).await.err().map(|error| error.code);
        assert_eq!(code, Some(Code::DestinationRefused), "{paths:?}");
        assert_eq!(names(&folders.base), ["alias", "folder"]);
    }
}
