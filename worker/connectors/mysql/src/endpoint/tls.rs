//! The `mysql` client's `ssl-mode` and certificate options.

use mysql_async::{ClientIdentity, SslOpts};
use tabletide_common::{Code, Context, Result};
use tabletide_connector::login::Parameters;
use tabletide_connector::spec::invalid;

/// The driver forgives a wrong name only if the error's text holds this word, which rustls no
/// longer prints. It does print the name that was expected, and only once the chain is verified.
const ANY_NAME: &str = "NotValidForName";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

#[derive(Clone, Debug)]
pub(super) struct Tls {
    mode: Mode,
    /// Without one, `VERIFY_IDENTITY` trusts the public authorities.
    authority_file: Option<String>,
    certificate_and_key_files: Option<(String, String)>,
}

impl Tls {
    pub(super) fn from_parameters(parameters: &mut Parameters) -> Result<Self> {
        let authority_file = parameters.take("ssl-ca");
        let mode = parameters.take("ssl-mode").map(|mode| mode.to_uppercase().replace('-', "_"));
        let mode = match (mode.as_deref(), &authority_file) {
            (Some("DISABLED" | "DISABLE"), _) => Mode::Disabled,
            (None | Some("PREFERRED" | "PREFER"), None) => Mode::Preferred,
            (Some("REQUIRED" | "REQUIRE"), None) => Mode::Required,
            // Whoever names an authority expects it to be used.
            (
                None | Some("PREFERRED" | "PREFER" | "REQUIRED" | "REQUIRE" | "VERIFY_CA"),
                Some(_),
            ) => Mode::VerifyCa,
            (Some("VERIFY_IDENTITY" | "VERIFY_FULL"), _) => Mode::VerifyIdentity,
            // Anyone can get some certificate from a public authority.
            (Some("VERIFY_CA"), None) => {
                return Err(invalid("ssl-mode=VERIFY_CA needs ssl-ca")
                    .fix("Set ssl-ca to your authority's file, or use VERIFY_IDENTITY."));
            }
            (Some(_), _) => {
                return Err(invalid(
                    "ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY",
                ));
            }
        };
        let certificate_and_key_files =
            match (parameters.take("ssl-cert"), parameters.take("ssl-key")) {
                (Some(certificate), Some(key)) => Some((certificate, key)),
                (None, None) => None,
                _ => return Err(invalid("ssl-cert and ssl-key must be given together")),
            };
        Ok(Self { mode, authority_file, certificate_and_key_files })
    }

    pub(super) fn is_optional(&self) -> bool {
        self.mode == Mode::Preferred
    }

    /// Reads the files anew, so that a renewed certificate is used at the next connection.
    pub(super) async fn options(&self) -> Result<Option<SslOpts>> {
        let mut options = match self.mode {
            Mode::Disabled => return Ok(None),
            Mode::Preferred | Mode::Required => {
                SslOpts::default().with_danger_accept_invalid_certs(true)
            }
            Mode::VerifyCa => SslOpts::default()
                .with_danger_skip_domain_validation(true)
                .with_danger_tls_hostname_override(Some(ANY_NAME)),
            Mode::VerifyIdentity => SslOpts::default(),
        };
        if let Some(file) = &self.authority_file {
            let authority = read("ssl-ca", file).await?;
            options =
                options.with_root_certs(vec![authority.into()]).with_disable_built_in_roots(true);
        }
        if let Some((certificate, key)) = &self.certificate_and_key_files {
            let (certificate, key) =
                (read("ssl-cert", certificate).await?, read("ssl-key", key).await?);
            let identity = ClientIdentity::new(certificate.into(), key.into());
            options = options.with_client_identity(Some(identity));
        }
        Ok(Some(options))
    }
}

async fn read(parameter: &str, file: &str) -> Result<Vec<u8>> {
    let content = tokio::fs::read(file).await;
    content.context(Code::InvalidConnection, format!("cannot read the {parameter} file"))
}
