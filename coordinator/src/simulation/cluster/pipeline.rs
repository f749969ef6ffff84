//! The functions that the cluster runs: how each is declared, and what it does.
//!
//! ```text
//! source → a/feed → a/debits, a/credits → b/tally → b/ledger, b/mirror
//!                   a/debits → c/send, d/send → two destinations
//! a clock → b/count (or b/recount, which takes its table over) → b/counts
//! ```

use tabletide_catalog::Declared;
use tabletide_common::{Code, Result, layout};
use tabletide_proto::stored::{
    BatchRules, Cron, DataFile, External, FileSet, Mode, ModeKind, Parcel, StreamDefinition,
    Written, parcel,
};
use tabletide_proto::worker::frame::Rows;
use tabletide_proto::worker::{Parameter, RunFinished, RunJob, RunOutput};

use super::mirror::{KEY, Mirror};
use super::outside::{Files, Outside};
use crate::simulation::function;

pub(super) const SYSTEM: &str = "simulated";
pub(super) const SOURCE_TABLES: [&str; 2] = ["debits", "credits"];
pub(super) const DESTINATIONS: [&str; 2] = ["c", "d"];

/// The slots of the stream, which each odd version of its code has in another order.
fn slots(code_hash: &str) -> &'static [&'static str] {
    match code_hash.parse::<u64>().unwrap() % 2 {
        0 => &SOURCE_TABLES,
        _ => &["credits", "spare", "debits"],
    }
}

pub(super) fn declare(name: &str, code: u64) -> Declared {
    let mut declared = match name {
        "a/feed" => function(name, &[], &[], &SOURCE_TABLES),
        "b/tally" => {
            let inputs = ["debits@NEW", "credits@NEW", "b/ledger"];
            function(name, &inputs, &SOURCE_TABLES, &["b/ledger", "b/mirror"])
        }
        "b/count" | "b/recount" => function(name, &["b/counts"], &[], &["b/counts"]),
        _ => function(name, &["debits@NEW"], &["debits"], &[]),
    };
    let definition = &mut declared.definition;
    definition.code_hash = code.to_string();
    match declared.name.local.as_str() {
        "feed" => {
            let batch = BatchRules {
                min_secs: 0.1,
                max_secs: Some(0.5),
                max_rows: Some(4),
                idle_secs: code.is_multiple_of(3).then_some(2.0),
                low_latency: code % 4 < 2,
                ..BatchRules::default()
            };
            let slots = slots(&definition.code_hash).iter().map(|it| it.to_string()).collect();
            let system = SYSTEM.to_owned();
            definition.stream =
                Some(StreamDefinition { system, slots, batch, ..Default::default() });
        }
        "tally" => {
            let (kind, keys) = (ModeKind::Merge.into(), vec![KEY.to_owned()]);
            definition.outputs[1].mode = Mode { kind, keys };
        }
        "send" => {
            let (system, slots) = (SYSTEM.to_owned(), vec!["rows".to_owned()]);
            definition.destination = Some(External { system, slots, ..Default::default() });
        }
        "count" => {
            definition.cron = Some(Cron { mask: "@every 2s".into(), timezone: "UTC".into() })
        }
        _ => {}
    }
    declared
}

/// `adopts` has a frame that is returned untouched keep its files.
pub(super) fn run(job: &RunJob, outside: &mut Outside, adopts: bool) -> Result<RunFinished> {
    let Outside { files, mirror, .. } = outside;
    let given: Vec<_> = job.parameters.iter().map(files_of).collect();
    let rows = given.iter().map(|given| files.read(given)).collect::<Result<Vec<_>>>()?;
    let write = |files: &mut Files, output: usize, rows: Vec<u64>| {
        files.write(layout::run_output(job.attempt, output) + "0", &job.code_hash, rows)
    };
    let mut finished = RunFinished { attempt: job.attempt, ..RunFinished::default() };
    let mut returned = Vec::new();
    match job.function.local.as_str() {
        "feed" => {
            for (output, table) in SOURCE_TABLES.iter().enumerate() {
                let slot = slots(&job.code_hash).iter().position(|slot| slot == table).unwrap();
                if given[slot].iter().any(|file| files.open(file).unwrap().origin != *table) {
                    return Err(Code::Internal.because("a slot got another table's rows"));
                }
                returned.push((!rows[slot].is_empty()).then(|| match adopts {
                    true => FileSet { files: given[slot].clone(), ..FileSet::default() },
                    false => write(files, output, rows[slot].clone()),
                }));
            }
        }
        "tally" if rows[0] != rows[1] => return Err(Code::Internal.because("half a plan was read")),
        "tally" => returned.push(Some(write(files, 0, [&rows[2][..], &rows[0]].concat()))),
        "send" => {
            let sent = (!rows[0].is_empty()).then(|| write(files, 0, rows[0].clone()));
            finished.parcels.push(Parcel { contents: sent.map(parcel::Contents::Rows) });
        }
        _ => returned.push(Some(write(files, 0, vec![rows[0].first().unwrap_or(&0) + 1]))),
    }
    let written = |returned| Written { returned, ..Written::default() };
    finished.outputs =
        returned.into_iter().map(|it| RunOutput { written: it.map(written) }).collect();
    if let ("tally", [_, table]) = (job.function.local.as_str(), &job.outputs[..]) {
        let merge =
            |mirror: &Mirror| mirror.merge(table, &layout::run_output(job.attempt, 1), &rows[0]);
        finished.outputs.push(RunOutput { written: mirror.as_ref().map(merge).transpose()? });
    }
    Ok(finished)
}

fn files_of(parameter: &Parameter) -> Vec<DataFile> {
    let files = |rows: &Rows| match rows {
        Rows::Files(set) => set.files.clone(),
        Rows::Contents(_) => unreachable!("every table that is read here is plain"),
    };
    parameter.frames.iter().filter_map(|frame| frame.rows.as_ref()).flat_map(files).collect()
}
