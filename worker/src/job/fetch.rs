//! Reads a publisher's source to its end.
//!
//! Rows go straight into parts in the store, as a stream's do. So a frame that the function
//! returns untouched has been encoded once, and a result of any size needs one buffer of memory.

use std::path::Path;

use bytes::Bytes;
use serde_json::Value;
use tabletide_common::descriptor::BufferLimits;
use tabletide_common::{Code, Context, Result, Secret, layout};
use tabletide_connector::{FetchOutput, FetchRequest, Fetched};
use tabletide_proto::stored::{DataFile, FileSet};
use tabletide_proto::worker::{Fetch, RunJob};
use tabletide_table::Store;
use tokio_util::task::AbortOnDropHandle;

use crate::log_file::LogFile;
use crate::runner::protocol::SourceFile;
use crate::stream::Stage;
use crate::{Connection, Shared, parse_json};

/// Less than a stream's, since every run slot may be fetching at once.
const BUFFER_BYTES: u64 = 8 << 20;

pub(super) struct Harvest {
    pub slots: Vec<Slot>,
    /// The source's new memory, if that has changed.
    pub memory: Option<DataFile>,
}

/// A source gives either rows or files.
pub(super) struct Slot {
    pub rows: Option<FileSet>,
    pub files: Vec<SourceFile>,
}

pub(super) async fn run(
    shared: &Shared,
    job: &RunJob,
    fetch: &Fetch,
    folder: &Path,
    log: &LogFile,
) -> Result<Harvest> {
    let Connection { connector, spec } = shared.connect(&fetch.connection)?;
    let request = request(&shared.store, job, fetch, spec, folder).await?;
    let (output, mut items) = FetchOutput::channel();
    let source =
        AbortOnDropHandle::new(tokio::spawn(async move { connector.fetch(request, output).await }));

    // By number, since two slots may have one name.
    let names: Vec<_> = (0..fetch.source.slots.len()).map(|slot| slot.to_string()).collect();
    let attempt = job.attempt;
    let mut stage = Stage::new(
        shared.store.clone(),
        move |part| format!("{}{part}.parquet", layout::run_input(attempt)),
        names.clone(),
        BufferLimits { max_bytes: BUFFER_BYTES, ..BufferLimits::default() },
        shared.budget.share(),
    );
    let mut files = Vec::new();
    while let Some(item) = items.recv().await {
        match item {
            Fetched::Rows(chunk) => stage.add_safe(vec![chunk]).await?,
            Fetched::File(file) => files.push(file),
            Fetched::Warning(warning) => log.note(format_args!("warning: {warning}")),
        }
    }
    let memory = match source.await.context(Code::Internal, "the source crashed")?? {
        Some(bytes) => {
            Some(shared.store.put_opaque(layout::run_input(attempt) + "memory", bytes).await?)
        }
        None => None,
    };
    let parts = stage.take_safe().await?;
    let slot = |(slot, name): (usize, &String)| {
        let sets = parts.iter().filter(|part| part.table == *name).map(|part| part.rows.clone());
        let files = files.iter().filter(|file| file.slot == slot);
        let files =
            files.map(|file| SourceFile { name: file.name.clone(), path: file.path.clone() });
        Ok(Slot { rows: tabletide_table::concat(sets.collect())?, files: files.collect() })
    };
    Ok(Harvest { slots: names.iter().enumerate().map(slot).collect::<Result<_>>()?, memory })
}

async fn request(
    store: &Store,
    job: &RunJob,
    fetch: &Fetch,
    connection: Secret<Value>,
    folder: &Path,
) -> Result<FetchRequest> {
    let scratch = folder.join("source");
    tokio::fs::create_dir(&scratch).await.context(Code::Storage, "cannot make a scratch folder")?;
    let memory = match &fetch.memory {
        Some(file) => {
            let local = store.local_file(file).await?;
            let read = tokio::fs::read(local.path()).await;
            Some(Bytes::from(read.context(Code::Storage, format!("cannot read {}", file.path))?))
        }
        None => None,
    };
    let attributes = Some(&job.attributes).filter(|text| !text.is_empty());
    let attributes = attributes.map(|text| serde_json::from_str(text)).transpose();
    Ok(FetchRequest {
        function_flags: job.function.flags(),
        connection,
        settings: parse_json(&fetch.source.settings_json)?,
        attributes: attributes
            .context(Code::Corrupt, "the function's attributes")?
            .unwrap_or_default(),
        memory,
        scratch,
    })
}
