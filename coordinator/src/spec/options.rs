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
    let requirements = requirements.map(|text| seal_requirements(&text, vault)).transpose()?;
    let secrets = secrets
        .map(|secrets| seal_secrets(secrets.values.into_iter().collect(), vault))
        .transpose()?;
    Ok(stored::RunOptions { requirements, secrets, timeout_secs, memory_bytes })
}

fn seal_requirements(text: &str, vault: &Vault) -> Result<stored::Requirements> {
    limits::check_size("the requirements file", text.len(), REQUIREMENTS_BYTES)?;
    Ok(stored::Requirements { sealed: vault.seal(text)?, shown: without_logins(text) })
}

/// Replaces what stands between a URL's `://` and the `@` before its host.
fn without_logins(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    for url in pieces {
        let authority = url.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or(url);
        shown += &match authority.rfind('@') {
            Some(at) => format!("://***{}", &url[at..]),
            None => format!("://{url}"),
        };
    }
    shown
}

fn seal_secrets(secrets: BTreeMap<String, String>, vault: &Vault) -> Result<stored::Secrets> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_are_cut_from_urls_and_nothing_else() {
        let file = |login| {
            format!("--index-url https://{login}@host/simple\na @ git+ssh://host/a@v1\nb==1")
        };
        assert_eq!(without_logins(&file("user:p@ss")), file("***"));
    }
}
