//! Finds a server that answers, or says why none does.
//!
//! All servers are asked for their status at once, and the first answer wins, so one that is frozen
//! costs nothing. They are asked again only if there is reason to hope: one has answered before,
//! says that it is unavailable, or is silent. A server that is not running is reported at once.

use std::error::Error as StdError;
use std::io;
use std::time::{Duration, Instant};

use futures::stream::{FuturesUnordered, StreamExt};
use rustls::CertificateError;
use tabletide_common::grpc::Trust;
use tabletide_common::{Code, Error, Result};
use tabletide_proto::api::GetStatusRequest;
use tokio::time::{sleep, timeout};

use super::address::{Address, Servers};
use super::services::{Bearer, Server, Service, Transport};
use crate::output::Progress;

pub(crate) const START_A_SERVER: &str = "Start a local server with `tdkserver start`, \
    or log in to one with `tdk login --server HOST:PORT --token TOKEN`. A local one's token is in \
    $TDK_HOME/server/admin.token.";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Pings find a server that has frozen in the middle of a call.
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// Leaves time for a ping that queues behind an upload.
const SILENCE: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Dialer {
    pub(crate) servers: Servers,
    pub(crate) trust: Trust,
    pub(crate) bearer: Bearer,
    /// How long an outage may last.
    pub(crate) patience: Duration,
}

/// A connection on which a server has answered.
pub(super) struct Link {
    pub(super) address: Address,
    pub(super) transport: Transport,
    pub(super) paused: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    First,
    AfterLoss,
    Again,
}

enum Miss {
    /// Nothing there serves our API.
    Absent(Error),
    Silent(Error),
    /// It has no leader, or is stopping.
    Unavailable(Error),
    /// Its certificate is refused.
    Untrusted(Error),
    /// Our own settings are at fault.
    Unusable(Error),
}

impl Miss {
    fn into_error(self) -> Error {
        let (Self::Absent(error)
        | Self::Silent(error)
        | Self::Unavailable(error)
        | Self::Untrusted(error)
        | Self::Unusable(error)) = self;
        error
    }
}

impl Dialer {
    /// `was_there` if a server has answered before.
    pub(super) async fn find(&self, was_there: bool) -> Result<Link> {
        let addresses: Vec<_> = self.servers.iter().collect();
        let first_turn = if was_there { Turn::AfterLoss } else { Turn::First };
        let mut asked = FuturesUnordered::new();
        for (place, address) in addresses.iter().enumerate() {
            asked.push(self.ask(place, address, first_turn));
        }
        let (began, mut hopeful, mut progress) = (Instant::now(), was_there, None);
        let mut errors: Vec<Option<Error>> = vec![None; addresses.len()];
        while let Some((place, answer)) = asked.next().await {
            let miss = match answer {
                Ok(link) => return Ok(link),
                Err(miss) => miss,
            };
            hopeful |= matches!(miss, Miss::Silent(_) | Miss::Unavailable(_));
            let is_final = matches!(miss, Miss::Untrusted(_) | Miss::Unusable(_));
            let error = errors[place].insert(miss.into_error());
            if hopeful && !is_final && began.elapsed() < self.patience {
                let progress = progress.get_or_insert_with(Progress::start);
                progress.say(format_args!("Trying again: {}", error.cause));
                asked.push(self.ask(place, addresses[place], Turn::Again));
            }
        }
        Err(together(errors.into_iter().flatten()))
    }

    async fn ask(
        &self,
        place: usize,
        address: &Address,
        turn: Turn,
    ) -> (usize, Result<Link, Miss>) {
        if turn == Turn::Again {
            sleep(PAUSE).await;
        }
        let answer = match self.greet(address, self.bearer.clone()).await {
            Err(Miss::Absent(error)) if turn == Turn::First => {
                Err(self.check_protocol(address).await.unwrap_or(Miss::Absent(error)))
            }
            answer => answer,
        };
        (place, answer)
    }

    async fn greet(&self, address: &Address, bearer: Bearer) -> Result<Link, Miss> {
        let endpoint = self.trust.endpoint(&address.url()).map_err(Miss::Unusable)?;
        let endpoint = endpoint.tcp_nodelay(true).connect_timeout(CONNECT_TIMEOUT);
        let endpoint =
            endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(SILENCE);
        let greeting = async {
            let channel =
                endpoint.connect().await.map_err(|error| not_connected(address, &error))?;
            let transport = Transport::new(channel, bearer);
            let paused = match Server::on(transport.clone()).get_status(GetStatusRequest {}).await {
                Ok(status) => status.into_inner().paused,
                Err(status) if status.code() == tonic::Code::Unimplemented => {
                    return Err(Miss::Absent(wrong_port(address)));
                }
                Err(status) => match status.source() {
                    Some(source) => return Err(Miss::Absent(unreachable(address, source))),
                    None => match Error::from(status) {
                        error if error.code == Code::Unavailable => {
                            return Err(Miss::Unavailable(error.about(address)));
                        }
                        // The command's own call will be refused in the same words.
                        _ => false,
                    },
                },
            };
            Ok(Link { address: address.clone(), transport, paused })
        };
        timeout(SILENCE, greeting).await.unwrap_or_else(|_| {
            let error =
                Code::Unavailable.because(format!("the server at {address} does not answer"));
            Err(Miss::Silent(error.fix("Check that it is not suspended or overloaded.")))
        })
    }

    /// Plaintext against TLS, or the reverse, fails with no clue. So this tries the other way, with
    /// no token.
    async fn check_protocol(&self, address: &Address) -> Option<Miss> {
        let other = address.in_other_protocol();
        let greeting = timeout(CONNECT_TIMEOUT / 2, self.greet(&other, Bearer::default()));
        match greeting.await.ok()? {
            Ok(_) | Err(Miss::Unavailable(_) | Miss::Untrusted(_)) => {
                let what = if other.tls { "takes only TLS" } else { "does not speak TLS" };
                let error = Code::Unavailable.because(format!("the server at {address} {what}"));
                Some(Miss::Unusable(error.fix(format!("Use --server {}.", other.url()))))
            }
            Err(Miss::Absent(_) | Miss::Silent(_) | Miss::Unusable(_)) => None,
        }
    }
}

fn not_connected(address: &Address, error: &(dyn StdError + 'static)) -> Miss {
    let of_tls = causes(error).find_map(|cause| {
        cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref::<rustls::Error>()
    });
    let Some(rustls::Error::InvalidCertificate(flaw)) = of_tls else {
        return Miss::Absent(unreachable(address, error));
    };
    let (why, fix) = match flaw {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => (
            "no known authority has signed it".to_owned(),
            "Give its authority's certificate with --tls-ca FILE or TDK_TLS_CA.",
        ),
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            (flaw.to_string(), "Give --server a name that the certificate holds.")
        }
        _ => (flaw.to_string(), "The server needs another certificate; check this clock, too."),
    };
    let cause = format!("the certificate of {address} is not trusted: {why}");
    Miss::Untrusted(Code::Unavailable.because(cause).fix(fix))
}

pub(super) fn unreachable(address: &Address, error: &(dyn StdError + 'static)) -> Error {
    let root = causes(error).last().unwrap_or(error);
    let cause = format!("cannot reach the server at {address}: {root}");
    Code::Unavailable.because(cause).fix(START_A_SERVER)
}

fn wrong_port(address: &Address) -> Error {
    Code::Unavailable
        .because(format!("what answers at {address} is not Tabletide's API"))
        .fix("Give the server's --port (2457 by default), not the console's or etcd's.")
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// Every cause, and the most particular way out.
fn together(errors: impl Iterator<Item = Error>) -> Error {
    let join = |first: Error, next: Error| {
        let cause = if first.cause == next.cause {
            first.cause.clone()
        } else {
            format!("{}; {}", first.cause, next.cause)
        };
        Error { cause, ..if first.fix == START_A_SERVER { next } else { first } }
    };
    errors.reduce(join).unwrap_or_else(|| Code::Internal.because("there is no server to ask"))
}
