//! `tdk connection`.

use clap::Subcommand;
use serde_json::json;
use tabletide_proto::api::{CheckConnectionRequest, ConnectionCheck, GetConnectionTemplateRequest};

use crate::client::Collections;
use crate::output::{View, failure_text};
use crate::session::Session;
use crate::stop::{Exit, Outcome};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print a connection file to fill in
    #[command(after_help = examples!("connection template --type postgres > shop.yaml"))]
    Template {
        /// A system such as postgres, or a connection type
        #[arg(long)]
        r#type: String,
    },
    /// Connect, and say how to meet each prerequisite that is unmet
    #[command(after_help = examples!("connection check --coll shop"))]
    Check {
        /// The collection whose connection to test
        #[arg(short, long = "coll")]
        collection: String,
    },
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let client = session.connect().await?;
        match self {
            Self::Template { r#type } => {
                let request = GetConnectionTemplateRequest { r#type };
                let text = client.call(Collections::get_connection_template, request).await?.yaml;
                Ok(session.out.document(&text, &json!({"text": text}))?)
            }
            Self::Check { collection } => {
                let request = CheckConnectionRequest { collection };
                let checks = client.call(Collections::check_connection, request).await?.checks;
                session
                    .out
                    .either(checks.iter().map(verdict).collect::<String>(), &checks.view())?;
                match checks.iter().find_map(|check| check.problem.as_ref()) {
                    Some(first) => Err(Exit::Error.with(failure_text(first))),
                    None => Ok(()),
                }
            }
        }
    }
}

fn verdict(check: &ConnectionCheck) -> String {
    let Some(problem) = &check.problem else { return format!("ok     {}\n", check.name) };
    let details = failure_text(problem).replace('\n', "\n       ");
    format!("UNMET  {}\n       {details}\n", check.name)
}
