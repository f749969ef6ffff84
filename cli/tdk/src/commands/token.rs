//! `tdk token`.

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use tabletide_common::Result;
use tabletide_proto::api::{self, CreateTokenRequest, ListTokensRequest, RevokeTokenRequest};

use crate::client::{Tokens, present, request_id};
use crate::output::{View, note};
use crate::session::Session;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a token and print it, this once
    #[command(after_help = examples!("token create --name dashboards --role reader"))]
    Create {
        /// What to list and revoke it by
        #[arg(short, long)]
        name: String,
        /// What it may do
        #[arg(long)]
        role: Role,
    },
    /// List the names and roles of tokens
    #[command(after_help = examples!("token list"))]
    List,
    /// Refuse a token from now on
    #[command(after_help = examples!("token revoke --name dashboards"))]
    Revoke {
        /// The token's name
        #[arg(short, long)]
        name: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Role {
    /// Read tables, plans and definitions
    Reader,
    /// Also manage functions, streams, plans and tables
    Developer,
    /// Also manage tokens and connections
    Admin,
}

impl From<Role> for api::Role {
    fn from(role: Role) -> Self {
        match role {
            Role::Reader => Self::Reader,
            Role::Developer => Self::Developer,
            Role::Admin => Self::Admin,
        }
    }
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<()> {
        let (client, out, request_id) = (session.connect().await?, &session.out, request_id());
        match self {
            Self::Create { name, role } => {
                let role = api::Role::from(role).into();
                let request = CreateTokenRequest { request_id, name, role };
                let created = client.call(Tokens::create_token, request).await?;
                let mut view = present(created.token)?.view();
                view["token"] = created.secret.as_str().into();
                if out.is_for_people() {
                    note("Keep this token now: the server cannot show it again.");
                }
                out.either(created.secret, &view)
            }
            Self::List => {
                let request = ListTokensRequest { max_results: session.max_result };
                let list = client.call(Tokens::list_tokens, request).await?;
                out.list(&list.tokens, &["name", "role", "created_at"], list.more)
            }
            Self::Revoke { name } => {
                let request = RevokeTokenRequest { request_id, name: name.clone() };
                client.call(Tokens::revoke_token, request).await?;
                out.either(format_args!("Revoked token {name}."), &json!({"revoked": name}))
            }
        }
    }
}
