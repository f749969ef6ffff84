//! Delivers to a bucket: prepare sends the parts of a multipart upload, and confirm completes it.
//!
//! An unfinished upload is in no listing, so even the smallest file goes that way: nothing shows
//! before the plan commits, and no object ever has to be copied or deleted.
//!
//! Each object is stamped with its subscriber and delivery number. Confirm reads the stamp, and
//! completes only on the condition that the object is still the one that it read. So a woken worker
//! never replaces a later delivery's object, and a repeat recognises its own. An ETag returns if the
//! same bytes do, so confirm also aborts the path's other unfinished uploads, which clears what a
//! crash left as well.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tabletide_common::{Code, Context, Result};
use tabletide_connector::{Delivery, Prepared, Shipment};

use super::bucket::{Bucket, Current};
use crate::blocking;
use crate::destination::{check_apart, outgoing};

/// With [`PARTS_AT_ONCE`], this bounds memory up to 80 GB an object. Beyond that, parts grow.
const PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 3;
const MAX_PARTS: u64 = 10_000;
/// How often another writer may get in between reading an object and replacing it.
const MAX_RACES: usize = 5;

/// Tests all that a delivery needs, leaving nothing.
pub(super) async fn check(bucket: &Bucket, path: &str) -> Result<()> {
    check_no_folder(bucket, path).await?;
    bucket.current(path).await?;
    bucket.unfinished(path).await?;
    bucket.abort(path, &bucket.begin(path, "check").await?).await
}

/// S3 would take such an object, but tools that show folders hide one or the other.
async fn check_no_folder(bucket: &Bucket, path: &str) -> Result<()> {
    if bucket.has_any(&format!("{path}/")).await? {
        let cause = format!("{path:?} cannot be written: it is a folder");
        return Err(Code::DestinationRefused.because(cause));
    }
    Ok(())
}

pub(super) async fn prepare(bucket: Bucket, delivery: &Delivery) -> Result<Uploads> {
    let mut uploads = Uploads { bucket, pending: Vec::new() };
    match uploads.send(delivery).await {
        Ok(()) => Ok(uploads),
        Err(error) => {
            uploads.abort().await;
            Err(error)
        }
    }
}

/// Whose delivery an object is.
struct Stamp {
    key: String,
    number: u64,
}

impl Stamp {
    fn of(shipment: &Shipment) -> Self {
        Self { key: shipment.key.clone(), number: shipment.number }
    }

    fn text(&self) -> String {
        format!("{}/{}", self.key, self.number)
    }

    /// The number of this subscriber's delivery that wrote `object`, if that is not an earlier one.
    fn reached_by(&self, object: Option<&Current>) -> Option<u64> {
        let (key, number) = object?.stamp.as_ref()?.split_once('/')?;
        number.parse().ok().filter(|number| key == self.key && *number >= self.number)
    }
}

struct Upload {
    path: String,
    id: String,
    stamp: Stamp,
    /// Their ETags.
    parts: Vec<String>,
}

impl Upload {
    async fn send_parts(&self, bucket: &Bucket, contents: &Path) -> Result<Vec<String>> {
        let file = Arc::new(File::open(contents).context(Code::Storage, contents.display())?);
        let size = file.metadata().context(Code::Storage, contents.display())?.len();
        let part_bytes = PART_BYTES.max(size.div_ceil(MAX_PARTS));
        let send_part = |index: u64| {
            let (file, start) = (Arc::clone(&file), index * part_bytes);
            async move {
                let part =
                    blocking::run(move |_| read_part(&file, start, part_bytes.min(size - start)));
                bucket.put_part(&self.path, &self.id, index + 1, part.await?.into()).await
            }
        };
        // An empty object is one empty part.
        let parts = size.div_ceil(part_bytes).max(1);
        stream::iter(0..parts).map(send_part).buffered(PARTS_AT_ONCE).try_collect().await
    }

    async fn complete(&self, bucket: &Bucket) -> Result<()> {
        let mut object = bucket.current(&self.path).await?;
        let mut races = 0;
        while self.stamp.reached_by(object.as_ref()).is_none() {
            let Err(failure) =
                bucket.complete(&self.path, &self.id, &self.parts, object.as_ref()).await
            else {
                break;
            };
            // The answer to a request that took effect may have been lost.
            object = bucket.current(&self.path).await?;
            races += 1;
            let may_go_on = failure.status == Some(412) && races <= MAX_RACES;
            if !may_go_on && self.stamp.reached_by(object.as_ref()).is_none() {
                return Err(failure.into());
            }
        }
        if self.stamp.reached_by(object.as_ref()).is_some_and(|number| number > self.stamp.number) {
            return Err(
                Code::Stale.because(format!("a later delivery has written {:?}", self.path))
            );
        }
        // The object is delivered. What cannot be cleared now is left to the next delivery.
        for id in bucket.unfinished(&self.path).await.unwrap_or_default() {
            bucket.abort(&self.path, &id).await.ok();
        }
        Ok(())
    }
}

fn read_part(file: &File, start: u64, length: u64) -> Result<Vec<u8>> {
    let mut part = vec![0; usize::try_from(length).context(Code::TooLarge, "a part of an upload")?];
    file.read_exact_at(&mut part, start)
        .context(Code::Storage, "the encoded file cannot be read")?;
    Ok(part)
}

/// Aborts its uploads when it is dropped.
pub(super) struct Uploads {
    bucket: Bucket,
    pending: Vec<Upload>,
}

impl Uploads {
    async fn send(&mut self, delivery: &Delivery) -> Result<()> {
        let slots = outgoing(delivery)?;
        let files: Vec<_> = slots.iter().filter_map(|slot| Some((slot, slot.contents?))).collect();
        check_apart(
            files.iter().map(|(slot, _)| (slot.path.clone().into(), &*slot.path)).collect(),
        )?;
        for (slot, contents) in files {
            let (path, stamp) = (slot.path.clone(), Stamp::of(slot.shipment));
            check_no_folder(&self.bucket, &path).await?;
            if let Some(number) = stamp.reached_by(self.bucket.current(&path).await?.as_ref())
                && !slot.shipment.is_due(number, delivery.is_repeat)?
            {
                continue;
            }
            let id = self.bucket.begin(&path, &stamp.text()).await?;
            let upload = self.pending.push_mut(Upload { path, id, stamp, parts: Vec::new() });
            upload.parts = upload.send_parts(&self.bucket, contents).await?;
        }
        Ok(())
    }

    async fn abort(&mut self) {
        abort(self.bucket.clone(), std::mem::take(&mut self.pending)).await;
    }
}

/// Gives up at the first failure: a server that is down would fail each in turn.
async fn abort(bucket: Bucket, uploads: Vec<Upload>) {
    for upload in uploads {
        if bucket.abort(&upload.path, &upload.id).await.is_err() {
            break;
        }
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(abort(self.bucket.clone(), std::mem::take(&mut self.pending)));
        }
    }
}

#[async_trait]
impl Prepared for Uploads {
    async fn confirm(mut self: Box<Self>) -> Result<()> {
        while let Some(upload) = self.pending.first() {
            upload.complete(&self.bucket).await?;
            self.pending.remove(0);
        }
        Ok(())
    }

    async fn discard(mut self: Box<Self>) {
        self.abort().await;
    }
}
