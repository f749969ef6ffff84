//! How things stand, read from the scheduler for each scrape.
//!
//! Nothing is kept between scrapes, so a deleted stream or a deposed leader leaves no stale value.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tabletide_catalog::Catalog;
use tabletide_common::Timestamp;
use tabletide_proto::stored::{PlanStatus, Setback, Stream, Table};
use tabletide_proto::worker::ReaderStatus;
use tabletide_telemetry::{new_registry, render_metrics_with};
use tokio::sync::oneshot;

use super::counters;
use crate::actor::Handle;
use crate::scheduler::Scheduler;

/// Well within Prometheus's default timeout of 10 s.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The body of a coordinator's `/metrics`.
pub(crate) async fn metrics(leading: Option<&Handle>) -> String {
    counters::register();
    let read = match leading {
        Some(handle) => read(handle).await,
        None => None,
    };
    let leads = read.is_some();
    let mut gauges = read.unwrap_or_else(|| Gauges(new_registry()));
    gauges.one("leader", "1 if this coordinator leads and its scheduler answers", f64::from(leads));
    render_metrics_with(&gauges.0)
}

/// Unlike `Handle::ask`, this does not wait for the log, which may be the thing that is stuck.
async fn read(handle: &Handle) -> Option<Gauges> {
    let (reply, answer) = oneshot::channel();
    handle.tell(move |scheduler| {
        let (mut gauges, now) = (Gauges(new_registry()), Timestamp::now());
        gauges.of_streams(scheduler, now);
        gauges.of_plans(scheduler.catalog(), now);
        gauges.of_workers(scheduler);
        gauges.of_tables(scheduler.catalog());
        drop(reply.send(gauges));
    });
    tokio::time::timeout(LONGEST_WAIT, answer).await.ok()?.ok()
}

struct Gauges(Registry);

impl Gauges {
    fn one(&mut self, name: &str, help: &str, value: f64) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    /// Values with the same label add up.
    fn by(
        &mut self,
        label: &'static str,
        name: &str,
        help: &str,
        values: impl Iterator<Item = (String, f64)>,
    ) {
        let family = Family::<[(&'static str, String); 1], Gauge<f64, AtomicU64>>::default();
        for (text, value) in values {
            family.get_or_create(&[(label, text)]).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    fn of_streams(&mut self, scheduler: &Scheduler, now: Timestamp) {
        type Value<'a> = &'a dyn Fn(&Stream, Option<ReaderStatus>) -> Option<f64>;
        let catalog = scheduler.catalog();
        let mut each = |name: &str, help: &str, value: Value<'_>| {
            let values = catalog.streams().filter_map(|stream| {
                let status =
                    scheduler.reader_status(&stream.name).filter(|_| stream.worker.is_some());
                Some((stream.name.to_string(), value(stream, status)?))
            });
            self.by("stream", name, help, values);
        };
        let failures = |setback: &Option<Setback>| setback.as_ref().map_or(0, |it| it.failures);
        each("stream_enabled", "1 if it is enabled and its source has not ended", &|stream, _| {
            Some(catalog.wants_reader(stream).into())
        });
        each("stream_reading", "1 if its reader has reached the source", &|_, status| {
            Some(status.is_some().into())
        });
        each("stream_lag_seconds", "How far its reader is behind the source", &|_, status| {
            Some(status?.behind_since.map_or(0.0, |since| now.since(since).as_secs_f64()))
        });
        each("stream_retained_bytes", "Log that the source keeps for it", &|_, status| {
            Some(status?.retained_bytes? as f64)
        });
        each("stream_waiting_rows", "Rows read and not committed", &|stream, status| {
            Some((stream.uncommitted_rows() + status.map_or(0, |it| it.unlogged_rows)) as f64)
        });
        each("stream_waiting_batches", "Batches closed and not committed", &|stream, _| {
            Some(stream.waiting.len() as f64)
        });
        each("stream_batch_failures", "Failures in a row of its first batch", &|stream, _| {
            Some(failures(&stream.batch_setback).into())
        });
    }

    fn of_plans(&mut self, catalog: &Catalog, now: Timestamp) {
        let statuses = [
            ("queued", PlanStatus::Queued),
            ("running", PlanStatus::Running),
            ("delivering", PlanStatus::Delivering),
        ];
        let with = |status| catalog.unfinished_plans().filter(move |plan| plan.status() == status);
        let counts = statuses.map(|(word, status)| (word.to_owned(), with(status).count() as f64));
        self.by("status", "active_plans", "Plans that have not ended", counts.into_iter());

        let first_start = with(PlanStatus::Running).filter_map(|plan| plan.pinned_at).min();
        let longest = first_start.map_or(0.0, |start| now.since(start).as_secs_f64());
        self.one("longest_running_plan_seconds", "The age of the oldest running plan", longest);

        let help = "1 from a restore until `tdk resume`";
        self.one("paused", help, catalog.is_paused().into());

        let failing = catalog.unconfirmed().filter(|(_, it)| it.setback.is_some()).count();
        let help = "Deliveries of committed plans whose last try failed";
        self.one("failing_deliveries", help, failing as f64);
    }

    fn of_workers(&mut self, scheduler: &Scheduler) {
        let slots: usize = scheduler.workers().map(|worker| worker.slots).sum();
        let busy: usize = scheduler.workers().map(|worker| scheduler.runs_on(worker)).sum();
        self.one("workers", "Workers that are connected", scheduler.workers().count() as f64);
        self.one("slots", "How many functions they can run at once", slots as f64);
        self.one("busy_slots", "How many they are running", busy as f64);
    }

    /// By collection, since there may be many thousands of tables.
    fn of_tables(&mut self, catalog: &Catalog) {
        let mut sum = |name: &str, help: &str, bytes: fn(&Table) -> Option<u64>| {
            let values = catalog.tables().map(|table| {
                (table.name.collection.clone(), bytes(table).unwrap_or_default() as f64)
            });
            self.by("collection", name, help, values);
        };
        sum("table_bytes", "Data files of the tables' newest versions", |table| {
            Some(table.head.as_ref()?.size().1)
        });
        sum("table_kept_bytes", "Data files of all versions that have not expired", |table| {
            Some(table.head.as_ref()?.written_bytes.saturating_sub(table.horizon.freed_bytes))
        });
    }
}
