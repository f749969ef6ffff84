//! Drives the real catalog and resolver with no actor, worker or clock.

mod cluster;
mod examples;
mod random_graphs;

use std::time::Duration;

use tabletide_catalog::{Catalog, Command, Declared, RegisterMode, Resets, RunSuccess, StepRef};
use tabletide_common::backoff::Backoff;
use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::selector::parse_reference;
use tabletide_common::{Code, Name, Result, Timestamp};
use tabletide_proto::stored::{
    Checkpoint, DataFile, Definition, FileSet, HistorySealed, Input, Output, Receipt, Record,
    Segment, Written,
};
use tabletide_proto::worker::frame::Rows;
use tabletide_table::Store;

use crate::log::codec;
use crate::read::{Archive, JobDraft, Private, ResolvedJob};

const BACKOFF: Backoff = Backoff { min: Duration::from_secs(60), max: Duration::from_secs(1800) };

/// A catalog with its log and its store. Rows are stood in for by the names of files.
struct World {
    catalog: Catalog,
    checkpoint: Checkpoint,
    log: Vec<Record>,
    now: Timestamp,
    store: Store,
    archive: Archive,
    _folder: tempfile::TempDir,
}

/// A run that has been dispatched.
struct Started {
    step: StepRef,
    attempt: Attempt,
    resolved: ResolvedJob,
}

impl World {
    /// With the collections `a` and `b`.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::local(folder.path()).unwrap();
        let mut world = Self {
            catalog: Catalog::restore(Checkpoint::default(), BACKOFF),
            checkpoint: Checkpoint::default(),
            log: Vec::new(),
            now: Timestamp(0),
            archive: Archive::new(store.clone()),
            store,
            _folder: folder,
        };
        world.execute(Command::StartTerm).unwrap();
        for name in ["a", "b"] {
            let mode = RegisterMode::Create;
            world
                .execute(Command::SaveCollection { name: name.into(), connection: None, mode })
                .unwrap();
        }
        world
    }

    fn execute(&mut self, command: Command) -> Result<Receipt> {
        let outcome = self.catalog.execute(command, "", self.now)?;
        self.log.extend(outcome.record);
        Ok(outcome.receipt)
    }

    fn register(&mut self, functions: Vec<Declared>) -> Result<Receipt> {
        let (mode, resets) = (RegisterMode::CreateOrUpdate, Resets::default());
        self.execute(Command::Register { functions, mode, resets })
    }

    fn trigger(&mut self, function: &Name) -> PlanId {
        self.execute(Command::Trigger(function.clone())).unwrap().plan.unwrap()
    }

    async fn start(&mut self, step: StepRef) -> Started {
        self.execute(Command::StartRun { step, worker: "worker".into() }).unwrap();
        let view = self.catalog.step(step).unwrap();
        let attempt = view.step.run.as_ref().unwrap().attempt;
        let draft = JobDraft::new(step.plan, attempt, &view, Ok(Private::default()));
        Started { step, attempt, resolved: draft.resolve(&self.archive).await.unwrap() }
    }

    /// `outputs` names a file for each table, or none for Python's `None`.
    fn succeed(&mut self, run: &Started, outputs: &[Option<String>]) -> Result<Receipt> {
        let consumed = &run.resolved.consumed;
        let written = |path: &String| Written { returned: rows(path), ..Written::default() };
        let success = RunSuccess {
            outputs: outputs.iter().map(|path| path.as_ref().map(written)).collect(),
            cursors: consumed.cursors.clone(),
            backlog: consumed.backlog,
            ..RunSuccess::default()
        };
        let (step, attempt, reads) = (run.step, run.attempt, consumed.reads.clone());
        self.execute(Command::FinishRun { step, attempt, reads, outcome: Ok(success) })
    }

    fn fail(&mut self, run: &Started) -> Result<Receipt> {
        let outcome = Err(Code::FunctionFailed.because("boom").into());
        self.execute(Command::FinishRun {
            step: run.step,
            attempt: run.attempt,
            reads: Vec::new(),
            outcome,
        })
    }

    async fn seal_and_checkpoint(&mut self, keep: usize) {
        let path = format!("history/{}", self.catalog.checkpoint().counters.clock.0);
        self.seal(self.catalog.prepare_segment(path.clone(), keep, self.now)).await;
        self.seal(self.catalog.prepare_index(format!("{path}-index"), 2)).await;
        self.checkpoint = self.catalog.checkpoint();
        self.log.clear();
    }

    async fn seal(&mut self, prepared: Option<(Segment, HistorySealed)>) {
        if let Some((segment, sealed)) = prepared {
            codec::put(&self.store, &sealed.segment.path, segment).await.unwrap();
            self.execute(Command::SealHistory(sealed)).unwrap();
        }
    }

    /// Loses memory and all workers. What is stored must give the same catalog back.
    fn restart(&mut self) {
        let checkpoint = codec::decode("checkpoint", &codec::encode(&self.checkpoint)).unwrap();
        let mut catalog = Catalog::restore(checkpoint, BACKOFF);
        for record in &self.log {
            catalog.replay(codec::decode("record", &codec::encode(record)).unwrap()).unwrap();
        }
        assert_eq!(catalog.checkpoint(), self.catalog.checkpoint());
        self.catalog = catalog;
        self.execute(Command::StartTerm).unwrap();
        let (worker, keeps) = ("worker".into(), Default::default());
        self.execute(Command::Relieve { worker, keeps, was_lost: false }).unwrap();
    }

    /// The file of a table's newest version with data.
    fn head(&self, table: &Name) -> Option<String> {
        let returned = self.catalog.table(table).unwrap().head.as_ref()?.returned.as_ref()?;
        Some(returned.files[0].path.clone())
    }
}

impl Started {
    /// The file of each frame of each parameter, leaving out `None`.
    fn given(&self) -> Vec<Vec<String>> {
        let path = |rows: &Rows| match rows {
            Rows::Files(files) => files.files[0].path.clone(),
            Rows::Contents(contents) => contents.manifest.path.clone(),
        };
        let parameters = self.resolved.job.parameters.iter();
        parameters
            .map(|given| {
                given.frames.iter().filter_map(|frame| frame.rows.as_ref()).map(path).collect()
            })
            .collect()
    }
}

fn rows(path: &str) -> FileSet {
    FileSet {
        files: vec![DataFile { path: path.into(), rows: 1, ..DataFile::default() }],
        ..FileSet::default()
    }
}

/// A bare name belongs to the collection `a`.
fn name(text: &str) -> Name {
    Name::parse_table(text, "a").unwrap()
}

fn function(function: &str, inputs: &[&str], triggers: &[&str], outputs: &[&str]) -> Declared {
    let input = |text: &&str| {
        let (table, selector) = parse_reference(text, "a").unwrap();
        Input { table, selector: selector.to_string() }
    };
    let definition = Definition {
        inputs: inputs.iter().map(input).collect(),
        trigger_tables: triggers.iter().map(|table| name(table)).collect(),
        outputs: outputs
            .iter()
            .map(|table| Output { table: name(table), ..Output::default() })
            .collect(),
        ..Definition::default()
    };
    Declared { name: name(function), definition }
}
