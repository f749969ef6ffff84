//! Runs a function: file sets in, a runner in between, durable file sets out.

use std::path::Path;
use std::time::Duration;

use futures::future::try_join_all;
use tabletide_common::{Code, Error, Result, layout};
use tabletide_proto::stored::{Failure, FileSet};
use tabletide_proto::worker::{Frame, RunFinished, RunJob};
use tabletide_table::Store;
use tokio::sync::oneshot;

use super::catching_panics;
use crate::Shared;
use crate::log_file::{LogFile, Mask};
use crate::runner::{Needs, protocol};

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
    let bundle = shared.scratch.bundle(&shared.store, &job.code_hash).await?;
    let output_dir = shared.scratch.temporary()?;
    let needs = Needs {
        code_hash: job.code_hash.clone(),
        requirements: job.requirements.clone(),
        secrets: job.secrets.clone().into_iter().collect(),
        memory_bytes: job.memory_bytes.unwrap_or_else(|| shared.runners.default_memory_bytes()),
    };
    let mut inputs = Vec::new();
    for parameter in &job.parameters {
        let frames = parameter.frames.iter().map(|frame| localize(&shared.store, frame));
        inputs.push(protocol::Input { many: parameter.many, frames: try_join_all(frames).await? });
    }
    let request = protocol::Request {
        bundle: &bundle,
        file: &job.file,
        function: &job.function.local,
        output_dir: output_dir.path(),
        inputs,
        attributes: &job.attributes,
        memory_bytes: needs.memory_bytes,
    };
    let returned = shared.runners.call(needs, &request, log).await?;
    if returned.outputs.len() != job.outputs.len() {
        let (returned, registered) = (returned.outputs.len(), job.outputs.len());
        return Err(Code::FunctionFailed
            .because(format!(
                "its code has {returned} output(s), and it was registered with {registered}"
            ))
            .fix("Its decorator must give the same tables here as where it was registered.")
            .into());
    }
    let outputs = returned.outputs.into_iter().enumerate();
    let outputs =
        outputs.map(|(index, output)| keep(&shared.store, job, output_dir.path(), index, output));
    let outputs = try_join_all(outputs).await?.into_iter().map(|rows| Frame { rows }).collect();
    Ok(RunFinished {
        attempt: job.attempt,
        failure: None,
        outputs,
        attributes: returned.attributes,
    })
}

/// Runners see local files only.
async fn localize(store: &Store, frame: &Frame) -> Result<Option<protocol::FileSet>> {
    let Some(rows) = &frame.rows else { return Ok(None) };
    let mut files = Vec::new();
    for file in &rows.files {
        files.push(protocol::File {
            path: store.local_path(file).await?,
            rows: file.rows,
            drifted: file.drifted,
        });
    }
    Ok(Some(protocol::FileSet { schema: tabletide_table::schema_base64(rows), files }))
}

async fn keep(
    store: &Store,
    job: &RunJob,
    output_dir: &Path,
    index: usize,
    output: Option<protocol::Output>,
) -> Result<Option<FileSet>> {
    let stray = || Code::Internal.because("the runner returned rows that are not its own");
    match output {
        None => Ok(None),
        Some(protocol::Output::Adopt(parameter, frame)) => {
            let frame =
                job.parameters.get(parameter).and_then(|parameter| parameter.frames.get(frame));
            frame.and_then(|frame| frame.rows.clone()).map(Some).ok_or_else(stray)
        }
        Some(protocol::Output::File(file)) if file.parent() == Some(output_dir) => {
            let imported = store.import(layout::run_output(job.attempt, index), &file).await;
            imported.map(Some).map_err(|error| error.about(&job.outputs[index]))
        }
        Some(protocol::Output::File(_)) => Err(stray()),
    }
}

fn timed_out(job: &RunJob, timeout: Duration) -> Error {
    Code::RunTimeout
        .because(format!("it did not finish within {}", humantime::format_duration(timeout)))
        .fix(format!(
            "Allow more with `tdk fn update {} --run-timeout TIME`.",
            job.function.flags()
        ))
}
