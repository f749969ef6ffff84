//! Brings data files of any size into the cache, in bounded memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, ObjectStore};
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::DataFile;
use tokio_util::task::AbortOnDropHandle;

use super::failure::{Failure, retried};
use super::{Bucket, PATIENCE, PIECES_AT_ONCE, on_disk, pieces};
use crate::blocking;
use crate::store::disk_cache::CachedFile;
use crate::store::file::{LocalFile, MISSING, damaged, verify, wrong_size};
use crate::store::metrics::{self, Operation};

impl Bucket {
    pub(in crate::store) async fn local_file(
        self: &Arc<Self>,
        file: &DataFile,
    ) -> Result<LocalFile> {
        // In a task, since a download holds what others wait for, and its caller may stall.
        let (bucket, file) = (self.clone(), file.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async move { bucket.cached(&file).await }));
        task.await.context(Code::Internal, "a download ended early")?
    }

    async fn cached(&self, file: &DataFile) -> Result<LocalFile> {
        let lease = self.cache.lease(file);
        let mut slot = lease.slot.lock().await;
        let copy = match slot.take().filter(|copy| copy.seal.holds(&copy.path, file.checksum)) {
            Some(copy) => {
                metrics::CACHE_HITS.inc();
                copy
            }
            None => {
                metrics::CACHE_MISSES.inc();
                self.download(file).await?
            }
        };
        let path = slot.insert(copy).path.to_path_buf();
        drop(slot);
        Ok(LocalFile { path, name: self.name(&file.path), _lease: Some(lease) })
    }

    async fn download(&self, file: &DataFile) -> Result<CachedFile> {
        let cache = self.cache.clone();
        let draft = on_disk(move || cache.draft()).await;
        let draft = draft.map_err(|failure| self.cannot("read", &file.path, &failure))?;
        let (target, path) = draft.into_parts();
        let (target, mut fetching) = (Arc::new(target), Vec::new());
        for piece in pieces(file.bytes) {
            fetching.push(self.download_piece(file, piece, target.clone()));
        }
        stream::iter(fetching).buffered(PIECES_AT_ONCE).try_collect::<()>().await?;
        let (name, file) = (self.name(&file.path), file.clone());
        blocking(move || Ok(CachedFile { seal: verify(&path, &name, &file)?, path })).await
    }

    async fn download_piece(
        &self,
        file: &DataFile,
        piece: Range<u64>,
        target: Arc<File>,
    ) -> Result<()> {
        let (key, name) = (self.key(&file.path)?, self.name(&file.path));
        let failed = |failure: Failure| match failure {
            _ if failure.is_missing() => damaged(&name, MISSING),
            _ if failure.is("InvalidRange") => damaged(&name, "it is cut short"),
            _ => self.cannot("read", &file.path, &failure),
        };
        let _buffer = self.buffer(&piece).await.map_err(failed)?;
        // No range is empty, though a file may be.
        let range = (!piece.is_empty()).then(|| piece.clone().into());
        let options = GetOptions { range, ..GetOptions::default() };
        let get = || async {
            let answer = self.client.get_opts(&key, options.clone()).await?;
            match answer.meta.size {
                size if size == file.bytes => answer.bytes().await.map(Ok),
                size => Ok(Err(wrong_size(&name, size, file))),
            }
        };
        let bytes = retried(Operation::Get, PATIENCE, get).await.map_err(failed)??;
        metrics::READ_BYTES.inc_by(bytes.len() as u64);
        let start = piece.start;
        on_disk(move || target.write_all_at(&bytes, start)).await.map_err(failed)
    }
}
