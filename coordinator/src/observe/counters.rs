//! What this process has seen while it led.
//!
//! A label is one of a few words, an error code, or the name of a function that exists.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use tabletide_common::{Code, Name};
use tabletide_telemetry::metric;

use super::plans::{EndedRun, EndedTry, Ending};
use super::{Delivered, Fact};

const PLAN_OUTCOMES: [&str; 4] = ["committed", "failed", "cancelled", "restarted"];
const RUN_OUTCOMES: [&str; 4] = ["succeeded", "failed", "cancelled", "lost"];
const DELIVERY_OUTCOMES: [&str; 4] = ["confirmed", "refused", "failed", "abandoned"];

const WORK_SECONDS: [f64; 15] =
    [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, 7200.0];
const WRITE_SECONDS: [f64; 12] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

type By<const LABELS: usize, Value = &'static str> =
    Family<[(&'static str, Value); LABELS], Counter>;

static COUNTERS: LazyLock<Counters> = LazyLock::new(Counters::register);

struct Counters {
    plans: By<2, String>,
    plan_seconds: Histogram,
    runs: By<1>,
    run_seconds: Histogram,
    deliveries: By<1>,
    failures: By<2>,
    batches: By<1, String>,
    rows: By<1, String>,
    bytes: By<1, String>,
    compacted_bytes: Counter,
    collected_files: Counter,
    log_records: Counter,
    log_seconds: Histogram,
    checkpoints: Counter,
    workers_lost: Counter,
}

impl Counters {
    fn register() -> Self {
        let counter = |name, help| metric(name, help, Counter::default());
        let seconds =
            |name, help, buckets: &[f64]| metric(name, help, Histogram::new(buckets.to_vec()));
        Self {
            plans: metric("plans", "Plans that ended, by triggered function", Family::default()),
            plan_seconds: seconds(
                "plan_duration_seconds",
                "From being queued to being committed and delivered",
                &WORK_SECONDS,
            ),
            runs: metric("runs", "Runs that ended", by_outcome(RUN_OUTCOMES)),
            run_seconds: seconds(
                "run_duration_seconds",
                "From dispatch to report, of runs that succeeded",
                &WORK_SECONDS,
            ),
            deliveries: metric("deliveries", "Tries to deliver", by_outcome(DELIVERY_OUTCOMES)),
            failures: metric("failures", "Of plans, readers and deliveries", Family::default()),
            batches: metric("stream_batches", "Batches closed", Family::default()),
            rows: metric("stream_rows", "Rows read and stored", Family::default()),
            bytes: metric("stream_bytes", "Parquet bytes of those rows", Family::default()),
            compacted_bytes: counter("compacted_bytes", "Bytes that compactions wrote"),
            collected_files: counter("collected_files", "Unused files deleted from the store"),
            log_records: counter("log_records", "Records written to the catalog's log"),
            log_seconds: seconds(
                "log_write_duration_seconds",
                "One write to the catalog's log",
                &WRITE_SECONDS,
            ),
            checkpoints: counter("checkpoints", "Checkpoints written"),
            workers_lost: counter("workers_lost", "Workers that went away without draining"),
        }
    }

    fn of_streams(&self) -> [&By<1, String>; 3] {
        [&self.batches, &self.rows, &self.bytes]
    }

    fn fail(&self, kind: &'static str, code: Code) {
        self.failures.get_or_create(&[("kind", kind), ("code", code.as_str())]).inc();
    }
}

fn by_outcome(outcomes: [&'static str; 4]) -> By<1> {
    let family: By<1> = Family::default();
    outcomes.into_iter().for_each(|outcome| drop(family.get_or_create(&[("outcome", outcome)])));
    family
}

fn plan_labels(function: &Name, outcome: &str) -> [(&'static str, String); 2] {
    [("function", function.to_string()), ("outcome", outcome.to_owned())]
}

fn stream_label(stream: &Name) -> [(&'static str, String); 1] {
    [("stream", stream.to_string())]
}

/// Makes a scrape show them before anything has happened.
pub(super) fn register() {
    LazyLock::force(&COUNTERS);
}

pub(super) fn count(fact: &Fact) {
    let all = &*COUNTERS;
    match fact {
        Fact::FunctionKnown { name, is_stream } => {
            for outcome in PLAN_OUTCOMES {
                drop(all.plans.get_or_create(&plan_labels(name, outcome)));
            }
            for family in all.of_streams().into_iter().filter(|_| *is_stream) {
                drop(family.get_or_create(&stream_label(name)));
            }
        }
        Fact::FunctionDeleted(name) => {
            for outcome in PLAN_OUTCOMES {
                all.plans.remove(&plan_labels(name, outcome));
            }
            for family in all.of_streams() {
                family.remove(&stream_label(name));
            }
        }
        Fact::RowsStaged { stream, rows, bytes, closes } => {
            let label = stream_label(stream);
            all.batches.get_or_create(&label).inc_by(u64::from(*closes));
            all.rows.get_or_create(&label).inc_by(*rows);
            all.bytes.get_or_create(&label).inc_by(*bytes);
        }
        Fact::ReaderFailed(code) => all.fail("reader", *code),
        Fact::Compacted { bytes } => {
            all.compacted_bytes.inc_by(*bytes);
        }
        Fact::RunEnded(EndedRun { what, ending, at, .. }) => {
            all.runs.get_or_create(&[("outcome", ending.as_str())]).inc();
            if let Ending::Succeeded = ending {
                all.run_seconds.observe(at.since(what.started_at).as_secs_f64());
            }
        }
        Fact::TryEnded(EndedTry { what, ending, at, .. }) => {
            // A plan may end after its function has been deleted.
            if let Some(plans) = all.plans.get(&plan_labels(&what.function, ending.as_str())) {
                plans.inc();
            }
            match ending {
                Ending::Committed => {
                    all.plan_seconds.observe(at.since(what.start.queued_at).as_secs_f64());
                }
                Ending::Failed(code) => all.fail("plan", *code),
                _ => {}
            }
        }
        Fact::DeliveryTried(delivered) => {
            let (outcome, failure) = match *delivered {
                Delivered::Confirmed => ("confirmed", None),
                Delivered::Refused(code) => ("refused", Some(code)),
                Delivered::Failed(code) => ("failed", Some(code)),
                Delivered::Abandoned => ("abandoned", None),
            };
            all.deliveries.get_or_create(&[("outcome", outcome)]).inc();
            if let Some(code) = failure {
                all.fail("delivery", code);
            }
        }
    }
}

pub(crate) fn log_written(records: usize, took: Duration) {
    COUNTERS.log_records.inc_by(records as u64);
    COUNTERS.log_seconds.observe(took.as_secs_f64());
}

pub(crate) fn checkpoint_taken() {
    COUNTERS.checkpoints.inc();
}

pub(crate) fn files_collected(files: usize) {
    COUNTERS.collected_files.inc_by(files as u64);
}

pub(crate) fn worker_lost() {
    COUNTERS.workers_lost.inc();
}
