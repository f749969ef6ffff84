use std::cmp::Reverse;

use tabletide_catalog::Command;
use tabletide_common::Code;
use tabletide_proto::api::token_service_server::TokenService;
use tabletide_proto::api::*;
use tabletide_proto::stored;
use tonic::{Request, Response};

use super::{Api, Page, Reply, hash, time};

const MAX_NAME_CHARS: usize = 64;

#[tonic::async_trait]
impl TokenService for Api {
    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Reply<CreateTokenResponse> {
        let request = request.into_inner();
        let role = match request.role() {
            Role::Reader => stored::Role::Reader,
            Role::Developer => stored::Role::Developer,
            Role::Admin => stored::Role::Admin,
            Role::Unspecified => {
                return Err(Code::InvalidArgument.because("a token needs a role").into());
            }
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.@".contains(c);
        let name = request.name;
        if !(name.starts_with(char::is_alphanumeric)
            && name.len() <= MAX_NAME_CHARS
            && name.chars().all(is_plain))
        {
            let fix = "Use at most 64 letters, digits and `_-.@`, starting with a letter or digit.";
            return Err(Code::InvalidArgument
                .because("that is not a valid token name")
                .fix(fix)
                .into());
        }
        let secret = format!("tdk_{}", hex::encode(rand::random::<[u8; 32]>()));
        let hash = hash(&secret);
        let token = stored::Token {
            name: name.clone(),
            hash: hash.clone(),
            role: role.into(),
            ..Default::default()
        };
        let created = self.handle.ask(move |scheduler| {
            scheduler.execute(Command::CreateToken(token), &request.request_id)?;
            // Only a hash is kept, so a repeated request cannot be given the first answer.
            scheduler.catalog().tokens().find(|token| token.hash == hash).map(view).ok_or_else(
                || {
                    Code::AlreadyExists
                        .because(format!("the token {name} was created, but the answer was lost"))
                        .fix("Revoke it, and create it again.")
                },
            )
        });
        Ok(Response::new(CreateTokenResponse { token: Some(created.await?), secret }))
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        let page = Page::new(request.into_inner().max_results);
        let list = self.handle.read(move |catalog| {
            let mut tokens: Vec<_> = catalog.tokens().collect();
            tokens.sort_by_key(|token| Reverse(token.created_at));
            Ok(page.cut(tokens, view))
        });
        let (tokens, more) = list.await?;
        Ok(Response::new(ListTokensResponse { tokens, more }))
    }

    async fn revoke_token(
        &self,
        request: Request<RevokeTokenRequest>,
    ) -> Reply<RevokeTokenResponse> {
        let RevokeTokenRequest { request_id, name } = request.into_inner();
        self.handle.execute(Command::RevokeToken(name), request_id).await?;
        Ok(Response::new(RevokeTokenResponse {}))
    }
}

fn view(token: &stored::Token) -> Token {
    let role = match token.role() {
        stored::Role::Reader => Role::Reader,
        stored::Role::Developer => Role::Developer,
        stored::Role::Admin => Role::Admin,
    };
    Token { name: token.name.clone(), role: role.into(), created_at: time(token.created_at) }
}
