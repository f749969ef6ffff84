//! Keeps every read and write under `base_path`.
//!
//! A path is first *resolved*: each link on it is followed, and refused if it ends outside. That
//! gives a real path, with no link left. Someone who may write in the folder could swap a link in
//! just then, so a real path is never handed to the system whole. It is opened a name at a time,
//! from the base downwards, following no link.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tabletide_common::{Code, Error, Result};

#[derive(Clone)]
pub(super) struct Root {
    /// Has no link in it.
    base: PathBuf,
}

/// Where a path leads.
pub(super) struct Place {
    /// The real path, under the base, of as much of it as exists.
    pub(super) real: PathBuf,
    pub(super) metadata: Metadata,
    /// The names after that.
    pub(super) missing: PathBuf,
}

impl Place {
    pub(super) fn exists(&self) -> bool {
        self.missing.as_os_str().is_empty()
    }
}

impl Root {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let base = fs::canonicalize(path).and_then(|base| fs::read_dir(&base).map(|_| base));
        let base = base.map_err(|error| {
            Code::SourceUnavailable
                .because(format!("base_path {path:?} cannot be opened as a folder: {error}"))
                .fix(
                    "Create or mount it on the server's machine, for the user that runs tdkserver.",
                )
        })?;
        Ok(Self { base })
    }

    pub(super) fn resolve(&self, path: &str) -> Result<Place> {
        let failed = |error| self.failure(path, error);
        let mut real = PathBuf::new();
        let mut metadata = fs::metadata(&self.base).map_err(failed)?;
        let mut names = Path::new(path).iter().peekable();
        while let Some(name) = names.peek().filter(|_| metadata.is_dir()) {
            let next = real.join(name);
            (real, metadata) = match fs::symlink_metadata(self.base.join(&next)) {
                Ok(found) if found.is_symlink() => self.follow(&next)?,
                Ok(found) => (next, found),
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                Err(error) => return Err(failed(error)),
            };
            names.next();
        }
        Ok(Place { real, metadata, missing: names.collect() })
    }

    fn follow(&self, link: &Path) -> Result<(PathBuf, Metadata)> {
        let end = fs::canonicalize(self.base.join(link)).ok();
        let inside = end.and_then(|end| {
            Some((end.strip_prefix(&self.base).ok()?.to_owned(), fs::metadata(&end).ok()?))
        });
        inside.ok_or_else(|| {
            Code::SourceSetup
                .because(format!("the link {link:?} leads outside base_path, or nowhere"))
                .fix("Remove the link, or choose a base_path that holds what it points to.")
        })
    }

    pub(super) fn open_folder(&self, real: &Path) -> io::Result<File> {
        real.iter().try_fold(File::open(&self.base)?, |folder, name| subfolder(&folder, name))
    }

    /// The folder that holds `real`, and its name there.
    pub(super) fn open_parent<'a>(&self, real: &'a Path) -> io::Result<(File, &'a OsStr)> {
        let (folder, name) = real.parent().zip(real.file_name()).ok_or(ErrorKind::IsADirectory)?;
        Ok((self.open_folder(folder)?, name))
    }

    /// The names in a folder.
    pub(super) fn list(&self, real: &Path) -> io::Result<Vec<Vec<u8>>> {
        let entries = rustix::fs::Dir::new(self.open_folder(real)?)?;
        entries.map(|entry| Ok(entry?.file_name().to_bytes().to_vec())).collect()
    }

    pub(super) fn failure(&self, path: impl Debug, error: impl Into<io::Error>) -> Error {
        let error = error.into();
        let failure = Code::SourceSetup.because(format!("{path:?} in {:?}: {error}", self.base));
        match error.kind() {
            ErrorKind::PermissionDenied => {
                failure.fix("Give access to the user that runs tdkserver.")
            }
            _ => failure,
        }
    }
}

pub(super) fn subfolder(folder: &File, name: &OsStr) -> io::Result<File> {
    open_in(folder, name, OFlags::RDONLY | OFlags::DIRECTORY)
}

pub(super) fn open_in(folder: &File, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(0o666))?.into())
}
