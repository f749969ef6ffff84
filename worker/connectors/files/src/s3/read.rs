//! Finds and downloads a source's objects.

use std::path::Path;

use async_trait::async_trait;
use tabletide_common::Result;

use super::bucket::Bucket;
use super::client::Failure;
use crate::path::Pattern;
use crate::source::{Found, Origin, Version, changed_while_read};

#[async_trait]
impl Origin for Bucket {
    /// A path without wildcards is listed too: the answer to `HEAD` cannot tell a missing object
    /// from a missing bucket.
    async fn find(&self, pattern: &Pattern) -> Result<Vec<Found>> {
        let (start, rest) = pattern.split_at_wildcard();
        self.list(start, rest.contains('/'), |path| pattern.matches(path)).await
    }

    /// One response holds one version, which may be newer than the one listed.
    async fn copy(&self, file: &Found, to: &Path) -> Result<Version> {
        match self.download(&file.path, to).await {
            // Remembered as it was listed, since that is what the next run compares.
            Ok((_, e_tag)) if e_tag == file.version.e_tag || e_tag.is_empty() => {
                Ok(file.version.clone())
            }
            Ok((size, e_tag)) => Ok(Version { size, e_tag, modified: file.version.modified }),
            Err(Failure { status: Some(404), .. }) => Err(changed_while_read(&file.path)),
            Err(failure) => Err(failure.into()),
        }
    }
}
