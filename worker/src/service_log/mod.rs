//! The service log: an endless scan of keyed tables, joined.
//!
//! A pass cuts the keys into ranges, and each range has a cursor. One *step* reads a page after the
//! cursor from every fetcher, and emits the join only up to the lowest key that all of them have
//! reached, so no key comes out falsely absent. The cursor then moves to that key. Nothing is held
//! between steps: the cursors are the whole position, and they travel with the rows before them.
//! So each key comes once a pass, across restarts and changes of replica alike.

mod fetcher;
mod join;
mod keys;
mod pace;
mod place;
mod replicas;
mod scan;
mod settings;
mod step;
mod survey;
mod table;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tabletide_common::descriptor::{ConnectionDescriptor, Descriptor, StreamSourceInfo};
use tabletide_common::{Code, Name, Result, Secret};
use tabletide_connector::{Check, Connector, Output, ReadRequest, Usage};
use tabletide_proto::worker::{OpenConnection, StartStream};

use self::fetcher::{Fetcher, Side};
use self::replicas::Replicas;
use self::scan::Scan;
use self::settings::{CLASS, FetcherSettings, Settings};
use self::table::CatalogTable;
use crate::session::Reports;
use crate::{Connection, Shared};

/// The descriptor of `ServiceLogSrc`.
pub struct ServiceLog;

impl Descriptor for ServiceLog {
    fn system(&self) -> &'static str {
        "servicelog"
    }

    fn classes(&self) -> &'static [&'static str] {
        &[CLASS]
    }

    fn connection(&self) -> Option<&dyn ConnectionDescriptor> {
        None
    }

    fn check_stream_source(&self, _: &str, settings: &Value) -> Result<StreamSourceInfo> {
        let settings = Settings::parse(settings)?;
        let config = settings.config()?;
        let replicated = settings.fetchers.iter().filter_map(|fetcher| fetcher.sql.as_ref());
        Ok(StreamSourceInfo {
            slots: vec!["the scan".to_owned()],
            buffer: config.buffer,
            lenders: Some(replicated.flat_map(|sql| sql.connections.clone()).collect()),
            finite_scope: settings.finite.then(|| settings.identity().to_string()),
            warnings: config.warnings,
            ..StreamSourceInfo::default()
        })
    }
}

/// Stands in for the connection of a stream that reads through those of others.
pub(crate) fn connect(shared: &Arc<Shared>, start: &StartStream, reports: Reports) -> Connection {
    let (collection, lent) = (start.name.collection.clone(), start.connections.clone());
    let connector = Arc::new(Scanner { shared: shared.clone(), reports, collection, lent });
    Connection { connector, spec: Secret::new(Value::Null) }
}

struct Scanner {
    shared: Arc<Shared>,
    reports: Reports,
    collection: String,
    lent: HashMap<String, OpenConnection>,
}

#[async_trait]
impl Connector for Scanner {
    fn descriptor(&self) -> Arc<dyn Descriptor> {
        Arc::new(ServiceLog)
    }

    async fn check(&self, _: &Secret<Value>, _: &str, _: &[Usage]) -> Vec<Check> {
        Vec::new()
    }

    async fn read(&self, request: ReadRequest, output: Output) -> Result<()> {
        let settings = Settings::parse(&request.settings)?;
        let side = |given: &FetcherSettings| {
            let fetcher = self.fetcher(given, &settings.keys, &output)?;
            Ok(Side { table: given.table.clone(), prefix: given.prefix.clone(), fetcher })
        };
        let sides = settings.fetchers.iter().map(side).collect::<Result<_>>()?;
        Scan::new(settings, sides, request.feedback, output).run(request.position).await
    }
}

impl Scanner {
    fn fetcher(
        &self,
        given: &FetcherSettings,
        keys: &[String],
        output: &Output,
    ) -> Result<Box<dyn Fetcher>> {
        let Some(sql) = &given.sql else {
            let name = Name::parse_table(&given.table, &self.collection)?;
            let table =
                CatalogTable::new(&self.shared, self.reports.clone(), name, given.paged(keys))?;
            return Ok(Box::new(table));
        };
        let replica = |collection: &String| {
            let lent = self.lent.get(collection);
            let lent = lent.ok_or_else(|| Code::Internal.because("a connection was not lent"))?;
            Ok((collection.clone(), self.shared.connect(lent)?))
        };
        let replicas = sql.connections.iter().map(replica).collect::<Result<_>>()?;
        Ok(Box::new(Replicas::new(given.paged(keys), replicas, sql, output.clone())))
    }
}
