//! Turns a step into a job: each input's selector becomes file sets.

use std::collections::{BTreeMap, HashMap};

use prost::Message;
use tabletide_catalog::{InputView, StepView};
use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::limits::{self, VERSIONS_PER_RUN};
use tabletide_common::selector::Selector;
use tabletide_common::{Name, Result};
use tabletide_proto::stored::{Cursor, FileSet, Input, Version, VersionRef};
use tabletide_proto::worker::{Frame, Parameter, RunJob};

use super::{Archive, Timeline};

/// A job without its parameters, and all that is needed to work them out away from the catalog.
pub(crate) struct JobDraft {
    job: RunJob,
    secrets: Result<HashMap<String, String>>,
    /// For a stream publisher: the batch's rows, by slot.
    slots: Vec<Vec<FileSet>>,
    inputs: Vec<(Input, InputView)>,
}

pub(crate) struct ResolvedJob {
    pub job: RunJob,
    pub consumed: Consumed,
}

/// What a run was given, to be committed with its result.
#[derive(Default)]
pub(crate) struct Consumed {
    pub reads: Vec<VersionRef>,
    pub cursors: Vec<Cursor>,
    /// Versions were left over for `NEW`.
    pub backlog: bool,
}

impl JobDraft {
    pub(crate) fn new(
        plan: PlanId,
        attempt: Attempt,
        view: &StepView<'_>,
        secrets: Result<HashMap<String, String>>,
    ) -> Self {
        let definition = &view.function.definition;
        let job = RunJob {
            plan,
            attempt,
            function: view.function.name.clone(),
            file: definition.file.clone(),
            code_hash: definition.code_hash.clone(),
            requirements: definition.options.requirements.clone(),
            timeout_secs: definition.options.timeout_secs_or_default(),
            memory_bytes: definition.options.memory_bytes,
            attributes: view.function.attributes.clone(),
            outputs: definition.output_tables().cloned().collect(),
            ..RunJob::default()
        };
        // Waiting rows follow their table by name, wherever an update has moved its slot.
        let rows_of = |table: &String| {
            let rows = view.batch().into_iter().flat_map(|batch| &batch.rows);
            rows.filter(|rows| rows.table == *table).map(|rows| rows.rows.clone()).collect()
        };
        let slots =
            definition.stream.iter().flat_map(|stream| &stream.slots).map(rows_of).collect();
        let inputs =
            definition.inputs.iter().map(|input| (input.clone(), view.input(input))).collect();
        Self { job, secrets, slots, inputs }
    }

    pub(crate) fn attempt(&self) -> Attempt {
        self.job.attempt
    }

    pub(crate) async fn resolve(self, archive: &Archive) -> Result<ResolvedJob> {
        let Self { mut job, secrets, slots, inputs } = self;
        job.secrets = secrets?;
        for sets in slots {
            let frames = tabletide_table::concat(sets)?.map(|rows| Frame { rows: Some(rows) });
            job.parameters.push(Parameter { many: true, frames: frames.into_iter().collect() });
        }

        let mut sources = Vec::new();
        for (Input { table, selector }, view) in inputs {
            let cursor = view.cursor;
            let timeline = Timeline::of_input(archive, view);
            sources.push(Source { table, selector: selector.parse()?, timeline, cursor });
        }
        let mut consumed = Consumed::default();
        let new = take_new(&sources, &mut consumed).await?;
        for source in &sources {
            let versions = source.select(&new).await?;
            let frames = versions.into_iter().map(|version| source.read(version, &mut consumed));
            let many = !matches!(source.selector, Selector::One(_));
            job.parameters.push(Parameter { many, frames: frames.collect() });
        }
        consumed.reads.sort_by_key(|read| (read.table_id, read.number));
        consumed.reads.dedup();

        limits::check_size("the list of input files", job.encoded_len(), limits::MESSAGE_BYTES / 2)
            .map_err(|error| error.fix("Select fewer versions, or read the table at NEW."))?;
        Ok(ResolvedJob { job, consumed })
    }
}

struct Source<'a> {
    table: Name,
    selector: Selector,
    timeline: Timeline<'a>,
    cursor: u64,
}

impl Source<'_> {
    async fn select(&self, new: &BTreeMap<&Name, Vec<Version>>) -> Result<Vec<Option<Version>>> {
        match &self.selector {
            Selector::One(point) => Ok(vec![self.timeline.point(*point).await?]),
            Selector::List(points) => {
                let mut versions = Vec::new();
                for point in points {
                    versions.push(self.timeline.point(*point).await?);
                }
                Ok(versions)
            }
            Selector::Range(from, to) => self.timeline.range(*from, *to).await,
            Selector::New => Ok(new[&self.table].iter().cloned().map(Some).collect()),
        }
    }

    fn read(&self, version: Option<Version>, consumed: &mut Consumed) -> Frame {
        let Some(Version { table, data_number, holds: Some(rows), .. }) = version else {
            return Frame { rows: None };
        };
        consumed.reads.push(VersionRef {
            table: self.table.clone(),
            table_id: table,
            number: data_number,
        });
        Frame { rows: Some(rows) }
    }
}

/// What each `NEW` input gets. If there is too much, all are cut before the same commit, so that
/// the function still sees whole plans.
async fn take_new<'a>(
    sources: &'a [Source<'_>],
    consumed: &mut Consumed,
) -> Result<BTreeMap<&'a Name, Vec<Version>>> {
    let limit = VERSIONS_PER_RUN as usize;
    let mut new = BTreeMap::new();
    for source in sources.iter().filter(|source| source.selector == Selector::New) {
        new.insert(&source.table, source.timeline.after(source.cursor, limit + 1).await?);
    }
    let mut commits: Vec<_> = new.values().flatten().map(|version| version.committed_at).collect();
    commits.sort_unstable();
    if let Some(&first_left) = commits.get(limit) {
        consumed.backlog = true;
        new.values_mut().for_each(|versions| versions.retain(|v| v.committed_at < first_left));
    }
    let last_taken = new.values().filter_map(|versions| versions.last());
    consumed.cursors =
        last_taken.map(|last| Cursor { table: last.table, ordinal: last.ordinal }).collect();
    Ok(new)
}
