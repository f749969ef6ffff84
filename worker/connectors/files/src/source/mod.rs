//! Reads a publisher's files, whatever the system.
//!
//! The runner parses a private copy of each file, never the file itself. So it sees one version
//! from the first byte to the last, and what is remembered as read is exactly that version, even if
//! the file was replaced after it was listed. The memory commits with the run's tables, so a file
//! counts as read only once its rows are in them.

mod memory;
mod unpack;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tabletide_common::{Code, Error, Result, Timestamp};
use tabletide_connector::{FetchOutput, FetchRequest, Fetched, SourceFile};

use self::memory::Memory;
pub(crate) use self::memory::Version;
use crate::path::Pattern;
use crate::settings::SourceSettings;

/// Hides the round trips of many small objects.
const COPIES_AT_ONCE: usize = 8;

/// A connection's `base_path`, to read from.
#[async_trait]
pub(crate) trait Origin: Sync {
    /// The files that match, in any order.
    async fn find(&self, pattern: &Pattern) -> Result<Vec<Found>>;

    /// Copies one whole version of a file, and says which.
    async fn copy(&self, file: &Found, to: &Path) -> Result<Version>;
}

pub(crate) struct Found {
    /// Relative to `base_path`.
    pub(crate) path: String,
    pub(crate) version: Version,
}

/// The files that match, oldest first. `must_exist` applies to a path without wildcards.
pub(crate) async fn list(
    origin: &dyn Origin,
    pattern: &Pattern,
    must_exist: bool,
) -> Result<Vec<Found>> {
    let mut files = origin.find(pattern).await?;
    if files.is_empty() && must_exist && pattern.is_literal() {
        return Err(Code::SourceSetup
            .because(format!("there is no file {:?} under base_path", pattern.to_string()))
            .fix("Check its spelling. To read the files of a folder, write `folder/*.csv`."));
    }
    files.sort_by(|a, b| (a.version.modified, &a.path).cmp(&(b.version.modified, &b.path)));
    Ok(files)
}

pub(crate) async fn fetch(
    origin: &dyn Origin,
    request: FetchRequest,
    output: FetchOutput,
) -> Result<Option<Bytes>> {
    let SourceSettings { patterns, since, .. } = SourceSettings::parse(&request.settings)?;
    let mut listed = Vec::new();
    for (slot, pattern) in patterns.iter().enumerate() {
        let files = list(origin, pattern, since.is_none()).await?;
        listed.extend(files.into_iter().map(|file| (slot, file)));
    }
    let Some(since) = since else {
        send(origin, listed.iter().collect(), &request.scratch, &output).await?;
        return Ok(None);
    };

    let mut memory = Memory::read(request.memory, &request.function_flags)?;
    let new = unread(&listed, since, &memory, &output).await?;
    if new.is_empty() {
        return Ok(None);
    }
    for Found { path, version } in send(origin, new, &request.scratch, &output).await? {
        memory.remember(path, version);
    }
    memory.trim(&listed.iter().map(|(_, file)| file.path.as_str()).collect());
    Ok(Some(memory.write()))
}

async fn unread<'a>(
    listed: &'a [(usize, Found)],
    since: Timestamp,
    memory: &Memory,
    output: &FetchOutput,
) -> Result<Vec<&'a (usize, Found)>> {
    let mut unread = Vec::new();
    for entry @ (_, Found { path, version }) in listed {
        match memory.recall(path) {
            None if version.modified < since.0 => continue,
            None => {}
            Some(read) if read.is_same(version) => continue,
            Some(_) => {
                let warning =
                    format!("{path:?} has changed since it was read, so it is read again");
                output.send(Fetched::Warning(warning)).await?;
            }
        }
        unread.push(entry);
    }
    Ok(unread)
}

/// Returns the versions that it has sent.
async fn send(
    origin: &dyn Origin,
    files: Vec<&(usize, Found)>,
    scratch: &Path,
    output: &FetchOutput,
) -> Result<Vec<Found>> {
    let copies: Vec<_> = (files.into_iter().enumerate())
        .map(|(number, (slot, file))| copy(origin, *slot, file, scratch.join(number.to_string())))
        .collect();
    let mut copies = stream::iter(copies).buffered(COPIES_AT_ONCE);
    let mut sent = Vec::new();
    while let Some((file, version)) = copies.try_next().await? {
        sent.push(Found { path: file.name.clone(), version });
        output.send(Fetched::File(file)).await?;
    }
    Ok(sent)
}

async fn copy(
    origin: &dyn Origin,
    slot: usize,
    file: &Found,
    to: PathBuf,
) -> Result<(SourceFile, Version)> {
    let version = origin.copy(file, &to).await?;
    let path = unpack::unpack(&file.path, to).await?;
    Ok((SourceFile { slot, name: file.path.clone(), path }, version))
}

pub(crate) fn changed_while_read(path: &str) -> Error {
    Code::SourceUnavailable.because(format!("{path:?} changed or went while it was being read")).fix(
        "Trigger the function again. Have files written under another name, and renamed when whole.",
    )
}
