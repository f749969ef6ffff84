//! Who may make which call. Every gRPC and Flight call passes through here.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use aws_lc_rs::digest::{SHA256, digest};
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use tabletide_common::{Code, Result, Secret};
use tabletide_proto::stored::{Role, Token};
use tonic::Status;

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
    created: Arc<RwLock<HashMap<Bytes, Access>>>,
}

impl Keys {
    pub(crate) fn new(admin: &Secret, worker: &Secret) -> Self {
        let configured = [
            (hash(admin.expose()), Access::Api(Role::Admin)),
            (hash(worker.expose()), Access::Worker),
        ];
        Self { configured, created: Arc::default() }
    }

    pub(crate) fn set_tokens<'a>(&self, tokens: impl Iterator<Item = &'a Token>) {
        let tokens = tokens.map(|token| (token.hash.clone(), Access::Api(token.role()))).collect();
        *self.created.write().unwrap_or_else(PoisonError::into_inner) = tokens;
    }

    fn authenticate(&self, header: Option<&str>) -> Result<Access> {
        let refusal = |cause| {
            let fix =
                "Run `tdk login --server HOST:PORT --token TOKEN`; `tdk token create` makes one.";
            Code::Unauthenticated.because(cause).fix(fix)
        };
        let bearer = header.and_then(|header| header.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let given = hash(bearer.ok_or_else(|| refusal("the call carries no token"))?.1);
        let configured =
            self.configured.iter().find(|(hash, _)| *hash == given).map(|(_, access)| *access);
        configured
            .or_else(|| {
                self.created.read().unwrap_or_else(PoisonError::into_inner).get(&given).copied()
            })
            .ok_or_else(|| refusal("the token is not valid on this server"))
    }
}

pub(super) fn hash(secret: &str) -> Bytes {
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

/// What a call needs; `None` if it is open to all. A method that is not listed needs an admin.
fn needed_for(path: &str) -> Option<Access> {
    let role = match path.trim_start_matches('/').split_once('/').unwrap_or_default() {
        ("grpc.health.v1.Health", _) => return None,
        ("tabletide.worker.v1.WorkerService", _) => return Some(Access::Worker),
        ("arrow.flight.protocol.FlightService", _)
        | (_, "ServerReflectionInfo" | "GetStatus" | "ListWorkers" | "RunQuery")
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
    Some(Access::Api(role))
}

/// Refuses a call before its body is read, or leaves the caller's [`Access`] in its extensions.
pub(super) async fn guard(State(keys): State<Keys>, mut request: Request, next: Next) -> Response {
    if let Some(needed) = needed_for(request.uri().path()) {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        match keys.authenticate(header).and_then(|access| access.require(needed).map(|()| access)) {
            Ok(access) => request.extensions_mut().insert(access),
            Err(refusal) => return Status::from(refusal).into_http(),
        };
    }
    next.run(request).await
}
