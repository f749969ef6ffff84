//! A bucket of S3, or of a server that speaks its protocol.

mod bucket;
mod client;
mod connection;
mod deliver;
mod read;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;
use tabletide_common::descriptor::{ConnectionDescriptor, ConnectionInfo, Descriptor, SlotsInfo};
use tabletide_common::{Result, Secret};
use tabletide_connector::{Check, Connector, Delivery, FetchOutput, FetchRequest, Prepared, Usage};

use self::bucket::Bucket;
use self::connection::Connection;
use crate::classes::Classes;
use crate::source;
use crate::spec::unused_keys;

const SYSTEM: &str = "s3";
const CLASSES: Classes = Classes { source: "S3Src", destination: "S3Dest" };

pub struct S3;

impl Descriptor for S3 {
    fn system(&self) -> &'static str {
        SYSTEM
    }

    fn classes(&self) -> &'static [&'static str] {
        &[CLASSES.source, CLASSES.destination]
    }

    fn connection(&self) -> Option<&dyn ConnectionDescriptor> {
        Some(self)
    }

    fn check_source(&self, class: &str, settings: &Value) -> Result<SlotsInfo> {
        CLASSES.check_source(class, settings)
    }

    fn check_destination(&self, class: &str, settings: &Value) -> Result<SlotsInfo> {
        CLASSES.check_destination(class, settings)
    }
}

impl ConnectionDescriptor for S3 {
    fn template(&self) -> &'static str {
        concat!(
            "  bucket: BUCKET\n",
            "  region: us-east-1\n",
            "  # A folder in the bucket. No path of a function leaves it.\n",
            "  base_path: /\n",
            "  # For a server other than Amazon's:\n",
            "  # endpoint: http://127.0.0.1:9000\n",
            "  # `credentials: platform` uses the identity of the server's machine instead.\n",
            "  credentials:\n",
            "    # Taken from these environment variables of the client.\n",
            "    access_key_id: $secret:AWS_ACCESS_KEY_ID\n",
            "    secret_access_key: $secret:AWS_SECRET_ACCESS_KEY\n",
        )
    }

    fn check_connection(&self, spec: &Value) -> Result<ConnectionInfo> {
        Ok(ConnectionInfo { address: Connection::parse(spec)?.url, warnings: unused_keys(spec) })
    }

    fn redact(&self, spec: &mut Value) {
        connection::redact(spec);
    }
}

#[async_trait]
impl Connector for S3 {
    fn descriptor(&self) -> Arc<dyn Descriptor> {
        Arc::new(Self)
    }

    async fn check(
        &self,
        connection: &Secret<Value>,
        typed_for: &str,
        usages: &[Usage],
    ) -> Vec<Check> {
        let reached = async {
            let bucket = Bucket::open(connection).await?;
            bucket.has_any("").await.map(|_| bucket)
        };
        let bucket = reached.await;
        let mut checks = vec![Check::new("base_path can be listed", bucket.clone().map(drop))];
        let Ok(bucket) = bucket else { return checks };
        for (pattern, must_exist) in CLASSES.paths_read(usages) {
            let listed = source::list(&bucket, &pattern, must_exist).await;
            checks.push(Check::new(format!("{pattern} can be listed"), listed.map(drop)));
        }
        for template in CLASSES.paths_written(usages, typed_for) {
            let tried = deliver::check(&bucket, &template.example()).await;
            checks.push(Check::new(format!("{template} can be written"), tried));
        }
        checks
    }

    async fn fetch(&self, request: FetchRequest, output: FetchOutput) -> Result<Option<Bytes>> {
        let bucket = Bucket::open(&request.connection).await?;
        source::fetch(&bucket, request, output).await
    }

    async fn prepare(&self, delivery: Delivery) -> Result<Box<dyn Prepared>> {
        let bucket = Bucket::open(&delivery.connection).await?;
        Ok(Box::new(deliver::prepare(bucket, &delivery).await?))
    }
}
