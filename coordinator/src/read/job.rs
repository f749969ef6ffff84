//! Turns a step into a job: each input's selector becomes file sets.

use std::collections::HashMap;

use prost::Message;
use tabletide_catalog::{InputView, StepView};
use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::{Result, limits};
use tabletide_proto::stored::{FileSet, Input, Table};
use tabletide_proto::worker::frame::Rows;
use tabletide_proto::worker::{Fetch, Frame, OpenConnection, OutputTable, Parameter, RunJob};

use super::Archive;
use super::inputs::{self, Consumed};

/// A job without its parameters, and all that is needed to work them out away from the catalog.
pub(crate) struct JobDraft {
    job: RunJob,
    private: Result<Private>,
    /// For a stream publisher: the batch's rows, by slot.
    slots: Vec<Vec<FileSet>>,
    frame_per_schema: bool,
    /// The run starts an output, or a destination that merges, afresh.
    rebuilds: bool,
    inputs: Vec<(Input, InputView)>,
}

/// What the catalog holds of a function only in encrypted form.
#[derive(Default)]
pub(crate) struct Private {
    pub secrets: HashMap<String, String>,
    pub requirements: Option<String>,
    /// For a publisher.
    pub connection: Option<OpenConnection>,
}

pub(crate) struct ResolvedJob {
    pub job: RunJob,
    pub consumed: Consumed,
}

impl JobDraft {
    pub(crate) fn new(
        plan: PlanId,
        attempt: Attempt,
        view: &StepView<'_>,
        private: Result<Private>,
    ) -> Self {
        let definition = &view.function.definition;
        let job = RunJob {
            plan,
            attempt,
            function: view.function.name.clone(),
            file: definition.file.clone(),
            code_hash: definition.code_hash.clone(),
            timeout_secs: definition.options.timeout_secs_or_default(),
            memory_bytes: definition.options.memory_bytes,
            attributes: view.function.attributes.clone(),
            outputs: view.outputs().map(output_table).collect(),
            fetch: definition.source.clone().map(|source| Fetch {
                source,
                memory: view.function.source_memory.clone(),
                connection: OpenConnection::default(),
            }),
            parcels: definition.destination.as_ref().map_or(0, |it| it.slots.len() as u32),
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
        let frame_per_schema = definition.stream.as_ref().is_some_and(|it| it.frame_per_schema);
        let merges = definition.destination.as_ref().is_some_and(|it| it.merges);
        let rebuilds = (merges && view.function.rebuilt) || job.outputs.iter().any(|it| it.afresh);
        Self { job, private, slots, frame_per_schema, rebuilds, inputs }
    }

    pub(crate) fn attempt(&self) -> Attempt {
        self.job.attempt
    }

    pub(crate) async fn resolve(self, archive: &Archive) -> Result<ResolvedJob> {
        let Self { mut job, private, slots, frame_per_schema, rebuilds, inputs } = self;
        let Private { secrets, requirements, connection } = private?;
        (job.secrets, job.requirements) = (secrets, requirements);
        job.fetch =
            job.fetch.zip(connection).map(|(fetch, connection)| Fetch { connection, ..fetch });
        for sets in slots {
            let mut frames = Vec::new();
            for run in sets.chunk_by(|a, b| !frame_per_schema || a.schema == b.schema) {
                let rows = tabletide_table::concat(run.to_vec())?.map(Rows::Files);
                frames.push(Frame { rows, ..Frame::default() });
            }
            job.parameters.push(Parameter { many: true, frames });
        }
        let (parameters, mut consumed) = inputs::resolve(archive, inputs, rebuilds).await?;
        job.parameters.extend(parameters);
        let bases = job.outputs.iter().filter_map(|output| output.base.as_ref());
        consumed.absorbed = bases.flat_map(|base| base.rewrites.clone()).collect();

        limits::check_size("the list of input files", job.encoded_len(), limits::MESSAGE_BYTES / 2)
            .map_err(|error| error.fix("Select fewer versions, or read the table at NEW."))?;
        Ok(ResolvedJob { job, consumed })
    }
}

fn output_table(table: &Table) -> OutputTable {
    OutputTable {
        name: table.name.clone(),
        mode: table.mode.clone(),
        base: table.contents().filter(|_| !table.afresh).cloned(),
        afresh: table.afresh,
    }
}
