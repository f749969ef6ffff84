//! Runs a function: file sets in, a runner in between, durable file sets out.

use std::time::Duration;

use futures::future::try_join_all;
use tabletide_common::{Code, Error, Result, layout};
use tabletide_proto::stored::parcel::Contents;
use tabletide_proto::stored::{Failure, FileSet, ModeKind, Parcel, Written};
use tabletide_proto::worker::frame::Rows;
use tabletide_proto::worker::{Frame, OutputTable, Parameter, RunFinished, RunJob, RunOutput};
use tabletide_table::{Change, Given, Store};
use tabletide_telemetry::trace::{self, TRACED};
use tokio::sync::oneshot;
use tracing::{Instrument, Span, info_span};

use super::frames::{Frames, Lent};
use super::{catching_panics, fetch};
use crate::Shared;
use crate::log_file::{LogFile, Mask};
use crate::runner::{Needs, protocol};

/// What one parameter gets.
struct Input {
    /// A list of frames, not one.
    many: bool,
    frames: Vec<Option<Lent>>,
    /// The runner makes a frame of each.
    files: Vec<protocol::SourceFile>,
}

pub(super) async fn run(
    shared: &Shared,
    job: RunJob,
    cancelled: oneshot::Receiver<()>,
) -> RunFinished {
    let mask = Mask::new(job.secrets.values());
    let log =
        LogFile::new(shared.store.clone(), layout::run_log(job.plan, job.attempt), mask.clone());
    let timeout = Duration::try_from_secs_f64(job.timeout_secs).unwrap_or(Duration::MAX);
    // Whichever branch loses is dropped, and a dropped runner is killed.
    let result = tokio::select! {
        result = catching_panics(execute(shared, &job, &log)) => result,
        () = tokio::time::sleep(timeout) => Err(timed_out(&job, timeout).into()),
        Ok(()) = cancelled => Err(Code::Cancelled.because("the run was stopped").into()),
    };
    let finished = result.unwrap_or_else(|Failure { code, cause, fix, traceback }| {
        if traceback.is_none() {
            log.note(format_args!("{code}: {cause}"));
        }
        let (cause, traceback) = (mask.apply(&cause), traceback.map(|text| mask.apply(&text)));
        let failure = Some(Failure { code, cause, fix, traceback });
        RunFinished { attempt: job.attempt, failure, ..RunFinished::default() }
    });
    log.finish().await;
    finished
}

async fn execute(shared: &Shared, job: &RunJob, log: &LogFile) -> Result<RunFinished, Failure> {
    let mut frames = Frames::new(shared)?;
    let mut inputs = Vec::new();
    let mut source_memory = None;
    if let Some(fetch) = &job.fetch {
        let harvest = fetch::run(shared, job, fetch, frames.output_dir(), log);
        let harvest = harvest.instrument(info_span!(target: TRACED, "fetch")).await?;
        source_memory = harvest.memory;
        for fetch::Slot { rows, files } in harvest.slots {
            let many = rows.is_none();
            let rows = rows.map(|rows| Frame { rows: Some(Rows::Files(rows)), ..Frame::default() });
            inputs.push(Input { many, frames: frames.lend_all(rows.as_slice()).await?, files });
        }
    }
    for Parameter { many, frames: given } in &job.parameters {
        let lent = frames.lend_all(given).instrument(info_span!(target: TRACED, "load")).await?;
        inputs.push(Input { many: *many, frames: lent, files: Vec::new() });
    }
    let returned = call(shared, job, &frames, &inputs, log);
    let returned = returned.instrument(info_span!(target: TRACED, "runner")).await?;
    frames.runner_is_done();

    let stored = keep(shared, job, &frames, &inputs, returned);
    let finished = stored.instrument(info_span!(target: TRACED, "store")).await?;
    Ok(RunFinished { source_memory, ..finished })
}

/// Makes what the function returned durable.
async fn keep(
    shared: &Shared,
    job: &RunJob,
    frames: &Frames<'_>,
    inputs: &[Input],
    returned: protocol::Returned,
) -> Result<RunFinished> {
    let stored = returned.outputs.into_iter().enumerate().map(|(index, output)| async move {
        let prefix = layout::run_output(job.attempt, index);
        Ok::<_, Error>(match output {
            None => None,
            Some(protocol::Output::File(file)) => {
                Some(Contents::Rows(frames.keep(&file, &prefix).await?))
            }
            Some(protocol::Output::Adopt(parameter, frame)) => {
                Some(Contents::Rows(adopt(inputs, parameter, frame)?))
            }
            Some(protocol::Output::Encoded(file)) => {
                Some(Contents::File(frames.keep_encoded(&file, &prefix).await?))
            }
        })
    });
    let (attempt, attributes) = (job.attempt, returned.attributes);
    let mut finished = RunFinished { attempt, attributes, ..RunFinished::default() };
    if job.outputs.is_empty() {
        let parcels = try_join_all(stored).await?.into_iter();
        finished.parcels = parcels.map(|contents| Parcel { contents }).collect();
        return Ok(finished);
    }
    let outputs =
        job.outputs.iter().zip(stored).enumerate().map(|(index, (table, stored))| async move {
            let Some(Contents::Rows(returned)) = stored.await? else {
                return Ok(RunOutput::default());
            };
            let prefix = layout::run_output(attempt, index);
            let written = write(&shared.store, table, returned, inputs, &prefix).await;
            written
                .map(|written| RunOutput { written: Some(written) })
                .map_err(|error| error.about(&table.name))
        });
    finished.outputs = try_join_all(outputs).await?;
    Ok(finished)
}

async fn call(
    shared: &Shared,
    job: &RunJob,
    frames: &Frames<'_>,
    inputs: &[Input],
    log: &LogFile,
) -> Result<protocol::Returned, Failure> {
    let bundle = shared.scratch.bundle(&shared.store, &job.code_hash).await?;
    let needs = Needs {
        code_hash: job.code_hash.clone(),
        requirements: job.requirements.clone(),
        secrets: job.secrets.clone().into_iter().collect(),
        memory_bytes: job.memory_bytes.unwrap_or_else(|| shared.runners.default_memory_bytes()),
    };
    let inputs = inputs.iter().map(|Input { many, frames, files }| protocol::Input {
        many: *many,
        frames: frames.iter().map(|lent| lent.as_ref().map(|lent| &lent.local)).collect(),
        files,
    });
    let request = protocol::Run {
        bundle: &bundle,
        file: &job.file,
        function: &job.function.local,
        output_dir: frames.output_dir(),
        inputs: inputs.collect(),
        attributes: &job.attributes,
        memory_bytes: needs.memory_bytes,
        traceparent: trace::traceparent(&Span::current()),
    };
    let returned = shared.runners.call(needs, &request, Some(log)).await?;
    let registered = job.outputs.len() + job.parcels as usize;
    if returned.outputs.len() != registered {
        let returned = returned.outputs.len();
        return Err(Code::FunctionFailed
            .because(format!(
                "its code has {returned} output(s), and it was registered with {registered}"
            ))
            .fix("Its decorator must give the same tables here as where it was registered.")
            .into());
    }
    Ok(returned)
}

fn adopt(inputs: &[Input], parameter: usize, frame: usize) -> Result<FileSet> {
    let lent = inputs.get(parameter).and_then(|input| input.frames.get(frame)?.as_ref());
    lent.map(|lent| lent.stored.clone())
        .ok_or_else(|| Code::Internal.because("the runner returned an input that it lacks"))
}

/// Works out what the table holds once it has taken in `returned`.
async fn write(
    store: &Store,
    table: &OutputTable,
    returned: FileSet,
    inputs: &[Input],
    prefix: &str,
) -> Result<Written> {
    if table.mode.kind() == ModeKind::Replace {
        return Ok(Written { bytes: returned.bytes(), returned, contents: None });
    }
    let mut given = Given::default();
    for input in inputs.iter().flat_map(|input| &input.frames).flatten() {
        given.add(&input.stored, input.local.preface.is_some())?;
    }
    let change = Change { base: table.base.as_ref(), returned, given: &given, prefix };
    let changed = match table.mode.kind() {
        ModeKind::Merge => store.merge(change, &table.mode.keys, table.afresh).await?,
        _ => store.append(change).await?,
    };
    Ok(changed.into())
}

fn timed_out(job: &RunJob, timeout: Duration) -> Error {
    Code::RunTimeout
        .because(format!("it did not finish within {}", humantime::format_duration(timeout)))
        .fix(format!(
            "Allow more with `tdk fn update {} --run-timeout TIME`.",
            job.function.flags()
        ))
}
