//! A coordinator's metrics and traces, and its log lines about plans.
//!
//! All of it is read off the records, so the scheduler has no telemetry of its own, and is given
//! out only once a record is durable, so nothing is counted that a crash takes back.

mod counters;
mod gauges;
mod plans;
mod spans;

use std::collections::BTreeMap;

use tabletide_catalog::Catalog;
use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::{Code, Name};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::{
    Definition, Failure, Record, StreamEvent, function_event, stream_event, table_event,
};
use tabletide_telemetry::trace::Trace;

pub(crate) use self::counters::{checkpoint_taken, files_collected, log_written, worker_lost};
pub(crate) use self::gauges::metrics;
use self::plans::{EndedRun, EndedTry, Try};

pub(crate) struct Observer {
    catalog_id: String,
    /// One for each unfinished plan.
    tries: BTreeMap<PlanId, Try>,
}

/// Something in a record that is worth telling.
enum Fact {
    /// Its counters start at zero, so that their first rise shows as one.
    FunctionKnown {
        name: Name,
        is_stream: bool,
    },
    FunctionDeleted(Name),
    RowsStaged {
        stream: Name,
        rows: u64,
        bytes: u64,
        closes: bool,
    },
    ReaderFailed(Code),
    Compacted {
        bytes: u64,
    },
    RunEnded(EndedRun),
    TryEnded(EndedTry),
    DeliveryTried(Delivered),
}

#[derive(Clone, Copy)]
enum Delivered {
    Confirmed,
    /// Before the commit.
    Refused(Code),
    /// After the commit.
    Failed(Code),
    Abandoned,
}

impl Observer {
    pub(crate) fn new(catalog_id: &str) -> Self {
        Self { catalog_id: catalog_id.to_owned(), tries: BTreeMap::new() }
    }

    /// Takes each record of a term, just after it is applied. Run the result once it is durable.
    pub(crate) fn follow(
        &mut self,
        catalog: &Catalog,
        record: &Record,
    ) -> Option<impl FnOnce() + Send + 'static + use<>> {
        let mut facts = Vec::new();
        for kind in record.events.iter().filter_map(|event| event.kind.as_ref()) {
            match kind {
                Kind::TermStarted(_) => {
                    self.inherit_tries(catalog, record.at);
                    facts.extend(catalog.functions().map(|it| known(&it.name, &it.definition)));
                }
                Kind::Function(event) => match &event.change {
                    Some(function_event::Change::Saved(saved)) => {
                        facts.push(known(&event.name, &saved.definition))
                    }
                    Some(function_event::Change::Deleted(_)) => {
                        facts.push(Fact::FunctionDeleted(event.name.clone()));
                    }
                    _ => {}
                },
                Kind::Table(event) => {
                    if let Some(table_event::Change::Compacted(compaction)) = &event.change {
                        facts.push(Fact::Compacted { bytes: compaction.written_bytes });
                    }
                }
                Kind::Stream(event) => facts.extend(of_stream(event)),
                Kind::PlanCreated(plan) => self.begin_try(plan, record.at),
                Kind::Plan(event) => self.follow_plan(catalog, event, record.at, &mut facts),
                _ => {}
            }
        }
        (!facts.is_empty()).then_some(move || facts.iter().for_each(tell))
    }

    /// Names the span of a run, or without an attempt that of its plan. `None` while tracing is off.
    pub(crate) fn traceparent(&self, plan: PlanId, attempt: Option<Attempt>) -> Option<String> {
        let trace = self.trace(plan)?;
        trace.traceparent(&match attempt {
            Some(attempt) => spans::run_key(attempt),
            None => spans::try_key(self.tries.get(&plan)?.start),
        })
    }

    /// The same on every coordinator, with nothing stored.
    fn trace(&self, plan: PlanId) -> Option<Trace> {
        Trace::named(format_args!("{}/{plan}", self.catalog_id))
    }
}

fn known(name: &Name, definition: &Definition) -> Fact {
    Fact::FunctionKnown { name: name.clone(), is_stream: definition.stream.is_some() }
}

fn of_stream(StreamEvent { name, change }: &StreamEvent) -> Option<Fact> {
    match change.as_ref()? {
        stream_event::Change::Staged(staged) => Some(Fact::RowsStaged {
            stream: name.clone(),
            rows: staged.rows.iter().map(|it| it.rows.rows()).sum(),
            bytes: staged.rows.iter().map(|it| it.rows.bytes()).sum(),
            closes: staged.closes.is_some(),
        }),
        stream_event::Change::ReaderFailed(setback) => {
            Some(Fact::ReaderFailed(code_of(&setback.failure)))
        }
        _ => None,
    }
}

/// All that telemetry may show of a failure: its cause may quote a row.
fn code_of(failure: &Failure) -> Code {
    Code::from_text(&failure.code)
}

fn tell(fact: &Fact) {
    counters::count(fact);
    match fact {
        Fact::RunEnded(run) => spans::record_run(run),
        Fact::TryEnded(ended) => {
            spans::record_try(ended);
            ended.log();
        }
        _ => {}
    }
}
