use rand::RngExt;

use super::rng;
use crate::binlog::gtid::GtidSet;
use crate::binlog::statement::Statement;
use crate::fuzzing;

macro_rules! seed {
    ($path:literal) => {
        include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../fuzz/seeds/", $path))
            .as_slice()
    };
}

/// Copies of `sample` with a few bytes changed, added or cut off.
fn damaged(sample: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = rng();
    (0..count).map(move |_| {
        let mut bytes = sample.to_vec();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..=bytes.len());
            let familiar = sample[rng.random_range(0..sample.len())];
            let byte = [0, 0xff, familiar, rng.random()][rng.random_range(0..4)];
            match rng.random_range(0..8) {
                0 => bytes.truncate(at),
                1 => bytes.insert(at, byte),
                _ => bytes.iter_mut().skip(at).take(1).for_each(|old| *old = byte),
            }
        }
        bytes
    })
}

/// Damage that is always, or never, refused would show little.
fn survives<T>(sample: &[u8], count: usize, decode: impl Fn(&[u8]) -> Option<T>) {
    let read = damaged(sample, count).filter_map(|bytes| decode(&bytes)).count();
    assert!(0 < read && read < count, "{read} of {count} were read");
}

#[test]
fn rows_survive_damage() {
    for (seed, images) in [
        (seed!("binlog_rows/every_kind"), 1),
        (seed!("binlog_rows/update_as_text"), 2),
        (seed!("binlog_rows/small"), 3),
    ] {
        assert_eq!(fuzzing::binlog_rows(seed), Some(images));
        survives(seed, 1500, fuzzing::binlog_rows);
    }
}

#[test]
fn documents_survive_damage() {
    for seed in [seed!("mysql_json/nested"), seed!("mysql_json/opaque"), seed!("mysql_json/wide")] {
        assert!(fuzzing::json(seed).is_some());
        survives(seed, 5000, |bytes| {
            let text = fuzzing::json(bytes)?;
            let parsed = serde_json::from_str::<serde::de::IgnoredAny>(&text);
            assert!(parsed.is_ok(), "{text}");
            Some(())
        });
    }
}

#[test]
fn statements_and_gtid_sets_survive_damage() {
    let statement =
        "/*!8 ALTER*/ TABLE `é``` .\"t\" ADD (w int DEFAULT 'a\\''), -- x\n RENAME TO u";
    for sql_mode in [0, u64::MAX] {
        survives(statement.as_bytes(), 2000, |bytes| {
            let statement = Statement::parse(&String::from_utf8_lossy(bytes), sql_mode);
            (statement != Statement::Harmless).then_some(())
        });
    }
    survives(b"3e11fa47-71ca-11e1-9e33-c80aa9429562:1-4:6:9-99:etl:7", 2000, |bytes| {
        let set = GtidSet::parse(str::from_utf8(bytes).ok()?)?;
        assert_eq!(GtidSet::parse(&set.to_string()), Some(set));
        Some(())
    });
}
