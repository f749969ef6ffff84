//! `$TDK_HOME/server`: an embedded server's files, and the lock that makes it their only user.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tabletide_common::home::{self, create_private_dir, read_if_present, write_private};
use tabletide_common::{Code, Context, Result};

/// `status` holds the lock for a moment, and a killed server until the kernel has cleaned up.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Home {
    pub root: PathBuf,
}

/// Written by a server once it is ready. It counts only while the lock is held.
#[derive(Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub server: String,
    pub http: String,
}

pub(crate) struct Running {
    pub pid: i32,
    /// `None` while it starts.
    pub addresses: Option<Addresses>,
}

impl Home {
    pub(crate) fn locate() -> Result<Self> {
        Ok(Self { root: home::locate()? })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join("server").join(name)
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.path("log.redb")
    }

    /// Where the store is, unless one is `given`.
    pub(crate) fn store(&self, given: Option<&str>) -> String {
        given.map_or_else(|| self.path("store").to_string_lossy().into_owned(), str::to_owned)
    }

    pub(crate) fn create(&self) -> Result<()> {
        create_private_dir(&self.path(""))
    }

    /// Makes this process the home's server for as long as the file stays open.
    pub(crate) fn lock(&self) -> Result<File> {
        self.create()?;
        let path = self.path("server.lock");
        let file = lock(&path)?.ok_or_else(|| self.in_use())?;
        // Neither may describe the last server while this one holds the lock.
        write_private(&self.path("server.json"), b"")?;
        let what = format!("cannot write {}", path.display());
        std::fs::write(&path, std::process::id().to_string()).context(Code::Storage, what)?;
        Ok(file)
    }

    pub(crate) fn in_use(&self) -> tabletide_common::Error {
        Code::Conflict
            .because(format!("a server is already running on {}", self.root.display()))
            .fix("Stop it with `tdkserver stop`, or set TDK_HOME to another folder.")
    }

    pub(crate) fn announce(&self, addresses: &Addresses) -> Result<()> {
        let text =
            serde_json::to_vec(addresses).context(Code::Internal, "cannot encode addresses")?;
        write_private(&self.path("server.json"), &text)
    }

    pub(crate) fn running(&self) -> Result<Option<Running>> {
        let path = self.path("server.lock");
        let what = format!("cannot read {}", path.display());
        let Some(pid) = read_if_present(&path)? else { return Ok(None) };
        if acquired(File::open(&path).context(Code::Storage, &what)?.try_lock_shared(), &what)? {
            return Ok(None);
        }
        let addresses = read_if_present(&self.path("server.json"))?;
        let addresses = addresses.and_then(|text| serde_json::from_str(&text).ok());
        Ok(Some(Running {
            pid: pid.parse().context(Code::Unavailable, "the server is starting")?,
            addresses,
        }))
    }
}

/// Keeps a second node from clearing the folder, for as long as the file stays open.
pub(crate) fn lock_scratch(folder: &Path) -> Result<File> {
    create_private_dir(folder)?;
    lock(&folder.join("lock"))?.ok_or_else(|| {
        Code::Conflict
            .because(format!("another node is using {}", folder.display()))
            .fix("Give each its own --name, or its own --scratch.")
    })
}

/// `None` if another process holds it.
fn lock(path: &Path) -> Result<Option<File>> {
    let what = format!("cannot lock {}", path.display());
    let file =
        File::options().append(true).create(true).open(path).context(Code::Storage, &what)?;
    let began = Instant::now();
    while !acquired(file.try_lock(), &what)? {
        if began.elapsed() > LOCK_PATIENCE {
            return Ok(None);
        }
        std::thread::sleep(LOCK_PATIENCE / 50);
    }
    Ok(Some(file))
}

fn acquired(attempt: Result<(), TryLockError>, what: &str) -> Result<bool> {
    match attempt {
        Err(TryLockError::WouldBlock) => Ok(false),
        attempt => attempt.map(|()| true).context(Code::Storage, what),
    }
}
