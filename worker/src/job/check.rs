//! Tests a connection.

use tabletide_common::{Result, Secret};
use tabletide_connector::Check;
use tabletide_proto::worker::{CheckJob, CheckResult, CheckResults};

use crate::{Shared, parse_json};

pub(super) async fn run(shared: &Shared, job: CheckJob) -> Result<CheckResults> {
    let connection = Secret::new(parse_json(&job.connection_json)?);
    let sources =
        job.settings_json.iter().map(|text| parse_json(text)).collect::<Result<Vec<_>>>()?;
    let checks = shared.connector(&job.system)?.check(&connection, &sources).await;
    let result = |Check { name, problem }| CheckResult { name, problem: problem.map(Into::into) };
    Ok(CheckResults { results: checks.into_iter().map(result).collect() })
}
