//! Opens a connection: the socket, TLS, and the password.

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    self, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tabletide_common::{Code, Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::ChannelBinding;
use tokio_rustls::TlsConnector;

use super::{Cursor, PATIENCE, Session, Socket};
use crate::endpoint::{Encryption, Endpoint, PROBE_AFTER, PROBE_INTERVAL, PROBES, end_point_hash};
use crate::failure::{Failure, unexpected};

const ACCEPTED: u32 = 0;
const CLEAR_TEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

pub(super) async fn open(
    endpoint: &Endpoint,
    encryption: Encryption,
    replicates: bool,
) -> Result<Session, Failure> {
    let (socket, certificate_hash) = dial(endpoint, encryption).await?;
    let mut session = Session::new(socket);
    let parameters = [
        ("user", endpoint.user.as_str()),
        ("database", &endpoint.database),
        ("replication", if replicates { "database" } else { "off" }),
        ("client_encoding", "UTF8"),
        ("application_name", &endpoint.application_name),
        ("options", &endpoint.options()),
    ];
    session.writer.send(|out| frontend::startup_message(parameters, out)).await?;
    authenticate(&mut session, endpoint, certificate_hash).await?;
    session.skip_to(b'Z').await?;
    Ok(session)
}

/// The socket, and what a password exchange can be bound to.
async fn dial(
    endpoint: &Endpoint,
    encryption: Encryption,
) -> Result<(Box<dyn Socket>, Option<Vec<u8>>), Failure> {
    if let Some(path) = endpoint.socket_path() {
        return Ok((Box::new(UnixStream::connect(path).await?), None));
    }
    let mut tcp = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
    tcp.set_nodelay(true)?;
    let probes = TcpKeepalive::new().with_time(PROBE_AFTER).with_interval(PROBE_INTERVAL);
    SockRef::from(&tcp).set_tcp_keepalive(&probes.with_retries(PROBES))?;
    if encryption == Encryption::Off {
        return Ok((Box::new(tcp), None));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    tcp.write_all(&request).await?;
    // One byte only: whatever follows it was not encrypted, and must fail the handshake.
    match tcp.read_u8().await? {
        b'S' => {}
        b'N' if encryption == Encryption::IfOffered => return Ok((Box::new(tcp), None)),
        b'N' => return Err(Failure::handshake("the server does not support TLS")),
        _ => return Err(io::Error::other("the server does not answer as Postgres does").into()),
    }
    let name = ServerName::try_from(endpoint.host.clone()).map_err(Failure::handshake)?;
    let connector = TlsConnector::from(Arc::new(endpoint.tls.client_config()?));
    let tls = connector.connect(name, tcp).await.map_err(Failure::handshake)?;
    let certificate = tls.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let hash = certificate.and_then(|certificate| end_point_hash(certificate));
    Ok((Box::new(tls), hash))
}

async fn authenticate(
    session: &mut Session,
    endpoint: &Endpoint,
    certificate_hash: Option<Vec<u8>>,
) -> Result<(), Failure> {
    let (method, data) = request(session).await?;
    if method != SASL {
        allow_unbound(endpoint)?;
    }
    match method {
        ACCEPTED => return Ok(()),
        CLEAR_TEXT => {
            let password = password(endpoint)?;
            session.writer.send(|out| frontend::password_message(password, out)).await?;
        }
        MD5 => {
            let salt = Cursor(&data).array()?;
            let hash = md5_hash(endpoint.user.as_bytes(), password(endpoint)?, salt);
            session.writer.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
        }
        SASL => scram(session, endpoint, &data, certificate_hash).await?,
        _ => {
            return Err(Code::SourceLogin
                .because("the server asks for a kind of login that is not supported")
                .fix("Use scram-sha-256, md5, password or cert in pg_hba.conf.")
                .into());
        }
    }
    expect(session, ACCEPTED).await.map(drop)
}

async fn scram(
    session: &mut Session,
    endpoint: &Endpoint,
    mechanisms: &[u8],
    certificate_hash: Option<Vec<u8>>,
) -> Result<(), Failure> {
    let offers_binding =
        mechanisms.split(|byte| *byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
    let hash = certificate_hash.filter(|_| endpoint.channel_binding != ChannelBinding::Disable);
    let (mechanism, binding) = match hash {
        Some(hash) if offers_binding => {
            (SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(hash))
        }
        // Saying that we could have bound lets the server notice a stripped offer.
        Some(_) => (SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
    };
    if mechanism == SCRAM_SHA_256 {
        allow_unbound(endpoint)?;
    }
    let mut scram = ScramSha256::new(password(endpoint)?, binding);
    let first = |out: &mut _| frontend::sasl_initial_response(mechanism, scram.message(), out);
    session.writer.send(first).await?;
    let challenge = expect(session, SASL_CONTINUE).await?;
    scram.update(&challenge).context(Code::SourceLogin, "the server's challenge is invalid")?;
    session.writer.send(|out| frontend::sasl_response(scram.message(), out)).await?;
    let proof = expect(session, SASL_FINAL).await?;
    Ok(scram.finish(&proof).context(Code::SourceLogin, "the server does not know the password")?)
}

fn allow_unbound(endpoint: &Endpoint) -> Result<()> {
    if endpoint.channel_binding != ChannelBinding::Require {
        return Ok(());
    }
    Err(Code::SourceLogin
        .because("channel_binding=require, but the server does not offer channel binding")
        .fix("It needs TLS, and scram-sha-256 in pg_hba.conf."))
}

fn password(endpoint: &Endpoint) -> Result<&[u8]> {
    endpoint.password.as_ref().map(|password| password.expose().as_bytes()).ok_or_else(|| {
        Code::SourceLogin
            .because("the server asks for a password, and the connection has none")
            .fix("Add it under credentials.")
    })
}

/// The server's next authentication message: its kind, and its data.
async fn request(session: &mut Session) -> Result<(u32, Vec<u8>), Failure> {
    let frame = session.frames.next(PATIENCE).await?;
    if frame.tag != b'R' {
        return Err(unexpected("a message that is no part of a login").into());
    }
    let mut body = Cursor(frame.body);
    Ok((body.u32()?, body.0.to_vec()))
}

async fn expect(session: &mut Session, kind: u32) -> Result<Vec<u8>, Failure> {
    match request(session).await? {
        (sent, data) if sent == kind => Ok(data),
        _ => Err(unexpected("the steps of a login out of order").into()),
    }
}
