//! Runs a function: file sets in, a runner in between, durable file sets out.

use std::time::Duration;

use futures::future::try_join_all;
use tabletide_common::{Code, Error, Result, layout};
use tabletide_proto::stored::{Failure, FileSet, ModeKind, Written};
use tabletide_proto::worker::{OutputTable, RunFinished, RunJob, RunOutput};
use tabletide_table::{Change, Given, Store};
use tokio::sync::oneshot;

use super::catching_panics;
use super::frames::{Frames, Lent};
use crate::Shared;
use crate::log_file::{LogFile, Mask};
use crate::runner::{Needs, protocol};

/// By parameter, then by frame.
type Inputs = Vec<Vec<Option<Lent>>>;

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
    let mut inputs = Inputs::new();
    for parameter in &job.parameters {
        let mut lent = Vec::new();
        for frame in &parameter.frames {
            lent.push(frames.lend(frame).await?);
        }
        inputs.push(lent);
    }
    let returned = call(shared, job, &frames, &inputs, log).await?;
    frames.runner_is_done();

    let (frames, inputs) = (&frames, &inputs);
    let outputs = job.outputs.iter().zip(returned.outputs).enumerate();
    let outputs = outputs.map(|(index, (table, output))| async move {
        let prefix = layout::run_output(job.attempt, index);
        let returned = match output {
            None => return Ok(RunOutput { written: None }),
            Some(protocol::Output::File(file)) => frames.keep(&file, &prefix).await?,
            Some(protocol::Output::Adopt(parameter, frame)) => adopt(inputs, parameter, frame)?,
        };
        let written = write(&shared.store, table, returned, inputs, &prefix).await;
        written
            .map(|written| RunOutput { written: Some(written) })
            .map_err(|error| error.about(&table.name))
    });
    let outputs = try_join_all(outputs).await?;
    Ok(RunFinished {
        attempt: job.attempt,
        failure: None,
        outputs,
        attributes: returned.attributes,
    })
}

async fn call(
    shared: &Shared,
    job: &RunJob,
    frames: &Frames<'_>,
    inputs: &Inputs,
    log: &LogFile,
) -> Result<protocol::Returned, Failure> {
    let bundle = shared.scratch.bundle(&shared.store, &job.code_hash).await?;
    let needs = Needs {
        code_hash: job.code_hash.clone(),
        requirements: job.requirements.clone(),
        secrets: job.secrets.clone().into_iter().collect(),
        memory_bytes: job.memory_bytes.unwrap_or_else(|| shared.runners.default_memory_bytes()),
    };
    let inputs = job.parameters.iter().zip(inputs).map(|(parameter, lent)| protocol::Input {
        many: parameter.many,
        frames: lent.iter().map(|lent| lent.as_ref().map(|lent| &lent.local)).collect(),
    });
    let request = protocol::Run {
        bundle: &bundle,
        file: &job.file,
        function: &job.function.local,
        output_dir: frames.output_dir(),
        inputs: inputs.collect(),
        attributes: &job.attributes,
        memory_bytes: needs.memory_bytes,
    };
    let returned = shared.runners.call(needs, &request, Some(log)).await?;
    if returned.outputs.len() != job.outputs.len() {
        let (returned, registered) = (returned.outputs.len(), job.outputs.len());
        return Err(Code::FunctionFailed
            .because(format!(
                "its code has {returned} output(s), and it was registered with {registered}"
            ))
            .fix("Its decorator must give the same tables here as where it was registered.")
            .into());
    }
    Ok(returned)
}

fn adopt(inputs: &Inputs, parameter: usize, frame: usize) -> Result<FileSet> {
    let lent = inputs.get(parameter).and_then(|frames| frames.get(frame)?.as_ref());
    lent.map(|lent| lent.stored.clone())
        .ok_or_else(|| Code::Internal.because("the runner returned an input that it lacks"))
}

/// Works out what the table holds once it has taken in `returned`.
async fn write(
    store: &Store,
    table: &OutputTable,
    returned: FileSet,
    inputs: &Inputs,
    prefix: &str,
) -> Result<Written> {
    if table.mode.kind() == ModeKind::Replace {
        return Ok(Written { bytes: returned.bytes(), returned, contents: None });
    }
    let mut given = Given::default();
    for input in inputs.iter().flatten().flatten() {
        given.add(&input.stored, input.local.preface.is_some())?;
    }
    let change = Change { base: table.base.as_ref(), returned, given: &given, prefix };
    let changed = match table.mode.kind() {
        ModeKind::Merge => store.merge(change, &table.mode.keys, table.afresh).await?,
        _ => store.append(change).await?,
    };
    Ok(Written {
        returned: changed.returned,
        contents: Some(changed.contents),
        bytes: changed.written_bytes + changed.adopted_bytes,
    })
}

fn timed_out(job: &RunJob, timeout: Duration) -> Error {
    Code::RunTimeout
        .because(format!("it did not finish within {}", humantime::format_duration(timeout)))
        .fix(format!(
            "Allow more with `tdk fn update {} --run-timeout TIME`.",
            job.function.flags()
        ))
}
