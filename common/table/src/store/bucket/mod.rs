//! A store in an S3 bucket, whose data files are read from copies on this machine.
//!
//! No path has two writers, and a repeated write has the same bytes. So a request whose outcome is
//! unknown is simply made again, and no write needs a condition.

mod download;
mod failure;
mod settings;
mod upload;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Location;
use object_store::{ObjectStore, ObjectStoreExt};
use tabletide_common::{Code, Error, Result};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use self::failure::{Failure, retried};
use self::settings::Address;
use super::disk_cache::DiskCache;
use super::locate;
use super::metrics::{self, Operation};
use crate::blocking;

/// How long a request is retried: enough for a server to restart.
const PATIENCE: Duration = Duration::from_secs(30);
/// At the start, a server that is not there is more likely a wrong setting.
const PATIENCE_AT_OPEN: Duration = Duration::from_secs(2);
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
const DELETES_AT_ONCE: usize = 1000;

/// A larger file travels in pieces, several at once.
const PIECE_BYTES: u64 = 8 << 20;
const PIECES_AT_ONCE: usize = 4;
/// What all pieces between disk and bucket may take of memory.
const BUFFER_MEBIBYTES: u32 = 64;

pub(super) struct Bucket {
    client: AmazonS3,
    address: Address,
    pub(super) cache: Arc<DiskCache>,
    buffers: Semaphore,
}

impl Bucket {
    pub(super) async fn open(location: &str, cache: &Path, cache_bytes: u64) -> Result<Self> {
        let (address, cache) = (Address::parse(location)?, cache.to_owned());
        let bucket = blocking(move || {
            let (client, cache) = (address.client()?, DiskCache::open(&cache, cache_bytes)?);
            Ok(Self { client, address, cache, buffers: Semaphore::new(BUFFER_MEBIBYTES as usize) })
        });
        let bucket = bucket.await?;
        let what = format!("cannot open the store at {}", bucket.name(""));
        let silent = Failure::Unreachable(format!("no answer in {} s", OPEN_TIMEOUT.as_secs()));
        let probed = timeout(OPEN_TIMEOUT, bucket.probe(&what)).await;
        probed.map_err(|_| silent.explain(&what))??;
        Ok(bucket)
    }

    async fn probe(&self, what: &str) -> Result<()> {
        let keys = self.client.credentials().get_credential().await;
        if let Err(failure) = keys.map_err(Failure::from) {
            return Err(Code::PermissionDenied
                .because(format!("{what}: no keys are set, and the platform gave none: {failure}"))
                .fix("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."));
        }
        let list = || {
            let one = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
            self.client.list_paginated(Some(&self.address.prefix), one)
        };
        let listed = retried(Operation::List, PATIENCE_AT_OPEN, list).await;
        listed.map(drop).map_err(|failure| failure.explain(what))
    }

    pub(super) async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let key = self.key(path)?;
        let get = || async { self.client.get(&key).await?.bytes().await };
        match retried(Operation::Get, PATIENCE, get).await {
            Ok(bytes) => {
                metrics::READ_BYTES.inc_by(bytes.len() as u64);
                Ok(Some(bytes))
            }
            Err(failure) if failure.is_missing() => Ok(None),
            Err(failure) => Err(self.cannot("read", path, &failure)),
        }
    }

    pub(super) async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        for some in paths.chunks(DELETES_AT_ONCE) {
            let mut keys = Vec::new();
            for path in some {
                self.cache.forget(path);
                keys.push(self.key(path)?);
            }
            let delete = || {
                let keys = stream::iter(keys.clone()).map(Ok).boxed();
                self.client.delete_stream(keys).try_collect::<Vec<_>>()
            };
            let deleted = retried(Operation::Delete, PATIENCE, delete).await;
            deleted.map_err(|failure| self.cannot("delete from", "", &failure))?;
        }
        Ok(())
    }

    pub(super) async fn list(
        &self,
        prefix: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>> {
        let key = self.key(prefix)?;
        let folder = if key.as_ref().is_empty() { String::new() } else { format!("{key}/") };
        let (mut paths, mut page_token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions { page_token, ..Default::default() };
            let list = || self.client.list_paginated(Some(&folder), options.clone());
            let page = retried(Operation::List, PATIENCE, list).await;
            let page = page.map_err(|failure| self.cannot("list", prefix, &failure))?;
            for object in &page.result.objects {
                let path = object.location.as_ref().strip_prefix(&self.address.prefix);
                paths.extend(path.filter(|path| wanted(path)).map(str::to_owned));
            }
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok(paths);
            }
        }
    }

    /// Waits until a piece may be held in memory.
    async fn buffer(&self, piece: &Range<u64>) -> Result<SemaphorePermit<'_>, Failure> {
        let mebibytes = (piece.end - piece.start).div_ceil(1 << 20).min(BUFFER_MEBIBYTES.into());
        self.buffers.acquire_many(mebibytes as u32).await.map_err(Failure::local)
    }

    fn key(&self, path: &str) -> Result<Location> {
        locate(&format!("{}{path}", self.address.prefix))
    }

    fn name(&self, path: &str) -> String {
        format!("s3://{}/{}{path}", self.address.bucket, self.address.prefix)
    }

    /// Once the store is open, no failure of it is the fault of whoever made the call.
    fn cannot(&self, verb: &str, path: &str, failure: &Failure) -> Error {
        let error = failure.explain(format_args!("cannot {verb} {}", self.name(path)));
        Error { code: Code::Storage, ..error }
    }
}

/// At least one, and no more than the 10,000 that S3 takes.
fn pieces(bytes: u64) -> Vec<Range<u64>> {
    let length = PIECE_BYTES.max(bytes.div_ceil(10_000));
    let piece = |number: u64| number * length..bytes.min((number + 1) * length);
    (0..bytes.div_ceil(length).max(1)).map(piece).collect()
}

/// Runs disk work off the async threads.
async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::local)?.map_err(Failure::local)
}
