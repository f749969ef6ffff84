//! What a runner starts from: an interpreter, and a few of the worker's variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use tabletide_common::{Code, Context, Result};
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::log_file::LogFile;

/// A list of what passes, not of what does not: the shell that started the server may well have
/// held a connection's password under any name.
const INHERITED: [&str; 13] = [
    "HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LANG",
    "LD_LIBRARY_PATH",
    "LOGNAME",
    "NO_PROXY",
    "PATH",
    "REQUESTS_CA_BUNDLE",
    "TMPDIR",
    "TZ",
    "USER",
    "VIRTUAL_ENV",
];
const INHERITED_PREFIXES: [&str; 7] =
    ["LC_", "OMP_", "OPENBLAS_", "POLARS_", "PYTHON", "SSL_CERT_", "XDG_"];
const UV_PREFIX: &str = "UV_";
/// Of what uv said about a failure.
const REASON_CHARS: usize = 1500;

pub(super) fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    variables(|name| {
        INHERITED.contains(&name)
            || INHERITED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    })
}

fn variables(wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
        .filter(move |(name, _)| wanted(&name.to_string_lossy().to_ascii_uppercase()))
}

/// The worker's own interpreter, and one more for each requirements file, built on first use.
pub(super) struct Environments {
    pub own: PathBuf,
    root: PathBuf,
    building: Mutex<BTreeMap<PathBuf, Arc<Mutex<()>>>>,
}

impl Environments {
    pub(super) fn new(own: PathBuf, root: PathBuf) -> Self {
        Self { own, root, building: Mutex::default() }
    }

    pub(super) async fn python(
        &self,
        requirements: Option<&str>,
        log: Option<&LogFile>,
    ) -> Result<PathBuf> {
        let Some(requirements) = requirements else { return Ok(self.own.clone()) };
        // It links to the worker's own packages, so it belongs to this installation.
        let identity =
            format!("{}\n{}\n{requirements}", env!("CARGO_PKG_VERSION"), self.own.display());
        let folder = self.root.join(&hex::encode(digest(&SHA256, identity.as_bytes()))[..32]);

        let lock = self.building.lock().await.entry(folder.clone()).or_default().clone();
        let _building = lock.lock().await;
        let built = folder.join("built");
        if !built.exists() {
            log.inspect(|log| log.note("building the function's environment"));
            self.build(&folder, requirements).await?;
            tokio::fs::write(built, "")
                .await
                .context(Code::Storage, "cannot mark the environment")?;
        }
        Ok(folder.join("venv/bin/python"))
    }

    async fn build(&self, folder: &Path, requirements: &str) -> Result<()> {
        let what = "cannot build the function's environment";
        tokio::fs::create_dir_all(folder).await.context(Code::Storage, what)?;
        tokio::fs::write(folder.join("requirements.txt"), requirements)
            .await
            .context(Code::Storage, what)?;

        let mut command = Command::new(&self.own);
        command.args(["-P", "-m", "tabsdatak._environment"]).current_dir(folder);
        command.env_clear().envs(inherited()).envs(variables(|name| name.starts_with(UV_PREFIX)));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        let child = command.spawn().context(Code::Environment, what)?;
        let _group = super::process::Group::of(&child);
        let output = child.wait_with_output().await.context(Code::Environment, what)?;
        if output.status.success() {
            return Ok(());
        }
        let reason: String =
            String::from_utf8_lossy(&output.stderr).trim().chars().take(REASON_CHARS).collect();
        Err(Code::Environment
            .because(format!("its requirements cannot be installed:\n{reason}"))
            .fix("Correct the file and give it again with `tdk fn update --requirements`."))
    }
}
