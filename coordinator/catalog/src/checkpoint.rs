//! The whole state as one stored message, and back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tabletide_common::backoff::Backoff;
use tabletide_proto::stored::{Checkpoint, Function, Plan, Version};

use crate::Catalog;
use crate::apply::is_untidy;

impl Catalog {
    /// The default checkpoint gives an empty catalog.
    pub fn restore(checkpoint: Checkpoint, backoff: Backoff) -> Self {
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        for version in checkpoint.versions {
            versions.entry(version.table).or_default().push(Arc::new(version));
        }
        let mut triggered = BTreeMap::<_, BTreeSet<_>>::new();
        for Function { name, definition, .. } in &checkpoint.functions {
            for table in &definition.trigger_tables {
                triggered.entry(table.clone()).or_default().insert(name.clone());
            }
        }
        let unfinished = checkpoint.plans.iter().filter(|plan| !plan.has_ended());
        let untidy = checkpoint.tables.iter().filter(|table| is_untidy(table));
        Self {
            backoff,
            untidy: untidy.map(|table| table.name.clone()).collect(),
            tokens: by_key(checkpoint.tokens, |token| token.name.clone()),
            counters: checkpoint.counters,
            unfinished: unfinished.map(|plan| plan.id).collect(),
            collections: by_key(checkpoint.collections, |collection| collection.name.clone()),
            functions: by_key(checkpoint.functions, |function| function.name.clone()),
            tables: by_key(checkpoint.tables, |table| table.name.clone()),
            streams: by_key(checkpoint.streams, |stream| stream.name.clone()),
            plans: by_key(checkpoint.plans.into_iter().map(Arc::new), |plan| plan.id),
            versions,
            segments: Arc::new(checkpoint.segments),
            receipts: checkpoint.receipts.into(),
            paused: checkpoint.paused,
            triggered,
            agenda: BTreeSet::new(),
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            counters: self.counters,
            collections: self.collections.values().cloned().collect(),
            functions: self.functions.values().cloned().collect(),
            tables: self.tables.values().cloned().collect(),
            streams: self.streams.values().cloned().collect(),
            plans: self.plans.values().map(|plan| Plan::clone(plan)).collect(),
            versions: self.versions.values().flatten().map(|held| Version::clone(held)).collect(),
            segments: self.segments.to_vec(),
            receipts: self.receipts.iter().cloned().collect(),
            tokens: self.tokens.values().cloned().collect(),
            paused: self.paused,
        }
    }
}

fn by_key<K: Ord, T>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> BTreeMap<K, T> {
    items.into_iter().map(|item| (key(&item), item)).collect()
}
