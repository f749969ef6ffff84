//! A folder on the worker's machine.

mod deliver;
mod read;
mod root;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;
use tabletide_common::descriptor::{ConnectionDescriptor, ConnectionInfo, Descriptor, SlotsInfo};
use tabletide_common::{Result, Secret};
use tabletide_connector::spec::unknown_key;
use tabletide_connector::{Check, Connector, Delivery, FetchOutput, FetchRequest, Prepared, Usage};
use url::Url;

use self::root::Root;
use crate::classes::Classes;
use crate::spec::{Spec, redact_unused, unused_keys};
use crate::{blocking, source};

const SYSTEM: &str = "localfile";
const CLASSES: Classes = Classes { source: "LocalFileSrc", destination: "LocalFileDest" };

pub struct LocalFile;

fn base_path(connection: &Value) -> Result<PathBuf> {
    let spec = Spec::new(SYSTEM, "spec", connection, &["base_path", "conn_cfg"])?;
    if let Some((key, _)) = spec.driver_settings()?.next() {
        return Err(unknown_key("conn_cfg", key).fix("Remove it: a folder has no driver to set."));
    }
    let given = spec.required("base_path")?;
    let from_url = Url::parse(given).ok().filter(|url| url.scheme() == "file");
    let path = from_url.and_then(|url| url.to_file_path().ok()).unwrap_or_else(|| given.into());
    if !path.is_absolute() {
        return Err(spec.invalid("`base_path` must be an absolute path on the server's machine"));
    }
    Ok(path)
}

async fn open(connection: &Secret<Value>) -> Result<Root> {
    let path = base_path(connection.expose())?;
    blocking::run(move |_| Root::open(&path)).await
}

impl Descriptor for LocalFile {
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

impl ConnectionDescriptor for LocalFile {
    fn template(&self) -> &'static str {
        concat!(
            "  # A folder that exists on the server's machine. No path of a function leaves it.\n",
            "  base_path: /path/to/folder\n",
        )
    }

    fn check_connection(&self, spec: &Value) -> Result<ConnectionInfo> {
        let address = base_path(spec)?.display().to_string();
        Ok(ConnectionInfo { address, warnings: unused_keys(spec) })
    }

    fn redact(&self, spec: &mut Value) {
        redact_unused(spec);
    }
}

#[async_trait]
impl Connector for LocalFile {
    fn descriptor(&self) -> Arc<dyn Descriptor> {
        Arc::new(Self)
    }

    async fn check(
        &self,
        connection: &Secret<Value>,
        typed_for: &str,
        usages: &[Usage],
    ) -> Vec<Check> {
        let root = open(connection).await;
        let mut checks = vec![Check::new("base_path is a folder", root.clone().map(drop))];
        let Ok(root) = root else { return checks };
        for (pattern, must_exist) in CLASSES.paths_read(usages) {
            let listed = source::list(&root, &pattern, must_exist).await;
            checks.push(Check::new(format!("{pattern} can be listed"), listed.map(drop)));
        }
        for template in CLASSES.paths_written(usages, typed_for) {
            let name = format!("{template} can be written");
            let root = root.clone();
            let placed = blocking::run(move |_| {
                deliver::Placement::find(&root, &template, &template.example())
            });
            checks.push(Check::new(name, placed.await.map(drop)));
        }
        checks
    }

    async fn fetch(&self, request: FetchRequest, output: FetchOutput) -> Result<Option<Bytes>> {
        source::fetch(&open(&request.connection).await?, request, output).await
    }

    async fn prepare(&self, delivery: Delivery) -> Result<Box<dyn Prepared>> {
        let root = open(&delivery.connection).await?;
        let drafts = blocking::run(move |stop| deliver::prepare(root, &delivery, stop)).await?;
        Ok(Box::new(drafts))
    }
}
