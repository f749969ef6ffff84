//! `tdk login` and `logout`.

use std::fs;
use std::io::{self, BufRead, ErrorKind, IsTerminal, Read};

use serde_json::json;
use tabletide_common::home::{self, Login};
use tabletide_common::{Code, Context, Result};

use super::server::describe;
use crate::session::Session;

const MAX_TOKEN_BYTES: u64 = 4096;

pub(super) async fn login(session: &Session) -> Result<()> {
    let home = home::locate()?;
    // A damaged login is what this command replaces, so it is no error here.
    let route = session.route(Login::load(&home).ok().flatten())?;
    let token = session.token().map_or_else(piped_token, |token| Ok(token.to_owned()))?;
    let status = describe(&session.dial(&route, &token).await?).await?;
    let tls_ca = route.tls_ca.map(std::path::absolute).transpose();
    let tls_ca = tls_ca.context(Code::InvalidArgument, "cannot locate --tls-ca")?;
    Login { server: route.servers.to_string(), token, tls_ca }.save(&home)?;
    session.out.either(format_args!("Logged in to {}.", route.servers), &status)
}

/// Never asks at a terminal, which would show what is typed.
fn piped_token() -> Result<String> {
    let mut line = String::new();
    if !io::stdin().is_terminal() {
        let read = io::stdin().lock().take(MAX_TOKEN_BYTES).read_line(&mut line);
        read.context(Code::InvalidArgument, "cannot read a token from standard input")?;
    }
    Some(line.trim().to_owned()).filter(|token| !token.is_empty()).ok_or_else(|| {
        Code::InvalidArgument
            .because("no token was given")
            .fix("Pass it with --token, in TDK_TOKEN, or through a pipe.")
    })
}

pub(super) fn logout(session: &Session) -> Result<()> {
    let path = Login::path(&home::locate()?);
    let removed = match fs::remove_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        removed => removed
            .map(|()| true)
            .context(Code::Storage, format!("cannot remove {}", path.display()))?,
    };
    let text = if removed { "Logged out." } else { "There was no saved login." };
    session.out.either(text, &json!({"logged_out": removed}))
}
