//! A data file on this machine, and how it is known to be the one that was written.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tabletide_common::{Code, Context, Error, Result};
use tabletide_proto::stored::DataFile;
use xxhash_rust::xxh3::Xxh3Default;

use super::disk_cache::Lease;

const CHECKSUM_BUFFER_BYTES: usize = 64 << 10;
pub(super) const MISSING: &str = "it is missing";

/// A verified file. No cache evicts it before this is dropped.
pub struct LocalFile {
    pub(super) path: PathBuf,
    /// Where the store has it, for messages.
    pub(crate) name: String,
    pub(super) _lease: Option<Lease>,
}

impl LocalFile {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Vouches for a file's checksum until the file is written to or replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Seal {
    checksum: u64,
    inode: u64,
    bytes: u64,
    times: [i64; 4],
}

impl Seal {
    pub(super) fn on(path: &Path, checksum: u64) -> io::Result<Self> {
        let now = fs::metadata(path)?;
        let times = [now.mtime(), now.mtime_nsec(), now.ctime(), now.ctime_nsec()];
        Ok(Self { checksum, inode: now.ino(), bytes: now.len(), times })
    }

    /// Costs one `stat`.
    pub(super) fn holds(self, path: &Path, checksum: u64) -> bool {
        Self::on(path, checksum).is_ok_and(|now| now == self)
    }
}

/// Reads the whole file, which errors call `name`.
pub(super) fn verify(path: &Path, name: &str, expected: &DataFile) -> Result<Seal> {
    // Sealed first, so that a write during the reading breaks the seal.
    let read = || -> io::Result<_> {
        Ok((Seal::on(path, expected.checksum)?, measure(&mut File::open(path)?)?))
    };
    match read() {
        Ok((_, (bytes, _))) if bytes != expected.bytes => Err(wrong_size(name, bytes, expected)),
        Ok((seal, (_, checksum))) if checksum == expected.checksum => Ok(seal),
        Ok(_) => Err(damaged(name, "its checksum does not match")),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged(name, MISSING)),
        Err(error) => Err(error).context(Code::Storage, format!("cannot read {name}")),
    }
}

pub(super) fn wrong_size(name: &str, bytes: u64, expected: &DataFile) -> Error {
    damaged(name, format_args!("it has {bytes} bytes instead of {}", expected.bytes))
}

pub(crate) fn damaged(name: &str, fault: impl Display) -> Error {
    Code::Corrupt
        .because(format!("the data file {name} is damaged: {fault}"))
        .fix("Restore the file from a backup.")
}

/// The size and checksum of a whole file.
pub(super) fn measure(file: &mut File) -> io::Result<(u64, u64)> {
    file.rewind()?;
    let mut reader = BufReader::with_capacity(CHECKSUM_BUFFER_BYTES, file);
    let (mut bytes, mut hasher) = (0, Xxh3Default::new());
    loop {
        let block = reader.fill_buf()?;
        let length = block.len();
        if length == 0 {
            return Ok((bytes, hasher.digest()));
        }
        hasher.update(block);
        bytes += length as u64;
        reader.consume(length);
    }
}

/// Moves a file, also to another disk.
pub(super) fn relocate(source: &Path, target: &Path) -> io::Result<()> {
    match fs::rename(source, target) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            fs::copy(source, target)?;
            fs::remove_file(source)
        }
        renamed => renamed,
    }
}
