//! The last hour of each stream's lag and throughput, kept in memory for the plots.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use serde::Serialize;
use tabletide_catalog::{Catalog, TableHistory};
use tabletide_common::{Name, Result, Timestamp};

use super::{streams, tables};
use crate::api::Api;

const EVERY: Duration = Duration::from_secs(5);
const KEPT: usize = 720;

#[derive(Clone, Copy, Serialize)]
pub(super) struct Sample {
    /// In milliseconds since 1970.
    at: i64,
    /// In seconds. Absent while it is not reading.
    lag: Option<f64>,
    /// The rows a second that its function has published since the sample before.
    rate: f64,
}

#[derive(Default)]
pub(super) struct Samples(Mutex<HashMap<Name, VecDeque<Sample>>>);

impl Samples {
    /// Sampling goes on until the result is dropped.
    pub(super) fn start(api: Api) -> Arc<Self> {
        let samples = Arc::default();
        tokio::spawn(sample_continuously(api, Arc::downgrade(&samples)));
        samples
    }

    /// Oldest first.
    pub(super) fn newest(&self, stream: &Name, count: usize) -> Vec<Sample> {
        let streams = self.lock();
        let Some(samples) = streams.get(stream) else { return Vec::new() };
        samples.range(samples.len().saturating_sub(count)..).copied().collect()
    }

    /// Forgets the streams that are not among `taken`.
    fn add(&self, taken: Vec<(Name, Sample)>) {
        let mut streams = self.lock();
        let mut before = std::mem::take(&mut *streams);
        for (stream, sample) in taken {
            let mut samples = before.remove(&stream).unwrap_or_default();
            if samples.len() == KEPT {
                samples.pop_front();
            }
            samples.push_back(sample);
            streams.insert(stream, samples);
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Name, VecDeque<Sample>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn sample_continuously(api: Api, samples: Weak<Samples>) {
    let mut since = Timestamp::now();
    loop {
        tokio::time::sleep(EVERY).await;
        let Some(samples) = samples.upgrade() else { return };
        match take(&api, since).await {
            Ok((now, taken)) => {
                samples.add(taken);
                since = now;
            }
            Err(error) => tracing::debug!("the streams were not sampled: {error}"),
        }
    }
}

async fn take(api: &Api, since: Timestamp) -> Result<(Timestamp, Vec<(Name, Sample)>)> {
    // The clock is read beside the catalog, so that each commit counts in exactly one sample.
    let (now, outputs) = api.handle.read(|it| Ok((Timestamp::now(), outputs(it)))).await?;
    let mut taken = Vec::new();
    for stream in streams::all(api).await?.streams {
        let name = Name::new(stream.collection, stream.name);
        let mut rows = 0;
        for table in outputs.get(&name).into_iter().flatten() {
            let versions = tables::committed(api, table, Timestamp(since.0 + 1)..=now).await?;
            let published = versions.iter().filter(|version| version.has_data());
            rows += published.flat_map(|it| &it.returned).map(|it| it.rows()).sum::<u64>();
        }
        let rate = rows as f64 / now.since(since).max(EVERY).as_secs_f64();
        taken.push((name, Sample { at: now.0 / 1000, lag: stream.lag, rate }));
    }
    Ok((now, taken))
}

/// The tables that each stream's function returns.
fn outputs(catalog: &Catalog) -> HashMap<Name, Vec<TableHistory>> {
    let functions = catalog.streams().filter_map(|stream| catalog.function(&stream.name).ok());
    functions
        .map(|it| {
            (
                it.name.clone(),
                tables::outputs(catalog, it, false).map(|(_, history)| history).collect(),
            )
        })
        .collect()
}
