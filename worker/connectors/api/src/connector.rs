//! The half of a connector that talks to the outside system.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;
use tabletide_common::descriptor::Descriptor;
use tabletide_common::{Code, Error, Result, Secret};

use crate::{
    Delivery, FetchOutput, FetchRequest, Output, PagedTable, Pager, Prepared, ReadRequest,
};

/// A connector implements the roles whose settings its descriptor accepts.
///
/// Dropping any of these futures stops the work and closes its connections.
#[async_trait]
pub trait Connector: Send + Sync {
    fn descriptor(&self) -> Arc<dyn Descriptor>;

    /// Connects, and tests each prerequisite of the given usages, changing nothing. `typed_for` is
    /// the class that the connection file names, which says what to test when there is no usage.
    /// Equal checks are shown once.
    async fn check(
        &self,
        connection: &Secret<Value>,
        typed_for: &str,
        usages: &[Usage],
    ) -> Vec<Check>;

    /// Reads a stream until it fails.
    async fn read(&self, _request: ReadRequest, _output: Output) -> Result<()> {
        Err(lacks("streams"))
    }

    /// Reads a publisher's source once. Returns a new [`FetchRequest::memory`], if it has changed.
    async fn fetch(&self, _request: FetchRequest, _output: FetchOutput) -> Result<Option<Bytes>> {
        Err(lacks("sources"))
    }

    /// Writes a delivery where no one sees it yet.
    async fn prepare(&self, _delivery: Delivery) -> Result<Box<dyn Prepared>> {
        Err(lacks("destinations"))
    }

    /// Connects to a table for the service log. Fails, naming it, if a column is missing.
    async fn pager(
        &self,
        _connection: &Secret<Value>,
        _table: &PagedTable,
    ) -> Result<Box<dyn Pager>> {
        let system = self.descriptor().system();
        Err(Code::InvalidConnection.because(format!("a {system} connection has no tables to scan")))
    }
}

fn lacks(role: &str) -> Error {
    Code::Internal.because(format!("this connector has no {role}"))
}

/// The source or destination of a registered function.
#[derive(Clone, Debug)]
pub struct Usage {
    /// Its Python class.
    pub class: String,
    pub settings: Value,
}

impl Usage {
    /// The settings of the usages of `class`, or `None` if its prerequisites do not matter.
    pub fn to_check(usages: &[Self], class: &str, typed_for: &str) -> Option<Vec<Value>> {
        let of_class = usages.iter().filter(|usage| usage.class == class);
        let settings: Vec<_> = of_class.map(|usage| usage.settings.clone()).collect();
        let matters = if usages.is_empty() { class == typed_for } else { !settings.is_empty() };
        matters.then_some(settings)
    }
}

/// One prerequisite, and the error that says how to meet it if it is unmet.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub problem: Option<Error>,
}

impl Check {
    pub fn new(name: impl Into<String>, result: Result<()>) -> Self {
        Self { name: name.into(), problem: result.err() }
    }
}

/// Rows for one slot. A stream's schema may change from one chunk to the next.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub slot: usize,
    pub rows: RecordBatch,
}
