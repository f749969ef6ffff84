//! Opens a node's ports, and works out the addresses at which others reach them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tabletide_common::{Code, Context, Result};
use tabletide_coordinator::{Leader, Ports, Tls};
use tokio::net::TcpListener;

use crate::flags::Node;

impl Node {
    pub(crate) fn tls(&self) -> Result<Option<Tls>> {
        match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((cert, key)) => Tls::load(cert, key).map(Some),
            None if self.bind.is_loopback() || self.allow_plaintext => Ok(None),
            None => Err(Code::InvalidArgument
                .because(format!("on {}, tokens and data would travel in the clear", self.bind))
                .fix("Give --tls-cert and --tls-key, or --allow-plaintext on a trusted network.")),
        }
    }

    /// With their URLs on `host`, which by default is this machine's own way to them.
    pub(crate) async fn open_ports(&self, host: Option<&str>) -> Result<(Ports, Leader)> {
        let tls = self.tls()?;
        let (grpc, grpc_address) = listen(self.bind, self.port, "--port").await?;
        let (http, http_address) = self.open_http_port().await?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = |address: SocketAddr| match host {
            None => format!("{scheme}://{address}"),
            Some(host) if host.parse::<Ipv6Addr>().is_ok() => {
                format!("{scheme}://[{host}]:{}", address.port())
            }
            Some(host) => format!("{scheme}://{host}:{}", address.port()),
        };
        let urls = Leader { grpc: url(grpc_address), http: url(http_address) };
        Ok((Ports { grpc, http, tls, inner: None }, urls))
    }

    pub(crate) async fn open_http_port(&self) -> Result<(TcpListener, SocketAddr)> {
        let next = if self.port == 0 { 0 } else { self.port.wrapping_add(1) };
        listen(self.bind, self.http_port.unwrap_or(next), "--http-port").await
    }
}

/// Returns the listener, and the address at which this machine reaches it.
pub(crate) async fn listen(
    address: IpAddr,
    port: u16,
    flag: &str,
) -> Result<(TcpListener, SocketAddr)> {
    let wanted = SocketAddr::new(address, port);
    let what = format!("cannot listen on {wanted}");
    let listener = TcpListener::bind(wanted).await.context(Code::Unavailable, &what);
    let listener = listener.map_err(|error| error.fix(format!("Choose another with {flag}.")))?;
    let mut bound = listener.local_addr().context(Code::Unavailable, what)?;
    if address.is_unspecified() {
        bound.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    Ok((listener, bound))
}

/// As `tdk --server` takes it: without TLS, the scheme goes without saying.
pub(crate) fn short(url: &str) -> &str {
    url.trim_start_matches("http://")
}
