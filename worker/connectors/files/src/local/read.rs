//! Finds and copies a source's files.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use async_trait::async_trait;
use rustix::fs::OFlags;
use tabletide_common::{Code, Context, Result};

use super::root::{Root, open_in};
use crate::blocking;
use crate::path::{Pattern, has_wildcard, name_matches};
use crate::source::{Found, Origin, Version, changed_while_read};

#[async_trait]
impl Origin for Root {
    async fn find(&self, pattern: &Pattern) -> Result<Vec<Found>> {
        let (root, pattern) = (self.clone(), pattern.clone());
        blocking::run(move |_| find(&root, &pattern)).await
    }

    async fn copy(&self, file: &Found, to: &Path) -> Result<Version> {
        let (root, path, to) = (self.clone(), file.path.clone(), to.to_owned());
        blocking::run(move |stop| {
            read_whole(&root, &path, |file| stop.copy(file, &mut File::create(to)?))
        })
        .await
    }
}

fn find(root: &Root, pattern: &Pattern) -> Result<Vec<Found>> {
    let mut paths = vec![String::new()];
    for name in pattern.names() {
        let mut deeper = Vec::new();
        for folder in &paths {
            let names =
                if has_wildcard(name) { matching(root, folder, name)? } else { vec![name.into()] };
            let slash = if folder.is_empty() { "" } else { "/" };
            deeper.extend(names.iter().map(|name| format!("{folder}{slash}{name}")));
        }
        paths = deeper;
    }
    let mut files = Vec::new();
    for path in paths {
        let place = root.resolve(&path)?;
        if place.exists() && place.metadata.is_file() {
            files.push(Found { path, version: version(&place.metadata) });
        } else if place.exists() && pattern.is_literal() {
            return Err(Code::SourceSetup
                .because(format!("{path:?} is a folder or a device, not a file"))
                .fix("To read the files of a folder, write `folder/*.csv`."));
        }
    }
    Ok(files)
}

fn matching(root: &Root, folder: &str, pattern: &str) -> Result<Vec<String>> {
    let place = root.resolve(folder)?;
    if !(place.exists() && place.metadata.is_dir()) {
        return Ok(Vec::new());
    }
    let names = root.list(&place.real).map_err(|error| root.failure(folder, error))?;
    let as_text = |name| {
        String::from_utf8(name).map_err(|error| {
            let path = Path::new(folder).join(&*String::from_utf8_lossy(error.as_bytes()));
            Code::BadFile.because(format!("the name {path:?} is not UTF-8")).fix("Rename the file.")
        })
    };
    let is_match = |name: &Vec<u8>| name_matches(pattern, &String::from_utf8_lossy(name));
    names.into_iter().filter(is_match).map(as_text).collect()
}

/// Gives the file to `read`, which returns how many bytes it took, and makes sure that they were
/// all of one version.
pub(super) fn read_whole(
    root: &Root,
    path: &str,
    read: impl FnOnce(&mut File) -> io::Result<u64>,
) -> Result<Version> {
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::NotFound => changed_while_read(path),
        _ => root.failure(path, error),
    };
    let place = root.resolve(path)?;
    if !place.exists() {
        return Err(changed_while_read(path));
    }
    let (folder, name) = root.open_parent(&place.real).map_err(failed)?;
    // Opening a pipe that has taken the file's place would otherwise wait for ever.
    let mut file = open_in(&folder, name, OFlags::RDONLY | OFlags::NONBLOCK).map_err(failed)?;
    let before = file.metadata().map_err(failed)?;
    if !before.is_file() {
        return Err(changed_while_read(path));
    }
    let size = read(&mut file).context(Code::Storage, format_args!("{path:?} cannot be copied"))?;
    let after = version(&file.metadata().map_err(failed)?);
    if after != version(&before) || size != after.size {
        return Err(changed_while_read(path));
    }
    Ok(after)
}

fn version(metadata: &Metadata) -> Version {
    let micros = metadata.mtime().saturating_mul(1_000_000);
    let modified = micros.saturating_add(metadata.mtime_nsec() / 1000);
    Version { size: metadata.len(), modified, e_tag: String::new() }
}
