//! A whole cluster from one seed: real leaders, in a simulated world that misbehaves.
//!
//! The catalog, planner, scheduler, journal, resolver, collector, batch policy, one `Merge` table and
//! the rule by which a destination takes a delivery are the product's own. Workers, the log, other
//! data files, the source, destinations, the network and the clock are stand-ins that move one step
//! at a time, in an order that the seed picks.
//! An auditor sees only what the log holds, as a user would.
//!
//! `SEEDS=7..8 cargo test -p tabletide-coordinator promises` replays seed 7.

mod auditor;
mod leader;
mod log;
mod mirror;
mod operator;
mod outside;
mod pipeline;
mod reader;
mod story;
mod upkeep;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::world::World;

const STEPS_WITH_FAULTS: usize = 2500;

/// How often each kind of thing happened.
#[derive(Debug, Default, PartialEq)]
struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    fn note(&mut self, what: &'static str) {
        self.add(what, 1);
    }

    fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }
}

/// What the seeds must run into between them, or they prove less than they seem to.
const HAZARDS: [&str; 24] = [
    "S1: a write landed, and its leader never knew",
    "S2: a deposed leader was refused",
    "S2: a report of an ended epoch or attempt",
    "E1: a restore",
    "E2: a file collected",
    "E2: a version expired",
    "E3: a reset under a running plan",
    "E4: a plan started again",
    "E4: a table taken over",
    "E5: slots shifted under a waiting batch",
    "E6: a merge committed during a compaction",
    "E6: a compaction installed under a merge",
    "E7: a load joined an open batch",
    "E8: a load broke off",
    "E9: a stream stopped at a fork",
    "E10: a delivery found done",
    "E11: a prepared delivery ended by its successor",
    "E12: a confirmation failed",
    "E12: a delivery abandoned",
    "E13: a batch skipped",
    "E13: a recovery refused",
    "E14: a cut refused",
    "E15: too many workers lost",
    "E15: a stream kept through a change of leader",
];

/// Gives the digest of the log that it wrote.
fn simulate(seed: u64) -> (u64, Tally) {
    let mut world = World::new(seed);
    // It takes several merges to call for a compaction.
    let stretch = if world.outside.mirror.is_some() { 5 } else { 1 };
    (0..stretch * STEPS_WITH_FAULTS).for_each(|_| world.step_with_faults());
    world.heal_and_finish();
    if seed.is_multiple_of(8) {
        world.lose_the_log_and_restore();
    }
    world.into_outcome()
}

fn seeds() -> Range<u64> {
    let given = std::env::var("SEEDS").unwrap_or_else(|_| "0..200".to_owned());
    let (from, to) = given.split_once("..").expect("SEEDS is a range, such as 0..200");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn the_promises_hold_under_faults() {
    let mut total = Tally::default();
    for seed in seeds() {
        let outcome = catch_unwind(AssertUnwindSafe(|| simulate(seed)));
        let (_, tally) =
            outcome.unwrap_or_else(|_| panic!("replay with SEEDS={seed}..{}", seed + 1));
        tally.0.into_iter().for_each(|(what, count)| total.add(what, count));
    }
    println!("{total:#?}");
    if seeds().count() >= 200 {
        let missed: Vec<_> = HAZARDS.iter().filter(|it| !total.0.contains_key(*it)).collect();
        assert!(missed.is_empty(), "no seed met {missed:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    // One has a restore, and the other a mirror.
    assert_eq!([8, 21].map(simulate), [8, 21].map(simulate));
    assert_ne!(simulate(8).0, simulate(9).0);
}
