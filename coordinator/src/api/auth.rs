//! Who may make which call. Every gRPC and Flight call passes through here.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use tabletide_common::{Code, Error, Result, Secret};
use tabletide_proto::stored::{Role, Token};
use tokio::sync::watch;

use super::Protocol;

/// How the path of every call by a worker starts.
pub(crate) const WORKER_SERVICE: &str = "/tabletide.worker.v1.WorkerService/";

/// The hash of the token that a call carries.
#[derive(Clone)]
pub(crate) struct Caller(pub Bytes);

/// What a token opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Api(Role),
    /// The worker protocol, which carries connections' secrets, and nothing else.
    Worker,
}

/// The valid tokens, by hash; so a lookup's timing says nothing about a secret.
#[derive(Clone)]
pub(crate) struct Keys {
    configured: [(Bytes, Access); 2],
    created: watch::Sender<HashMap<Bytes, Access>>,
}

impl Keys {
    pub(crate) fn new(admin: &Secret, worker: &Secret) -> Self {
        let configured = [
            (hash(admin.expose()), Access::Api(Role::Admin)),
            (hash(worker.expose()), Access::Worker),
        ];
        Self { configured, created: watch::Sender::new(HashMap::new()) }
    }

    pub(crate) fn set_tokens<'a>(&self, tokens: impl Iterator<Item = &'a Token>) {
        let tokens = tokens.map(|token| (token.hash.clone(), Access::Api(token.role()))).collect();
        self.created.send_replace(tokens);
    }

    /// `None` for the workers' token too, which has no part in the API.
    pub(crate) fn role_of(&self, token_hash: &[u8]) -> Option<Role> {
        match self.access_of(token_hash)? {
            Access::Api(role) => Some(role),
            Access::Worker => None,
        }
    }

    /// Resolves once the token is no longer valid.
    pub(crate) async fn revoked(self, token_hash: Bytes) -> Error {
        let mut changes = self.created.subscribe();
        while self.access_of(&token_hash).is_some() && changes.changed().await.is_ok() {}
        unauthenticated("the token has been revoked")
    }

    fn access_of(&self, token_hash: &[u8]) -> Option<Access> {
        let configured = self.configured.iter().find(|(hash, _)| hash.as_ref() == token_hash);
        let configured = configured.map(|(_, access)| *access);
        configured.or_else(|| self.created.borrow().get(token_hash).copied())
    }

    fn admit(&self, request: &Request) -> Result<(Caller, Access)> {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let given = hash(bearer.ok_or_else(|| unauthenticated("the call carries no token"))?.1);
        let access = self.access_of(&given);
        let access =
            access.ok_or_else(|| unauthenticated("the token is not valid on this server"))?;
        access.require(needed_for(request.uri().path()))?;
        Ok((Caller(given), access))
    }
}

fn unauthenticated(cause: &str) -> Error {
    let fix = "Run `tdk login --server HOST:PORT --token TOKEN`; `tdk token create` makes one.";
    Code::Unauthenticated.because(cause).fix(fix)
}

pub(crate) fn hash(secret: &str) -> Bytes {
    Bytes::copy_from_slice(digest(&SHA256, secret.as_bytes()).as_ref())
}

impl Access {
    pub(super) fn require(self, needed: Self) -> Result<()> {
        match (self, needed) {
            (Self::Worker, Self::Worker) => Ok(()),
            (Self::Api(role), Self::Api(needed)) if role >= needed => Ok(()),
            _ => Err(Code::PermissionDenied
                .because(format!(
                    "this needs the role {}, and the token's is {}",
                    needed.name(),
                    self.name()
                ))
                .fix("Ask an admin for another token.")),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Api(Role::Reader) => "reader",
            Self::Api(Role::Developer) => "developer",
            Self::Api(Role::Admin) => "admin",
            Self::Worker => "worker",
        }
    }
}

/// What a call needs. A method that is not listed needs an admin.
fn needed_for(path: &str) -> Access {
    if path.starts_with(WORKER_SERVICE) {
        return Access::Worker;
    }
    let role = match path.trim_start_matches('/').split_once('/').unwrap_or_default() {
        ("arrow.flight.protocol.FlightService", _)
        | (_, "ServerReflectionInfo" | "GetStatus" | "ListWorkers" | "RunQuery")
        | (_, "CreateConsoleLink")
        | (_, "GetCollection" | "ListCollections" | "GetConnectionTemplate")
        | (_, "GetFunction" | "ListFunctions" | "GetGraph" | "PreviewRebuild")
        | (_, "ListStreams" | "GetStream" | "GetStreamLogs")
        | (_, "ListPlans" | "GetPlan" | "WatchPlan" | "GetPlanLogs")
        | (_, "ListTables" | "GetTableSchema" | "ListVersions" | "ReadTable" | "GetLineage") => {
            Role::Reader
        }
        // With a connection, CreateCollection asks for more itself.
        (_, "CreateCollection" | "CheckConnection")
        | (_, "RegisterFunctions" | "UpdateFunction" | "TriggerFunction")
        | (_, "SetFunctionEnabled" | "DeleteFunction")
        | (_, "SetStreamEnabled" | "SkipBatch" | "WaitForStream")
        | (_, "RecoverPlan" | "CancelPlan" | "RetainVersions" | "DeleteTable") => Role::Developer,
        _ => Role::Admin,
    };
    Access::Api(role)
}

/// Refuses a call before its body is read, or leaves its [`Caller`] and [`Access`] in its
/// extensions. A call lasts no longer than its token.
pub(super) async fn guard(State(keys): State<Keys>, mut request: Request, next: Next) -> Response {
    let (caller, access) = match keys.admit(&request) {
        Ok(admitted) => admitted,
        Err(refusal) => return Protocol::Grpc.refuse(refusal),
    };
    request.extensions_mut().insert(access);
    request.extensions_mut().insert(caller.clone());
    // Whoever revokes their own token must hear that it worked.
    if request.uri().path().ends_with("/RevokeToken") {
        return next.run(request).await;
    }
    Protocol::Grpc.until(keys.revoked(caller.0), next.run(request)).await
}
