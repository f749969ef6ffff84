//! Someone who gives commands at any moment, sensible or not.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use tabletide_catalog::{Catalog, Command, RegisterMode, Resets};
use tabletide_common::ids::PlanId;
use tabletide_proto::stored::{Connection, Retention};

use super::leader::vault;
use super::pipeline::{SYSTEM, declare};
use crate::simulation::name;

/// Those that are never deleted.
pub(super) const LASTING: [&str; 4] = ["a/feed", "b/tally", "c/send", "d/send"];
const COUNTERS: [&str; 2] = ["b/count", "b/recount"];

pub(super) fn set_up(code: u64) -> Vec<Command> {
    let sealed_spec = vault().seal("{}").unwrap();
    let connection = Connection { system: SYSTEM.to_owned(), sealed_spec, ..Connection::default() };
    let collections = ["a", "b", "c", "d"].map(|name| Command::SaveCollection {
        name: name.to_owned(),
        connection: Some(connection.clone()),
        mode: RegisterMode::Create,
    });
    let functions = LASTING.iter().chain(&COUNTERS[..1]);
    let functions = functions.map(|name| register(name, code, Resets::default()));
    collections.into_iter().chain(functions).collect()
}

fn register(name: &str, code: u64, resets: Resets) -> Command {
    let (functions, mode) = (vec![declare(name, code)], RegisterMode::CreateOrUpdate);
    Command::Register { functions, mode, resets }
}

pub(super) fn reset_stage(code: u64) -> Command {
    register("a/feed", code, Resets { stage: true, ..Resets::default() })
}

pub(super) fn any_command(catalog: &Catalog, rng: &mut StdRng) -> Option<Command> {
    let (lasting, counter) = (*LASTING.choose(rng)?, *COUNTERS.choose(rng)?);
    let (feed, code) = (name("a/feed"), rng.random_range(0..1000));
    let unfinished = catalog.unfinished_plans().map(|plan| plan.id).choose(rng);
    let newest = catalog.plan_history().recent.last().map_or(1, |plan| plan.id.0);
    let recent = PlanId(newest.saturating_sub(rng.random_range(0..5)));
    Some(match rng.random_range(0..20) {
        0..3 => {
            Command::SetFunctionEnabled { function: name(lasting), enabled: rng.random_bool(0.8) }
        }
        3 => Command::SetStreamEnabled { stream: feed, enabled: rng.random_bool(0.7) },
        4..7 => register(lasting, code, Resets::default()),
        7 if rng.random_bool(0.3) => reset_stage(code),
        8 => Command::Cancel { plan: unfinished?, abandon: rng.random() },
        9..11 => Command::Recover(recent),
        11 => Command::Skip(feed),
        12..14 => Command::Trigger(name(counter)),
        14 => Command::Trigger(name(lasting)),
        15 => Command::DeleteFunction(name(counter)),
        16 => Command::DeleteTable(name("b/counts")),
        17 => register(counter, code, Resets { state: rng.random(), ..Resets::default() }),
        _ => {
            // A function that has never run holds no version back.
            let has_run = |it: &&str| !catalog.function(&name(it)).unwrap().cursors.is_empty();
            let table = *["debits", "credits", "b/ledger", "b/mirror", "b/counts"].choose(rng)?;
            let retention = Some(Retention { keep_versions: Some(1), keep_days: None });
            LASTING[1..]
                .iter()
                .all(has_run)
                .then(|| Command::Retain { table: name(table), retention })?
        }
    })
}
