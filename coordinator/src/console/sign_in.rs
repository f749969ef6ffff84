//! Who may open the console.
//!
//! A link's ticket and a browser's cookie are both passes: a token's hash and a deadline, signed
//! with the server's key. Nothing is stored, so they outlast a restart or a failover. The hash is
//! looked up at each request, so revoking the token ends them. A pass opens the console only, and
//! its purpose is signed too, so a cookie cannot renew itself by posing as a ticket.

use std::time::{Duration, SystemTime};

use axum::extract::{Query, Request, State};
use axum::http::header::{
    AUTHORIZATION, CONTENT_SECURITY_POLICY, COOKIE, SET_COOKIE, WWW_AUTHENTICATE,
};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use bytes::Bytes;
use serde::Deserialize;
use tabletide_common::{Code, Context, Timestamp};
use tabletide_proto::api::console_service_server::ConsoleService;
use tabletide_proto::api::{CreateConsoleLinkRequest, CreateConsoleLinkResponse};

use super::Console;
use super::answer::Refusal;
use crate::api::{Api, Caller, hash};
use crate::vault::Vault;

pub(super) const PATH: &str = "/enter";

const TICKET: Pass = Pass { purpose: "console ticket", lasts: Duration::from_secs(300) };
const SESSION: Pass = Pass { purpose: "console session", lasts: Duration::from_secs(86_400) };

/// The style is inline, since a stranger may fetch no other file. The page has no variable text.
const SIGNED_OUT: &str = include_str!("assets/signed-out.html");
const SIGNED_OUT_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

struct Pass {
    purpose: &'static str,
    lasts: Duration,
}

impl Pass {
    fn issue(&self, vault: &Vault, token_hash: &[u8], now: Timestamp) -> String {
        let claim = [&(now + self.lasts).0.to_be_bytes()[..], token_hash].concat();
        let signature = vault.sign(&[self.purpose.as_bytes(), &claim].concat());
        format!("{}.{}", hex::encode(claim), hex::encode(signature))
    }

    /// The hash of the token that `pass` stands for, if it is genuine and has not run out.
    fn read(&self, vault: &Vault, pass: &str, now: Timestamp) -> Option<Bytes> {
        let (claim, signature) = pass.split_once('.')?;
        let claim = hex::decode(claim).ok()?;
        let signed = [self.purpose.as_bytes(), &claim].concat();
        let (deadline, token_hash) = claim.split_first_chunk()?;
        let holds = vault.verify(&signed, &hex::decode(signature).ok()?)
            && now < Timestamp(i64::from_be_bytes(*deadline));
        holds.then(|| Bytes::copy_from_slice(token_hash))
    }
}

#[tonic::async_trait]
impl ConsoleService for Api {
    async fn create_console_link(
        &self,
        request: tonic::Request<CreateConsoleLinkRequest>,
    ) -> Result<tonic::Response<CreateConsoleLinkResponse>, tonic::Status> {
        let Caller(token_hash) = (request.extensions().get::<Caller>())
            .ok_or_else(|| Code::Unauthenticated.because("the call carries no token"))?;
        let now = Timestamp::now();
        let path = format!("{PATH}?ticket={}", TICKET.issue(&self.vault, token_hash, now));
        let url = format!("{}{path}", self.console_url.trim_end_matches('/'));
        let address = url.parse::<Uri>().context(Code::Internal, "the console's address")?;
        Ok(tonic::Response::new(CreateConsoleLinkResponse {
            port: address.port_u16().unwrap_or_default().into(),
            expires_at: Some(SystemTime::from(now + TICKET.lasts).into()),
            url,
            path,
        }))
    }
}

/// The hash of the token behind a request.
#[derive(Clone)]
pub(super) struct Visitor(Bytes);

impl Console {
    pub(super) fn admits(&self, Visitor(token_hash): &Visitor) -> bool {
        self.keys.role_of(token_hash).is_some()
    }

    fn holder(&self, kind: &Pass, pass: &str) -> Option<Visitor> {
        let token_hash = kind.read(&self.api.vault, pass, Timestamp::now())?;
        Some(Visitor(token_hash)).filter(|visitor| self.admits(visitor))
    }

    fn visitor(&self, headers: &HeaderMap) -> Option<Visitor> {
        let texts = |name| headers.get_all(name).into_iter().filter_map(|it| it.to_str().ok());
        let bearer = texts(AUTHORIZATION)
            .filter_map(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| Visitor(hash(token)))
            .find(|visitor| self.admits(visitor));
        let ours = self.cookie_name();
        bearer.or_else(|| {
            texts(COOKIE)
                .flat_map(|header| header.split(';'))
                .filter_map(|cookie| cookie.trim().split_once('='))
                .filter(|(name, _)| *name == ours)
                .find_map(|(_, pass)| self.holder(&SESSION, pass))
        })
    }

    /// Browsers share cookies between a host's ports, so each installation has its own name.
    fn cookie_name(&self) -> String {
        format!("tabletide_{}", hex::encode(&self.api.vault.sign(b"console cookie")[..4]))
    }
}

pub(super) async fn guard(
    State(console): State<Console>,
    mut request: Request,
    next: Next,
) -> Response {
    match console.visitor(request.headers()) {
        Some(visitor) => {
            request.extensions_mut().insert(visitor);
            next.run(request).await
        }
        None if request.uri().path().starts_with("/api/") => {
            let refusal = Code::Unauthenticated
                .because("you are not signed in")
                .fix("Run `tdk console`, and open the link that it prints.");
            ([(WWW_AUTHENTICATE, "Bearer")], Refusal(refusal)).into_response()
        }
        None => signed_out(),
    }
}

#[derive(Deserialize)]
pub(super) struct Link {
    #[serde(default)]
    ticket: String,
}

/// Trades the ticket for a cookie. The redirect takes the ticket out of the address bar.
pub(super) async fn enter(
    State(console): State<Console>,
    Query(link): Query<Link>,
    headers: HeaderMap,
) -> Response {
    let home = Redirect::to("./");
    let Some(Visitor(token_hash)) = console.holder(&TICKET, &link.ticket) else {
        return console.visitor(&headers).map_or_else(signed_out, |_| home.into_response());
    };
    let cookie = format!(
        "{}={}; Max-Age={}; Path=/; HttpOnly; SameSite=Lax{}",
        console.cookie_name(),
        SESSION.issue(&console.api.vault, &token_hash, Timestamp::now()),
        SESSION.lasts.as_secs(),
        if console.api.console_url.starts_with("https:") { "; Secure" } else { "" },
    );
    ([(SET_COOKIE, cookie)], home).into_response()
}

fn signed_out() -> Response {
    let headers = [(WWW_AUTHENTICATE, "Bearer"), (CONTENT_SECURITY_POLICY, SIGNED_OUT_POLICY)];
    (StatusCode::UNAUTHORIZED, headers, Html(SIGNED_OUT)).into_response()
}

#[cfg(test)]
mod tests {
    use tabletide_common::Secret;

    use super::*;

    #[test]
    fn a_pass_holds_for_one_server_and_purpose_until_its_deadline() {
        let [ours, other] = ["a", "b"].map(|key| Vault::new(&Secret::new(key.to_owned())).unwrap());
        let now = Timestamp::now();
        let ticket = TICKET.issue(&ours, b"hash", now);
        assert_eq!(TICKET.read(&ours, &ticket, now).unwrap(), "hash");
        assert_eq!(TICKET.read(&ours, &ticket, now + TICKET.lasts), None);
        assert_eq!(TICKET.read(&other, &ticket, now), None);
        assert_eq!(SESSION.read(&ours, &ticket, now), None);
    }
}
