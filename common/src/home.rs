//! `$TDK_HOME`, where a local server keeps its data and `tdk` its login.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Code, Context, Result};

pub fn locate() -> Result<PathBuf> {
    let home = std::env::var_os("TDK_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".tdk"))).ok_or_else(|| {
        Code::InvalidArgument.because("this user has no home folder").fix("Set TDK_HOME.")
    })?;
    std::path::absolute(home).context(Code::Storage, "cannot locate TDK_HOME")
}

/// The server that `tdk` talks to, and the token that it shows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub server: String,
    pub token: String,
    /// The authorities to trust for its certificate, in place of the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls_ca: Option<PathBuf>,
}

impl Login {
    pub fn path(home: &Path) -> PathBuf {
        home.join("login.json")
    }

    pub fn load(home: &Path) -> Result<Option<Self>> {
        let path = Self::path(home);
        let Some(text) = read_if_present(&path)? else { return Ok(None) };
        serde_json::from_str(&text).map(Some).map_err(|_| {
            Code::Corrupt
                .because(format!("{} is not a login", path.display()))
                .fix("Run `tdk login`.")
        })
    }

    pub fn save(&self, home: &Path) -> Result<()> {
        let text = serde_json::to_vec(self).context(Code::Internal, "cannot encode the login")?;
        write_private(&Self::path(home), &text)
    }
}

pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).context(Code::Storage, format!("cannot read {}", path.display())),
    }
}

/// Creates a folder, with its parents, that only this user can enter.
pub fn create_private_dir(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.context(Code::Storage, format!("cannot create {}", path.display()))
}

/// Replaces a file atomically and durably with one that only this user can read.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let draft = path.with_extension(format!("{}.tmp", std::process::id()));
    let write = || {
        let mut options = OpenOptions::new();
        let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(folder)?.sync_all()
    };
    write().context(Code::Storage, format!("cannot write {}", path.display()))
}

/// The Python that has `tabsdatak`: `$TDK_PYTHON`, else the one installed beside this program,
/// else the first on the path.
pub fn python() -> PathBuf {
    if let Some(python) = std::env::var_os("TDK_PYTHON").filter(|path| !path.is_empty()) {
        return python.into();
    }
    let beside = std::env::current_exe().map(|program| program.with_file_name("python3"));
    beside.ok().filter(|python| python.exists()).unwrap_or_else(|| "python3".into())
}
