//! `tdk collection`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;
use tabletide_common::Result;
use tabletide_proto::api::*;

use crate::client::{Collections, request_id};
use crate::files::connection;
use crate::output::View;
use crate::session::Session;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create a collection
    #[command(after_help = examples!("collection create --name shop --conn-file shop.yaml"))]
    Create {
        #[command(flatten)]
        which: Which,
        /// Its connection; see `tdk connection template`
        #[arg(long, value_name = "FILE")]
        conn_file: Option<PathBuf>,
        /// If it exists, update it instead of failing
        #[arg(long)]
        update: bool,
    },
    /// Replace a collection's connection, and restart its streams
    #[command(after_help = examples!("collection update --name shop --conn-file shop.yaml"))]
    Update {
        #[command(flatten)]
        which: Which,
        /// The new connection
        #[arg(long, value_name = "FILE")]
        conn_file: PathBuf,
    },
    /// Show a collection, with its secrets masked
    #[command(after_help = examples!("collection get --name shop"))]
    Get(Which),
    /// List the collections
    #[command(after_help = examples!("collection list"))]
    List,
    /// Delete a collection that has no functions or tables
    #[command(after_help = examples!("collection delete --name shop"))]
    Delete(Which),
}

#[derive(Args)]
pub(crate) struct Which {
    /// The collection
    #[arg(short, long, short_alias = 'c', alias = "coll")]
    name: String,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<()> {
        let (out, request_id) = (&session.out, request_id());
        match self {
            Self::Create { which: Which { name }, conn_file, update } => {
                let connection = conn_file.as_deref().map(connection::read).transpose()?;
                let done = format!("Collection {name} is ready.");
                let request = CreateCollectionRequest { request_id, name, connection, update };
                let client = session.connect().await?;
                let created = client.call(Collections::create_collection, request).await?;
                out.either(done, &created.collection.view())
            }
            Self::Update { which: Which { name }, conn_file } => {
                let connection = Some(connection::read(&conn_file)?);
                let done = format!("Updated the connection of {name}.");
                let request = UpdateCollectionRequest { request_id, name, connection };
                let client = session.connect().await?;
                let updated = client.call(Collections::update_collection, request).await?;
                out.either(done, &updated.collection.view())
            }
            Self::Get(Which { name }) => {
                let (client, request) = (session.connect().await?, GetCollectionRequest { name });
                out.one(&client.call(Collections::get_collection, request).await?.collection.view())
            }
            Self::List => {
                let request = ListCollectionsRequest { max_results: session.max_result };
                let list =
                    session.connect().await?.call(Collections::list_collections, request).await?;
                out.list(
                    &list.collections,
                    &["name", "functions", "tables", "connection/type"],
                    list.more,
                )
            }
            Self::Delete(Which { name }) => {
                let request = DeleteCollectionRequest { request_id, name: name.clone() };
                session.connect().await?.call(Collections::delete_collection, request).await?;
                out.either(format_args!("Deleted collection {name}."), &json!({"deleted": name}))
            }
        }
    }
}
