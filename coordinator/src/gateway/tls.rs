//! The server's side of TLS.

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tabletide_common::{Code, Context, Result};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const LOOK_FOR_RENEWAL_EVERY: Duration = Duration::from_secs(2);

/// A certificate chain and its key. New connections get what the files hold now.
#[derive(Clone)]
pub struct Tls {
    files: Files,
    current: watch::Sender<(Pem, TlsAcceptor)>,
}

impl Tls {
    pub fn load(cert: &Path, key: &Path) -> Result<Self> {
        let files = Files { cert: cert.to_owned(), key: key.to_owned() };
        let pem = files.read()?;
        let acceptor = files.acceptor(&pem)?;
        Ok(Self { files, current: watch::Sender::new((pem, acceptor)) })
    }

    /// Handshakes run side by side, so a slow or failed one holds up no other.
    pub(super) fn accept_all(
        self,
        connections: BoxStream<'static, TcpStream>,
    ) -> BoxStream<'static, TlsStream<TcpStream>> {
        let handshakes = connections.map(move |connection| {
            let acceptor = self.current.borrow().1.clone();
            handshake(acceptor, connection)
        });
        handshakes.buffer_unordered(usize::MAX).filter_map(ready).boxed()
    }

    fn renew(&self) -> Result<()> {
        let pem = self.files.read()?;
        if pem != self.current.borrow().0 {
            let acceptor = self.files.acceptor(&pem)?;
            self.current.send_replace((pem, acceptor));
            tracing::info!("renewed the TLS certificate from {}", self.files.cert.display());
        }
        Ok(())
    }
}

/// Never returns. Files that cannot be used, as halfway through a renewal, change nothing.
pub(super) async fn keep_renewed(tls: Option<Tls>) {
    let Some(tls) = tls else { return std::future::pending().await };
    let mut reported = None;
    loop {
        sleep(LOOK_FOR_RENEWAL_EVERY).await;
        let tls = tls.clone();
        let renewed = tokio::task::spawn_blocking(move || tls.renew()).await;
        let problem = renewed.context(Code::Internal, "cannot renew").flatten().err();
        if let Some(error) = problem.as_ref().filter(|_| problem != reported) {
            tracing::warn!("keeping the old TLS certificate: {}", error.cause);
        }
        reported = problem;
    }
}

async fn handshake(acceptor: TlsAcceptor, connection: TcpStream) -> Option<TlsStream<TcpStream>> {
    let outcome = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(connection)).await;
    let outcome = outcome.unwrap_or_else(|elapsed| Err(elapsed.into()));
    outcome.inspect_err(|error| tracing::debug!("a TLS handshake failed: {error}")).ok()
}

#[derive(Clone)]
struct Files {
    cert: PathBuf,
    key: PathBuf,
}

/// What the files held.
#[derive(PartialEq)]
struct Pem {
    cert: Vec<u8>,
    key: Vec<u8>,
}

impl Files {
    fn read(&self) -> Result<Pem> {
        let read = |flag: &str, path: &Path| {
            let what = format!("cannot read {flag} {}", path.display());
            std::fs::read(path).context(Code::InvalidArgument, what)
        };
        Ok(Pem { cert: read("--tls-cert", &self.cert)?, key: read("--tls-key", &self.key)? })
    }

    /// The parser's own messages are left out, since they may quote a line of a key.
    fn acceptor(&self, pem: &Pem) -> Result<TlsAcceptor> {
        let (cert, key) = (self.cert.display(), self.key.display());
        let chain = CertificateDer::pem_slice_iter(&pem.cert).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
            Code::InvalidArgument
                .because(format!("--tls-cert {cert} holds no certificate"))
                .fix("Give a PEM file: the server's certificate, then any intermediate ones.")
        })?;
        let private = PrivateKeyDer::from_pem_slice(&pem.key).map_err(|_| {
            Code::InvalidArgument
                .because(format!("--tls-key {key} holds no private key"))
                .fix("Give a PEM file with a key that has no passphrase.")
        })?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
        let mut config = config.map_err(|error| {
            Code::InvalidArgument
                .because(format!("cannot use --tls-cert {cert} with --tls-key {key}: {error}"))
                .fix("Give the key that belongs to the file's first certificate.")
        })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}
