//! The tokens and the key that a server starts with.

use std::path::Path;

use tabletide_common::home::{read_if_present, write_private};
use tabletide_common::{Code, Result, Secret};

const MIN_CHARS: usize = 32;

pub(crate) struct Secrets {
    pub admin_token: Secret,
    pub worker_token: Secret,
    pub secret_key: Secret,
}

impl Secrets {
    /// A cluster's, which must be the same on every coordinator.
    pub(crate) fn from_env() -> Result<Self> {
        let (admin_token, worker_token) = (required("TDK_ADMIN_TOKEN")?, worker_token()?);
        let secret_key = required("TDK_SECRET_KEY")?;
        if [&admin_token, &secret_key].iter().any(|other| other.expose() == worker_token.expose()) {
            return Err(Code::InvalidArgument
                .because("TDK_WORKER_TOKEN must differ from TDK_ADMIN_TOKEN and TDK_SECRET_KEY"));
        }
        Ok(Self { admin_token, worker_token, secret_key })
    }

    /// An embedded server's: from the environment, else from files that are made on first use.
    pub(crate) fn kept_in(folder: &Path) -> Result<Self> {
        Ok(Self {
            admin_token: given_or_kept("TDK_ADMIN_TOKEN", &folder.join("admin.token"))?,
            worker_token: random(),
            secret_key: given_or_kept("TDK_SECRET_KEY", &folder.join("secret.key"))?,
        })
    }
}

pub(crate) fn worker_token() -> Result<Secret> {
    required("TDK_WORKER_TOKEN")
}

fn required(variable: &str) -> Result<Secret> {
    checked(&std::env::var(variable).unwrap_or_default(), variable)
}

fn given_or_kept(variable: &str, path: &Path) -> Result<Secret> {
    if std::env::var_os(variable).is_some() {
        return required(variable);
    }
    if let Some(kept) = read_if_present(path)? {
        return checked(&kept, &path.display().to_string());
    }
    let secret = random();
    write_private(path, secret.expose().as_bytes())?;
    Ok(secret)
}

fn checked(value: &str, origin: &str) -> Result<Secret> {
    // A mounted secret often ends in a newline.
    let value = value.trim();
    if value.len() < MIN_CHARS || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Code::InvalidArgument
            .because(format!("{origin} must hold at least {MIN_CHARS} printable ASCII characters"))
            .fix("`openssl rand -hex 32` makes a good one."));
    }
    Ok(Secret::new(value.to_owned()))
}

fn random() -> Secret {
    Secret::new(hex::encode(rand::random::<[u8; 32]>()))
}
