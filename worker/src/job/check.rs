//! Tests a connection.

use tabletide_common::{Error, Result, Secret};
use tabletide_connector::Check;
use tabletide_proto::worker::{CheckFinished, CheckJob, CheckResult};

use super::catching_panics;
use crate::{Shared, parse_json};

pub(super) async fn run(shared: &Shared, job: CheckJob) -> CheckFinished {
    let checks = catching_panics(async {
        let connection = Secret::new(parse_json(&job.connection_json)?);
        let sources =
            job.settings_json.iter().map(|text| parse_json(text)).collect::<Result<Vec<_>>>()?;
        Ok(shared.connector(&job.system)?.check(&connection, &sources).await)
    });
    let failed =
        |error: Error| vec![Check { name: "the check itself".into(), problem: Some(error) }];
    let results = checks.await.unwrap_or_else(failed).into_iter();
    let results = results
        .map(|Check { name, problem }| CheckResult { name, problem: problem.map(Into::into) });
    CheckFinished { id: job.id, results: results.collect() }
}
