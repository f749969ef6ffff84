//! libpq's `sslmode` and certificate parameters, on rustls.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tabletide_common::{Code, Context, Result};

use super::{Parameters, certificate, invalid};

/// What one attempt to connect asks of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encryption {
    Off,
    IfOffered,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug)]
pub(crate) struct Tls {
    mode: Mode,
    /// Without one, `verify-full` trusts what the operating system trusts.
    root_file: Option<String>,
    certificate_and_key_files: Option<(String, String)>,
}

impl Tls {
    pub(super) fn from_parameters(parameters: &mut Parameters) -> Result<Self> {
        let mut root_file = parameters.take("sslrootcert");
        let system_roots = root_file.take_if(|file| file == "system").is_some();
        let needs_tls = match parameters.take("ssl").as_deref() {
            None => false,
            Some("true") => true,
            Some(_) => return Err(invalid("ssl can only be true").fix("Set sslmode instead.")),
        };
        let mode = match parameters.take("sslmode").as_deref() {
            None if system_roots => Mode::VerifyFull,
            None if needs_tls => Mode::Require,
            Some("disable" | "allow" | "prefer") if needs_tls => {
                return Err(invalid("ssl=true contradicts sslmode").fix("Keep one of them."));
            }
            Some("disable") => Mode::Disable,
            Some("allow") => Mode::Allow,
            None | Some("prefer") => Mode::Prefer,
            Some("require") => Mode::Require,
            Some("verify-ca") => Mode::VerifyCa,
            Some("verify-full") => Mode::VerifyFull,
            Some(_) => {
                return Err(invalid(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        // Anyone can get some certificate from a public authority, so only the name proves much.
        if mode != Mode::VerifyFull
            && (system_roots || mode == Mode::VerifyCa && root_file.is_none())
        {
            return Err(invalid("the system's certificate authorities need sslmode=verify-full")
                .fix("Use verify-full, or set sslrootcert to your own authority's file."));
        }
        let certificate_and_key_files =
            match (parameters.take("sslcert"), parameters.take("sslkey")) {
                (Some(certificate), Some(key)) => Some((certificate, key)),
                (None, None) => None,
                _ => return Err(invalid("sslcert and sslkey must be given together")),
            };
        Ok(Self { mode, root_file, certificate_and_key_files })
    }

    /// What to try first, and what to try if the server turns that down.
    pub(super) fn attempts(&self) -> (Encryption, Option<Encryption>) {
        match self.mode {
            Mode::Disable => (Encryption::Off, None),
            Mode::Allow => (Encryption::Off, Some(Encryption::Required)),
            Mode::Prefer => (Encryption::IfOffered, Some(Encryption::Off)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (Encryption::Required, None),
        }
    }

    /// Reads the files anew, so that a renewed certificate is used at the next connection.
    pub(crate) fn client_config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots: self.roots()?,
            checks_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .context(Code::Internal, "cannot set up TLS")?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match &self.certificate_and_key_files {
            Some((certificate, key)) => {
                builder.with_client_cert_resolver(Arc::new(identity(certificate, key, &provider)?))
            }
            None => builder.with_no_client_auth(),
        })
    }

    fn roots(&self) -> Result<Option<Roots>> {
        let certificates = match (&self.root_file, self.mode) {
            (Some(file), _) => certificates("sslrootcert", file)?,
            (None, Mode::VerifyFull) => rustls_native_certs::load_native_certs().certs,
            (None, _) => return Ok(None),
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Ok(Some(Roots { store, certificates }))
    }
}

fn certificates(parameter: &str, file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .context(Code::InvalidConnection, format!("cannot read {parameter} {file}"))?;
    if certificates.is_empty() {
        return Err(invalid(format!("{parameter} {file} holds no PEM certificate")));
    }
    Ok(certificates)
}

fn identity(certificate: &str, key: &str, provider: &CryptoProvider) -> Result<SingleCertAndKey> {
    let pem = std::fs::read(key).context(Code::InvalidConnection, "cannot read the sslkey file")?;
    // The parser's own errors quote lines of the file.
    let key = PrivateKeyDer::from_pem_slice(&pem)
        .ok()
        .and_then(|key| provider.key_provider.load_private_key(key).ok())
        .ok_or_else(|| invalid("the sslkey file holds no unencrypted PEM private key"))?;
    Ok(CertifiedKey::new(certificates("sslcert", certificate)?, key).into())
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

/// Checks as much as `sslmode` asks for. The server must always hold its certificate's key,
/// which is what channel binding relies on.
#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(end_entity)?;
        let algorithms = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots.store,
            intermediates,
            now,
            algorithms,
        ) {
            // A self-signed certificate is commonly its own root, which webpki refuses (after
            // checking its dates) as an authority posing as a server.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if roots.certificates.contains(end_entity) => {}
            verdict => verdict?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// By the bare key, since webpki cannot read the version 1 certificates of older OpenSSL.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = certificate::public_key(certificate).ok_or(CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
