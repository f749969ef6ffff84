//! How a function is run: its environment, secrets and limits.

use std::collections::BTreeMap;

use tabletide_common::{Code, Context, Result, limits};
use tabletide_proto::{api, stored};

use crate::vault::Vault;

/// A year. Longer ones overflow timers.
const MAX_TIMEOUT_SECS: f64 = 366.0 * 24.0 * 3600.0;
/// Python with Polars takes about this much before the function starts.
const MIN_MEMORY_BYTES: u64 = 64 << 20;
/// Linux starts no process with a variable of more than 128 KiB.
const SECRETS_BYTES: usize = 64 << 10;
const REQUIREMENTS_BYTES: usize = 1 << 20;

pub(crate) fn run_options(
    given: Option<api::RunOptions>,
    vault: &Vault,
) -> Result<stored::RunOptions> {
    let api::RunOptions { requirements, secrets, timeout_secs, memory_bytes } =
        given.unwrap_or_default();
    if timeout_secs.is_some_and(|secs| !(secs > 0.0 && secs <= MAX_TIMEOUT_SECS)) {
        return Err(
            Code::InvalidArgument.because("a run's timeout must be above 0 and at most a year")
        );
    }
    if memory_bytes.is_some_and(|bytes| bytes < MIN_MEMORY_BYTES) {
        return Err(Code::InvalidArgument.because("a run's memory limit must be at least 64 MiB"));
    }
    let requirements_bytes = requirements.as_ref().map_or(0, String::len);
    limits::check_size("the requirements file", requirements_bytes, REQUIREMENTS_BYTES)?;
    let secrets =
        secrets.map(|secrets| seal(secrets.values.into_iter().collect(), vault)).transpose()?;
    Ok(stored::RunOptions { requirements, secrets, timeout_secs, memory_bytes })
}

fn seal(secrets: BTreeMap<String, String>, vault: &Vault) -> Result<stored::Secrets> {
    for (name, value) in &secrets {
        let is_variable = !name.starts_with(|c: char| c.is_ascii_digit())
            && !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_variable || value.contains('\0') {
            return Err(Code::InvalidArgument
                .because("a secret cannot be set as an environment variable")
                .fix("Give --secret the variable's name alone: letters, digits and `_`."));
        }
    }
    let text = serde_json::to_string(&secrets).context(Code::Internal, "cannot encode secrets")?;
    limits::check_size("the sum of a function's secrets", text.len(), SECRETS_BYTES)?;
    Ok(stored::Secrets { names: secrets.into_keys().collect(), sealed: vault.seal(&text)? })
}
