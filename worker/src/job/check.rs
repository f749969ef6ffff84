//! Tests a connection.

use tabletide_common::Result;
use tabletide_connector::{Check, Usage};
use tabletide_proto::worker::{self, CheckJob, CheckResult, CheckResults};

use crate::{Connection, Shared, parse_json};

pub(super) async fn run(shared: &Shared, job: CheckJob) -> Result<CheckResults> {
    let Connection { connector, spec } = shared.connect(&job.connection)?;
    let usage = |worker::Usage { class, settings_json }| {
        Ok(Usage { class, settings: parse_json(&settings_json)? })
    };
    let usages = job.usages.into_iter().map(usage).collect::<Result<Vec<_>>>()?;
    let checks = connector.check(&spec, &job.typed_for, &usages).await;

    let mut results: Vec<CheckResult> = Vec::new();
    for Check { name, problem } in checks {
        let result = CheckResult { name, problem: problem.map(Into::into) };
        // Each role of a connection tests the login, for one.
        if !results.contains(&result) {
            results.push(result);
        }
    }
    Ok(CheckResults { results })
}
