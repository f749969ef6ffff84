use tabletide_common::{Code, Result};
use tabletide_proto::stored::Token;
use tabletide_proto::stored::event::Kind;

use super::Decision;

impl Decision<'_> {
    pub(super) fn create_token(&mut self, token: Token) -> Result<()> {
        let name = &token.name;
        if self.catalog.tokens.contains_key(name) {
            return Err(Code::AlreadyExists
                .because(format!("there is a token named {name} already"))
                .fix(format!(
                    "Choose another name, or run `tdk token revoke --name {name}` first."
                )));
        }
        self.events.push(Kind::TokenCreated(Token { created_at: self.now, ..token }));
        Ok(())
    }

    pub(super) fn revoke_token(&mut self, name: String) -> Result<()> {
        self.catalog.token(&name)?;
        self.events.push(Kind::TokenRevoked(name));
        Ok(())
    }
}
