//! Runs a query that the coordinator has checked, and stores its result.

use std::collections::BTreeMap;

use tabletide_common::ids::Attempt;
use tabletide_common::{Code, Context, Error, Result, layout};
use tabletide_proto::stored::FileSet;
use tabletide_proto::worker::QueryJob;

use super::frames::{Frames, Lent};
use crate::Shared;
use crate::runner::{Needs, protocol};

pub(super) async fn run(shared: &Shared, id: Attempt, job: QueryJob) -> Result<FileSet> {
    let _slot =
        shared.queries.acquire().await.context(Code::Unavailable, "the worker is stopping")?;
    let frames = Frames::new(shared)?;
    let (identifiers, named): (Vec<_>, Vec<_>) = job.tables.into_iter().unzip();
    let (mut tables, mut files_in_use) = (BTreeMap::new(), Vec::new());
    for (identifier, lent) in identifiers.iter().zip(frames.lend_all(&named).await?) {
        if let Some(Lent { local, held, .. }) = lent {
            tables.insert(identifier.as_str(), local);
            files_in_use.push(held);
        }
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
