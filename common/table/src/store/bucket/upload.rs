//! Writes objects of any size in bounded memory, and leaves a copy of each data file in the cache.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Location;
use object_store::{MultipartId, ObjectStoreExt};
use tabletide_common::Result;
use tabletide_proto::stored::DataFile;
use tokio::runtime::Handle;
use tokio::sync::SemaphorePermit;

use super::failure::{Failure, retried};
use super::{Bucket, PATIENCE, PIECES_AT_ONCE, on_disk, pieces};
use crate::store::disk_cache::CachedFile;
use crate::store::file::{Seal, relocate};
use crate::store::metrics::{self, Operation};

enum Source {
    Memory(Bytes),
    Disk(Arc<File>),
}

impl Bucket {
    pub(in crate::store) async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.upload(path, bytes.len() as u64, &Source::Memory(bytes)).await
    }

    pub(in crate::store) async fn put_file(&self, file: &DataFile, bytes: Bytes) -> Result<()> {
        let (lease, cache) = (self.cache.lease(file), self.cache.clone());
        let (contents, checksum) = (bytes.clone(), file.checksum);
        let copy = on_disk(move || {
            let mut draft = cache.draft()?;
            draft.write_all(&contents)?;
            Ok(CachedFile { seal: Seal::on(draft.path(), checksum)?, path: draft.into_temp_path() })
        });
        let (copy, put) = tokio::join!(copy, self.put(&file.path, bytes));
        put?;
        // A full disk need not stop a stream: the file is safe without its copy.
        *lease.slot.lock().await = copy.ok();
        Ok(())
    }

    pub(in crate::store) async fn move_in(&self, file: &DataFile, source: &Path) -> Result<()> {
        let (lease, cache) = (self.cache.lease(file), self.cache.clone());
        let (source, checksum) = (source.to_owned(), file.checksum);
        let moved = on_disk(move || {
            let path = cache.draft()?.into_temp_path();
            relocate(&source, &path)?;
            Ok((File::open(&path)?, CachedFile { seal: Seal::on(&path, checksum)?, path }))
        });
        let (opened, copy) =
            moved.await.map_err(|failure| self.cannot("write", &file.path, &failure))?;
        self.upload(&file.path, file.bytes, &Source::Disk(Arc::new(opened))).await?;
        *lease.slot.lock().await = Some(copy);
        Ok(())
    }

    async fn upload(&self, path: &str, bytes: u64, source: &Source) -> Result<()> {
        let (key, pieces) = (self.key(path)?, pieces(bytes));
        let uploaded = match &pieces[..] {
            [whole] => self.upload_whole(&key, source, whole).await,
            _ => match self.upload_in_parts(&key, source, &pieces).await {
                // The server has lost the upload, or completed it and lost its answer.
                Err(failure) if failure.is("NoSuchUpload") => {
                    self.upload_in_parts(&key, source, &pieces).await
                }
                uploaded => uploaded,
            },
        };
        uploaded.map_err(|failure| self.cannot("write", path, &failure))?;
        metrics::WRITTEN_BYTES.inc_by(bytes);
        Ok(())
    }

    async fn upload_whole(
        &self,
        key: &Location,
        source: &Source,
        whole: &Range<u64>,
    ) -> Result<(), Failure> {
        let (bytes, _buffer) = self.read(source, whole).await?;
        let put = || self.client.put(key, bytes.clone().into());
        retried(Operation::Put, PATIENCE, put).await.map(drop)
    }

    async fn upload_in_parts(
        &self,
        key: &Location,
        source: &Source,
        pieces: &[Range<u64>],
    ) -> Result<(), Failure> {
        let id = retried(Operation::Put, PATIENCE, || self.client.create_multipart(key)).await?;
        let mut unfinished = Unfinished(Some((self.client.clone(), key.clone(), id.clone())));
        let mut sending = Vec::new();
        for (number, piece) in pieces.iter().enumerate() {
            sending.push(self.upload_part(key, &id, number, source, piece));
        }
        let parts: Vec<_> = stream::iter(sending).buffered(PIECES_AT_ONCE).try_collect().await?;
        let complete = || self.client.complete_multipart(key, &id, parts.clone());
        retried(Operation::Put, PATIENCE, complete).await?;
        unfinished.0.take();
        Ok(())
    }

    async fn upload_part(
        &self,
        key: &Location,
        id: &MultipartId,
        number: usize,
        source: &Source,
        piece: &Range<u64>,
    ) -> Result<PartId, Failure> {
        let (bytes, _buffer) = self.read(source, piece).await?;
        let put = || self.client.put_part(key, id, number, bytes.clone().into());
        retried(Operation::Put, PATIENCE, put).await
    }

    async fn read(
        &self,
        source: &Source,
        piece: &Range<u64>,
    ) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Failure> {
        let (start, end) = (piece.start, piece.end);
        let file = match source {
            Source::Memory(bytes) => return Ok((bytes.slice(start as usize..end as usize), None)),
            Source::Disk(file) => file.clone(),
        };
        let buffer = self.buffer(piece).await?;
        let bytes = on_disk(move || {
            let mut bytes = vec![0; (end - start) as usize];
            file.read_exact_at(&mut bytes, start).map(|()| Bytes::from(bytes))
        });
        Ok((bytes.await?, Some(buffer)))
    }
}

/// Aborts an upload that failed or was cancelled, since S3 keeps its parts and charges for them.
struct Unfinished(Option<(AmazonS3, Location, MultipartId)>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some((client, key, id)), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move { client.abort_multipart(&key, &id).await });
        }
    }
}
