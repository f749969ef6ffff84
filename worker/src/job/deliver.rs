//! Prepares a delivery, holds it open, and confirms it when the catalog has committed.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tabletide_common::{Code, Error, Result};
use tabletide_connector::{Delivery, Parcel, Prepared, Rows, Shipment};
use tabletide_proto::stored::parcel::Contents;
use tabletide_proto::stored::{FileSet, Nothing};
use tabletide_proto::worker::delivery_report::Kind;
use tabletide_proto::worker::{Consignment, DeliveryJob, DeliveryReport, report};
use tabletide_table::{LocalFile, Store, arrow_schema, scan_slowly};
use tabletide_telemetry::trace::TRACED;
use tokio::sync::oneshot;
use tracing::{Instrument, info_span};

use super::catching_panics;
use crate::session::Reports;
use crate::{Connection, Shared, failpoint, parse_json};

/// Returns its last report.
pub(super) async fn run(
    shared: &Shared,
    job: DeliveryJob,
    reports: &Reports,
    mut verdict: oneshot::Receiver<()>,
) -> report::Kind {
    let attempt = job.attempt;
    let limit = Duration::try_from_secs_f64(job.timeout_secs).unwrap_or(Duration::MAX);
    let report = |kind| report::Kind::Delivery(DeliveryReport { attempt, kind: Some(kind) });
    let discarded = || Code::Cancelled.because("the delivery was discarded");
    let both_phases = async {
        let preparing = prepare(shared, job).instrument(info_span!(target: TRACED, "prepare"));
        let (prepared, _files) = tokio::select! {
            prepared = within(limit, preparing) => prepared?,
            _ = &mut verdict => return Err(discarded()),
        };
        failpoint::reach("after-prepare").await;
        reports.send(report(Kind::Prepared(Nothing {})));
        if verdict.await.is_err() {
            prepared.discard().await;
            return Err(discarded());
        }
        failpoint::reach("before-confirm").await;
        within(limit, prepared.confirm()).instrument(info_span!(target: TRACED, "confirm")).await?;
        failpoint::reach("after-confirm").await;
        Ok(())
    };
    report(match catching_panics(both_phases).await {
        Ok(()) => Kind::Confirmed(Nothing {}),
        Err(error) => Kind::Failed(of_destination(error).into()),
    })
}

async fn within<T>(limit: Duration, phase: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, phase).await.unwrap_or_else(|_| {
        let limit = humantime::format_duration(limit);
        Err(Code::DestinationUnavailable
            .because(format!("the destination did not take the rows within {limit}"))
            .fix("See that it answers, or raise the subscriber's --run-timeout."))
    })
}

/// Also gives the files that the destination may read until it is confirmed.
async fn prepare(shared: &Shared, job: DeliveryJob) -> Result<(Box<dyn Prepared>, Vec<LocalFile>)> {
    let Connection { connector, spec } = shared.connect(&job.connection)?;
    let (mut shipments, mut files) = (Vec::new(), Vec::new());
    for Consignment { shipment, key, confirmed, reconnected } in job.consignments {
        let mut parcels = Vec::new();
        for parcel in shipment.parcels {
            parcels.push(match parcel.contents {
                Some(Contents::Rows(set)) => Some(Parcel::Rows(rows(&shared.store, set)?)),
                Some(Contents::File(file)) => {
                    let local = shared.store.local_file(&file).await?;
                    let parcel = Parcel::File(local.path().to_owned());
                    files.push(local);
                    Some(parcel)
                }
                None => None,
            });
        }
        shipments.push(Shipment {
            subscriber: shipment.subscriber,
            key,
            number: shipment.number,
            confirmed,
            reconnected,
            settings: parse_json(&shipment.destination.settings_json)?,
            parcels,
        });
    }
    let delivery = Delivery {
        connection: spec,
        plan: job.plan,
        triggered_on: job.triggered_on,
        attempt: job.attempt,
        is_repeat: job.is_repeat,
        shipments,
    };
    Ok((connector.prepare(delivery).await?, files))
}

fn rows(store: &Store, set: FileSet) -> Result<Rows> {
    let (schema, count, store) = (arrow_schema(&set.schema)?, set.rows(), store.clone());
    let scan = move || match scan_slowly(store.clone(), set.clone()) {
        Ok((_, batches)) => batches,
        Err(error) => stream::iter([Err(error)]).boxed(),
    };
    Ok(Rows { schema, count, scan: Arc::new(scan) })
}

/// A connector connects to a destination with the code that it has for sources.
fn of_destination(error: Error) -> Error {
    let code = match error.code {
        Code::SourceUnavailable => Code::DestinationUnavailable,
        Code::SourceLogin | Code::SourceSetup | Code::SourceProtocol => Code::DestinationRefused,
        other => other,
    };
    Error { code, ..error }
}
