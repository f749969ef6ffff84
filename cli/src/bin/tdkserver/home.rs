//! `$TDK_HOME/server`: an embedded server's files, and the lock that makes it their only user.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tabletide_common::home::{self, create_private_dir, read_if_present, write_private};
use tabletide_common::{Code, Context, Result, Secret};

const MIN_SECRET_CHARS: usize = 32;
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

    pub(crate) fn create(&self) -> Result<()> {
        create_private_dir(&self.path(""))
    }

    /// Makes this process the home's server for as long as the file stays open.
    pub(crate) fn lock(&self) -> Result<File> {
        self.create()?;
        let path = self.path("server.lock");
        let what = format!("cannot lock {}", path.display());
        let file =
            File::options().append(true).create(true).open(&path).context(Code::Storage, &what)?;
        let began = Instant::now();
        while !acquired(file.try_lock(), &what)? {
            if began.elapsed() > LOCK_PATIENCE {
                return Err(self.in_use());
            }
            std::thread::sleep(LOCK_PATIENCE / 50);
        }
        // Neither may describe the last server while this one holds the lock.
        write_private(&self.path("server.json"), b"")?;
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

    /// The value of `variable`, else that in `file`, which is made on first use.
    pub(crate) fn secret(&self, variable: &str, file: &str) -> Result<Secret> {
        let path = self.path(file);
        let (value, origin) = match std::env::var(variable) {
            Ok(value) => (value, variable.to_owned()),
            Err(_) => (read_or_make(&path)?, path.display().to_string()),
        };
        if value.len() < MIN_SECRET_CHARS || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            let cause = format!(
                "{origin} must hold at least {MIN_SECRET_CHARS} printable ASCII characters"
            );
            return Err(Code::InvalidArgument.because(cause));
        }
        Ok(Secret::new(value))
    }
}

pub(crate) fn random_secret() -> Secret {
    Secret::new(hex::encode(rand::random::<[u8; 32]>()))
}

fn read_or_make(path: &Path) -> Result<String> {
    if let Some(text) = read_if_present(path)? {
        return Ok(text.trim().to_owned());
    }
    let secret = random_secret().expose().clone();
    write_private(path, secret.as_bytes())?;
    Ok(secret)
}

fn acquired(attempt: Result<(), TryLockError>, what: &str) -> Result<bool> {
    match attempt {
        Err(TryLockError::WouldBlock) => Ok(false),
        attempt => attempt.map(|()| true).context(Code::Storage, what),
    }
}
