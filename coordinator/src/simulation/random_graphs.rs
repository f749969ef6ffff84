//! Random graphs and random events, against a model that knows nothing of pins, steps or cursors.
//!
//! The model keeps each table as a list of files. At each commit it works out by brute force who
//! should have run and what each should have been given, and compares.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tabletide_catalog::{Command, Declared};
use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::{Code, Name};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::plan_event::Change;
use tabletide_proto::stored::{Definition, PlanEvent, PlanStatus, StepStatus};

use super::{Started, World, function};

const SEEDS: u64 = 60;
const EVENTS: usize = 250;

type Tables = BTreeMap<Name, Vec<String>>;

#[derive(Default)]
struct Model {
    functions: BTreeMap<Name, Definition>,
    disabled: BTreeSet<Name>,
    tables: Tables,
    /// The tables and the disabled functions when each plan last started.
    at_start: BTreeMap<PlanId, (Tables, BTreeSet<Name>)>,
    runs: BTreeMap<Attempt, Ran>,
    /// What committed runs have had through `NEW`, by function and table.
    consumed: BTreeMap<(Name, Name), Vec<String>>,
}

struct Ran {
    given: Vec<Vec<String>>,
    outputs: Vec<Option<String>>,
}

struct Simulation {
    rng: StdRng,
    world: World,
    model: Model,
    running: Vec<Started>,
    /// How much of the log the model has seen.
    seen: usize,
    plans: Vec<PlanId>,
    reused: usize,
}

#[tokio::test]
async fn plans_agree_with_a_simple_model() {
    let (mut versions, mut reused) = (0, 0);
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        for _ in 0..EVENTS {
            simulation.random_event().await;
            simulation.check();
        }
        simulation.drain().await;
        versions += simulation.model.tables.values().map(Vec::len).sum::<usize>();
        reused += simulation.reused;
    }
    assert!(versions > 1000 && reused > 10, "too tame: {versions} versions, {reused} reused steps");
}

/// Triggers point only at earlier functions; other inputs anywhere, so they form loops.
fn random_graph(rng: &mut StdRng) -> Vec<Declared> {
    let names: Vec<_> =
        (0..rng.random_range(3..9)).map(|n| format!("{}/f{n}", ["a", "b"][n % 2])).collect();
    let outputs: Vec<Vec<_>> = names
        .iter()
        .map(|name| (0..rng.random_range(1..3)).map(|n| format!("{name}_{n}")).collect())
        .collect();
    let declare = |(index, name): (usize, &String)| {
        let (mut inputs, mut triggers) = (Vec::new(), Vec::new());
        for (writer, table) in
            outputs.iter().enumerate().flat_map(|(n, own)| own.iter().map(move |t| (n, t)))
        {
            let triggered = writer < index && rng.random_bool(0.4);
            triggers.extend(triggered.then_some(table.as_str()));
            if rng.random_bool(if triggered { 0.8 } else { 0.15 }) {
                inputs.push(format!("{table}@{}", ["HEAD", "NEW"].choose(rng).unwrap()));
            }
        }
        let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
        function(
            name,
            &inputs,
            &triggers,
            &outputs[index].iter().map(String::as_str).collect::<Vec<_>>(),
        )
    };
    names.iter().enumerate().map(declare).collect()
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let (mut rng, mut world, mut model) =
            (StdRng::seed_from_u64(seed), World::new(), Model::default());
        let graph = random_graph(&mut rng);
        for Declared { name, definition } in &graph {
            model
                .tables
                .extend(definition.output_tables().map(|table| (table.clone(), Vec::new())));
            model.functions.insert(name.clone(), definition.clone());
        }
        world.register(graph).unwrap();
        Self { rng, world, model, running: Vec::new(), seen: 0, plans: Vec::new(), reused: 0 }
    }

    async fn random_event(&mut self) {
        let names: Vec<_> = self.model.functions.keys().cloned().collect();
        let name = names.choose(&mut self.rng).unwrap().clone();
        let recent =
            self.plans[self.plans.len().saturating_sub(4)..].choose(&mut self.rng).copied();
        // Commands on plans may be refused; a refusal must change nothing, which `check` sees to.
        match (self.rng.random_range(0..100), recent) {
            (0..9, _) if !self.model.disabled.contains(&name) => {
                self.plans.push(self.world.trigger(&name))
            }
            (9..17, Some(plan)) => drop(self.world.execute(Command::Recover(plan))),
            (17, Some(plan)) => drop(self.world.execute(Command::Cancel { plan, abandon: false })),
            (18, _) => self.world.restart(),
            (19, _) => {
                self.world.seal_and_checkpoint(self.rng.random_range(0..3)).await;
                self.seen = 0;
            }
            (20, _) => self.set_enabled(&name, false),
            (21..27, _) => self.set_enabled(&name, true),
            (27, _) => {
                let definition = self.model.functions.get_mut(&name).unwrap();
                definition.code_hash.push('x');
                self.world
                    .register(vec![Declared { name, definition: definition.clone() }])
                    .unwrap();
            }
            (28..64, _) => self.start_one().await,
            _ => self.finish_one(0.1),
        }
    }

    fn set_enabled(&mut self, name: &Name, enabled: bool) {
        self.model.disabled.remove(name);
        self.model.disabled.extend((!enabled).then(|| name.clone()));
        self.world
            .execute(Command::SetFunctionEnabled { function: name.clone(), enabled })
            .unwrap();
    }

    async fn start_one(&mut self) {
        let ready: Vec<_> = self.world.catalog.ready_steps().collect();
        if let Some(&step) = ready.choose(&mut self.rng) {
            self.running.push(self.world.start(step).await);
        }
    }

    /// Also runs that the catalog has given up on, which must be refused.
    fn finish_one(&mut self, failure_rate: f64) {
        if self.running.is_empty() {
            return;
        }
        let run = self.running.swap_remove(self.rng.random_range(0..self.running.len()));
        let awaited = self.world.catalog.awaits(run.step, run.attempt);
        let output = |index| self.rng.random_bool(0.85).then(|| format!("{}-{index}", run.attempt));
        let outputs: Vec<_> = (0..run.resolved.job.outputs.len()).map(output).collect();
        let fails = self.rng.random_bool(failure_rate);
        let result = if fails { self.world.fail(&run) } else { self.world.succeed(&run, &outputs) };
        assert_eq!(result.err().map(|error| error.code), (!awaited).then_some(Code::Stale));
        if awaited && !fails {
            self.model.runs.insert(run.attempt, Ran { given: run.given(), outputs });
        }
    }

    /// Once failures stop, every plan ends, and one more run of each reader leaves nothing unread.
    async fn drain(&mut self) {
        for name in self.model.functions.clone().keys() {
            self.set_enabled(name, true);
            self.check();
        }
        for (name, definition) in self.model.functions.clone() {
            self.run_until_idle().await;
            let before = self.model.tables.clone();
            self.world.trigger(&name);
            self.run_until_idle().await;
            for input in definition.inputs.iter().filter(|input| input.selector == "NEW") {
                assert_eq!(
                    self.model.consumed[&(name.clone(), input.table.clone())],
                    before[&input.table]
                );
            }
        }
    }

    async fn run_until_idle(&mut self) {
        while self.world.catalog.unfinished_plans().next().is_some() {
            self.start_one().await;
            assert!(!self.running.is_empty(), "a plan is stuck");
            self.finish_one(0.0);
            self.check();
        }
    }

    fn check(&mut self) {
        let Self { world, model, .. } = self;
        for event in world.log[self.seen..].iter().flat_map(|record| &record.events) {
            match &event.kind {
                Some(Kind::Plan(PlanEvent { id, change: Some(Change::Started(_)) })) => {
                    model.at_start.insert(*id, (model.tables.clone(), model.disabled.clone()));
                }
                Some(Kind::Plan(PlanEvent { id, change: Some(Change::Committed(_)) })) => {
                    let plan = world.catalog.plan(*id).unwrap();
                    self.reused += plan
                        .steps
                        .iter()
                        .filter(|step| step.status() == StepStatus::Reused)
                        .count();
                    let ran = plan
                        .steps
                        .iter()
                        .filter_map(|step| Some((&step.function, step.run.as_ref()?.attempt)));
                    model.commit(*id, &plan.trigger.function, &ran.collect::<Vec<_>>());
                }
                _ => {}
            }
        }
        self.seen = world.log.len();

        // No reader sees part of a plan: the model takes in a plan's versions all at once.
        for (table, files) in &model.tables {
            assert_eq!(world.head(table).as_ref(), files.last(), "{table}");
        }
        let running =
            world.catalog.unfinished_plans().filter(|plan| plan.status() == PlanStatus::Running);
        let mut held = BTreeSet::new();
        assert!(running.flat_map(|plan| &plan.steps).all(|step| held.insert(&step.function)));
    }
}

impl Model {
    fn commit(&mut self, plan: PlanId, root: &Name, ran: &[(&Name, Attempt)]) {
        let (before, disabled) = self.at_start[&plan].clone();
        let mut written = BTreeMap::new();
        for (name, attempt) in ran {
            let outputs = self.functions[name].output_tables().zip(&self.runs[attempt].outputs);
            written.extend(
                outputs.filter_map(|(table, file)| Some((table.clone(), (*name, file.clone()?)))),
            );
        }
        let enabled: Vec<_> =
            self.functions.keys().filter(|name| !disabled.contains(name)).collect();
        let is_triggered = |name: &Name| {
            self.functions[name].trigger_tables.iter().any(|t| written.contains_key(t))
        };
        let expected: Vec<_> =
            enabled.iter().copied().filter(|name| *name == root || is_triggered(name)).collect();
        let mut actual: Vec<_> = ran.iter().map(|(name, _)| *name).collect();
        actual.sort();
        assert_eq!(actual, expected, "each triggered function runs once in plan {plan}");

        let members = self.reachable(root, &enabled, false);
        let mut taken = Vec::new();
        for (name, attempt) in ran {
            let definition = &self.functions[name];
            let feeds = self.reachable(name, &members, true);
            for (input, given) in definition.inputs.iter().zip(&self.runs[attempt].given) {
                // In a loop, a step sees what this plan wrote only of a function that triggers it.
                let shows = |writer: &Name| {
                    let mut outputs = self.functions[writer].output_tables();
                    outputs.any(|table| definition.trigger_tables.contains(table))
                        || !feeds.contains(&writer)
                };
                let mut files = before[&input.table].clone();
                files.extend(
                    written
                        .get(&input.table)
                        .filter(|(writer, _)| shows(writer))
                        .map(|(_, file)| file.clone()),
                );
                let key = ((*name).clone(), input.table.clone());
                let from = match &*input.selector {
                    "NEW" => self.consumed.get(&key).map_or(0, Vec::len),
                    _ => files.len().saturating_sub(1),
                };
                assert_eq!(given, &files[from..], "{name} reading {} in plan {plan}", input.table);
                taken.extend((input.selector == "NEW").then(|| (key, given.clone())));
            }
        }
        for (key, files) in taken {
            self.consumed.entry(key).or_default().extend(files);
        }
        for (table, (_, file)) in written {
            self.tables.entry(table).or_default().push(file);
        }
    }

    /// `from`, and those of `among` that its outputs lead to through triggers, or any input too.
    fn reachable<'a>(&self, from: &'a Name, among: &[&'a Name], inputs_too: bool) -> Vec<&'a Name> {
        let feeds = |writer: &Name, reader: &Name| {
            let reader = &self.functions[reader];
            self.functions[writer].output_tables().any(|table| {
                reader.trigger_tables.contains(table)
                    || (inputs_too && reader.inputs.iter().any(|i| i.table == *table))
            })
        };
        let mut found = vec![from];
        while let Some(next) = among
            .iter()
            .find(|name| !found.contains(name) && found.iter().any(|writer| feeds(writer, name)))
        {
            found.push(next);
        }
        found
    }
}
