//! Reading the catalog. A failed lookup's error is ready for the user.
//!
//! That error suggests the nearest name, which costs a pass over the names of its kind. A loop that
//! expects to miss should read the map itself.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use tabletide_common::ids::PlanId;
use tabletide_common::nearest::did_you_mean;
use tabletide_common::{Code, Error, Name, Result};
use tabletide_proto::stored::{
    Collection, Connection, Delivery, Function, Plan, Stream, Table, Token,
};

use crate::{Catalog, DeliveryRef};

pub fn no_plan(id: impl Display) -> Error {
    Code::NotFound.because(format!("there is no plan {id}")).fix("`tdk plan list` shows the ids.")
}

impl Catalog {
    pub fn term(&self) -> u64 {
        self.counters.term
    }

    pub fn collections(&self) -> impl ExactSizeIterator<Item = &Collection> {
        self.collections.values()
    }

    pub fn functions(&self) -> impl ExactSizeIterator<Item = &Function> {
        self.functions.values()
    }

    pub fn tables(&self) -> impl ExactSizeIterator<Item = &Table> {
        self.tables.values()
    }

    pub fn streams(&self) -> impl ExactSizeIterator<Item = &Stream> {
        self.streams.values()
    }

    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.tokens.values()
    }

    /// Append and Merge tables that a compaction would improve, by name.
    pub fn untidy_tables(&self) -> impl Iterator<Item = &Table> {
        self.untidy.iter().filter_map(|name| self.tables.get(name))
    }

    pub fn functions_in(&self, collection: &str) -> impl Iterator<Item = &Function> {
        let from = self.functions.range(Name::new(collection, "")..).map(|(_, function)| function);
        from.take_while(move |function| function.name.collection == collection)
    }

    pub fn tables_in(&self, collection: &str) -> impl Iterator<Item = &Table> {
        let from = self.tables.range(Name::new(collection, "")..).map(|(_, table)| table);
        from.take_while(move |table| table.name.collection == collection)
    }

    /// Queued, running and delivering plans, in trigger order.
    pub fn unfinished_plans(&self) -> impl Iterator<Item = &Plan> {
        self.unfinished.iter().filter_map(|id| self.plans.get(id).map(Arc::as_ref))
    }

    /// The deliveries that are to be prepared or confirmed, those of the oldest plan first.
    pub fn deliveries(&self) -> impl Iterator<Item = (&Plan, &Delivery)> {
        self.unfinished_plans().flat_map(|plan| plan.deliveries.iter().map(move |it| (plan, it)))
    }

    /// Those of them whose plans have committed.
    pub fn unconfirmed(&self) -> impl Iterator<Item = (&Plan, &Delivery)> {
        self.deliveries().filter(|(plan, _)| plan.committed_at.is_some())
    }

    pub fn delivery(&self, at: &DeliveryRef) -> Option<(&Plan, &Delivery)> {
        let plan = self.plan(at.plan)?;
        Some((plan, plan.delivery(&at.collection)?))
    }

    /// `None` for a plan that is sealed, or never was.
    pub fn plan(&self, id: PlanId) -> Option<&Plan> {
        self.plans.get(&id).map(Arc::as_ref)
    }

    pub fn collection(&self, name: &str) -> Result<&Collection> {
        self.collections.get(name).ok_or_else(|| {
            let guess = did_you_mean(name, self.collections.keys().map(String::as_str));
            Code::NotFound.because(format!("there is no collection {name:?}")).fix(format!(
                "{guess}`tdk collection list` shows those that exist; \
                 `tdk collection create` makes one."
            ))
        })
    }

    pub fn token(&self, name: &str) -> Result<&Token> {
        self.tokens.get(name).ok_or_else(|| {
            let guess = did_you_mean(name, self.tokens.keys().map(String::as_str));
            Code::NotFound
                .because(format!("there is no token {name:?}"))
                .fix(format!("{guess}`tdk token list` shows those that exist."))
        })
    }

    pub fn connection(&self, collection: &str) -> Result<&Connection> {
        self.collection(collection)?.connection.as_ref().ok_or_else(|| {
            Code::InvalidConnection
                .because(format!("collection {collection} has no connection"))
                .fix(format!("Run `tdk collection update --name {collection} --conn-file FILE`."))
        })
    }

    pub fn function(&self, name: &Name) -> Result<&Function> {
        self.find("function", "fn", name, &self.functions)
    }

    pub fn table(&self, name: &Name) -> Result<&Table> {
        self.find("table", "table", name, &self.tables)
    }

    pub fn stream(&self, name: &Name) -> Result<&Stream> {
        self.find("stream", "stream", name, &self.streams)
    }

    /// Whether a stream's reader should be running, backoff aside.
    pub fn wants_reader(&self, stream: &Stream) -> bool {
        self.is_enabled(stream) && !stream.finished
    }

    /// The streams that read through the connection of `collection`.
    pub fn streams_through(&self, collection: &str) -> impl Iterator<Item = &Name> {
        self.streams.keys().filter(move |name| {
            let source = self.functions.get(name).and_then(|it| it.definition.stream.as_ref());
            source.is_some_and(|source| source.connections(name).iter().any(|it| it == collection))
        })
    }

    pub fn is_enabled(&self, stream: &Stream) -> bool {
        stream.enabled && self.functions.get(&stream.name).is_some_and(|function| function.enabled)
    }

    fn find<'a, T>(
        &self,
        kind: &str,
        command: &str,
        name: &Name,
        all: &'a BTreeMap<Name, T>,
    ) -> Result<&'a T> {
        if let Some(found) = all.get(name) {
            return Ok(found);
        }
        let collection = &self.collection(&name.collection)?.name;
        let from = all.range(Name::new(collection, "")..).map(|(name, _)| name);
        let beside = from.take_while(|other| other.collection == *collection);
        let guess = did_you_mean(&name.local, beside.map(|other| other.local.as_str()));
        Err(Code::NotFound.because(format!("there is no {kind} {name}")).fix(format!(
            "{guess}`tdk {command} list --coll {collection}` shows those that exist."
        )))
    }
}
