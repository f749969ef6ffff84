//! Runs a query that the coordinator has checked, and stores its result.

use std::collections::BTreeMap;

use tabletide_common::ids::Attempt;
use tabletide_common::{Code, Context, Error, Result, layout};
use tabletide_proto::stored::FileSet;
use tabletide_proto::worker::QueryJob;

use super::frames::Frames;
use crate::Shared;
use crate::runner::{Needs, protocol};

pub(super) async fn run(shared: &Shared, id: Attempt, job: QueryJob) -> Result<FileSet> {
    let _slot =
        shared.queries.acquire().await.context(Code::Unavailable, "the worker is stopping")?;
    let mut frames = Frames::new(shared)?;
    let mut tables = BTreeMap::new();
    for (identifier, frame) in &job.tables {
        tables.extend(frames.lend(frame).await?.map(|lent| (identifier.as_str(), lent.local)));
    }
    // No bundle has an empty hash, so these runners never hold a function's code.
    let needs = Needs { memory_bytes: shared.runners.default_memory_bytes(), ..Needs::default() };
    let request = protocol::Query {
        sql: &job.sql,
        tables,
        output_dir: frames.output_dir(),
        memory_bytes: needs.memory_bytes,
    };
    let returned = shared.runners.call(needs, &request, None).await.map_err(|failure| {
        match Error::from(failure) {
            error if error.code == Code::InvalidQuery => error,
            error => {
                error.about("the query").fix("Select fewer rows or columns, or filter earlier.")
            }
        }
    })?;
    match &returned.outputs[..] {
        [Some(protocol::Output::File(file))] => frames.keep(file, &layout::chore_output(id)).await,
        _ => Err(Code::Internal.because("the runner returned no result")),
    }
}
