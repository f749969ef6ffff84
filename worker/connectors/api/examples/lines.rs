//! A whole stream source: it follows a text file that only grows, and gives a row for each line.
//!
//! The position is the offset after the last whole line, and it travels with the lines before it.
//! So a reader that restarts from a logged position neither repeats a line nor misses one.

use std::io::SeekFrom;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value};
use tabletide_common::descriptor::{
    ConnectionDescriptor, ConnectionInfo, Descriptor, StreamSourceInfo,
};
use tabletide_common::{Code, Context, Result, Secret};
use tabletide_connector::config::SourceConfig;
use tabletide_connector::{
    Check, Chunk, Connector, Output, Position, ReadRequest, SafePoint, SourceEvent, Usage, spec,
};
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncSeekExt, BufReader};

const CLASS: &str = "LinesStreamSrc";
const CHUNK_LINES: usize = 8192;
const POLL: Duration = Duration::from_millis(200);

pub struct Lines;

/// The arguments of the Python class.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    column: String,
    src_cfg: Map<String, Value>,
}

impl Settings {
    fn parse(settings: &Value) -> Result<Self> {
        Self::deserialize(settings).context(Code::InvalidFunction, CLASS)
    }
}

fn path(connection: &Value) -> Result<String> {
    spec::mapping("spec", connection, &["path"])?;
    let path = spec::text("path", &connection["path"])?.filter(|path| path.starts_with('/'));
    path.ok_or_else(|| spec::invalid("path must be an absolute path on the server's machine"))
}

impl Descriptor for Lines {
    fn system(&self) -> &'static str {
        "lines"
    }

    fn classes(&self) -> &'static [&'static str] {
        &[CLASS]
    }

    fn connection(&self) -> Option<&dyn ConnectionDescriptor> {
        Some(self)
    }

    fn check_stream_source(&self, _class: &str, settings: &Value) -> Result<StreamSourceInfo> {
        let SourceConfig { buffer, warnings } =
            SourceConfig::read("lines", &Settings::parse(settings)?.src_cfg)?;
        let slots = vec!["lines".to_owned()];
        Ok(StreamSourceInfo { slots, buffer, warnings, ..StreamSourceInfo::default() })
    }
}

impl ConnectionDescriptor for Lines {
    fn template(&self) -> &'static str {
        "  path: /var/log/app.log\n"
    }

    fn check_connection(&self, spec: &Value) -> Result<ConnectionInfo> {
        Ok(ConnectionInfo { address: path(spec)?, warnings: Vec::new() })
    }

    /// This connection holds no secret.
    fn redact(&self, _spec: &mut Value) {}
}

#[async_trait]
impl Connector for Lines {
    fn descriptor(&self) -> Arc<dyn Descriptor> {
        Arc::new(Self)
    }

    async fn check(&self, connection: &Secret<Value>, _: &str, _: &[Usage]) -> Vec<Check> {
        let opened = async { open(&path(connection.expose())?, 0).await.map(drop) };
        vec![Check::new("the file can be read", opened.await)]
    }

    async fn read(&self, request: ReadRequest, output: Output) -> Result<()> {
        let path = path(request.connection.expose())?;
        let Settings { column, .. } = Settings::parse(&request.settings)?;
        let mut offset = request.position.map_or(Ok(0), |position| offset_of(&position))?;
        let mut caught_up = 0;
        loop {
            // Looked at first: only a later read can cover all that was there when it was asked.
            let asked = request.feedback.borrow().catch_up;
            let lines = read_lines(&path, &mut offset).await?;
            let is_at_end = lines.len() < CHUNK_LINES;
            if is_at_end {
                caught_up = asked;
            }
            let chunks = if lines.is_empty() { Vec::new() } else { vec![chunk(&column, lines)?] };
            let point = SafePoint { position: position_at(offset), caught_up, wants_ack: false };
            output.send(SourceEvent::Safe(chunks, point)).await?;
            if is_at_end {
                tokio::time::sleep(POLL).await;
            }
        }
    }
}

async fn open(path: &str, offset: u64) -> Result<File> {
    let mut file = File::open(path).await.context(Code::SourceUnavailable, path)?;
    if file.metadata().await.context(Code::SourceUnavailable, path)?.len() < offset {
        return Err(Code::LostPosition
            .because(format!("{path} is shorter than the {offset} bytes already read"))
            .fix("Start again with `tdk fn update --reset-stage`."));
    }
    file.seek(SeekFrom::Start(offset)).await.context(Code::SourceUnavailable, path)?;
    Ok(file)
}

/// Moves `offset` past the lines that it gives. One that is still being written is left.
async fn read_lines(path: &str, offset: &mut u64) -> Result<Vec<String>> {
    let mut file = BufReader::new(open(path, *offset).await?);
    let mut lines = Vec::new();
    while lines.len() < CHUNK_LINES {
        let mut line = Vec::new();
        let read = file.read_until(b'\n', &mut line).await;
        let length = read.context(Code::SourceUnavailable, path)?;
        if line.pop() != Some(b'\n') {
            break;
        }
        lines.push(String::from_utf8(line).context(Code::BadFile, path)?);
        *offset += length as u64;
    }
    Ok(lines)
}

fn chunk(column: &str, lines: Vec<String>) -> Result<Chunk> {
    let values: ArrayRef = Arc::new(StringArray::from(lines));
    let rows = RecordBatch::try_from_iter([(column, values)]);
    Ok(Chunk { slot: 0, rows: rows.context(Code::Internal, "the lines make no batch")? })
}

fn position_at(offset: u64) -> Position {
    Position { encoded: offset.to_be_bytes().into(), text: format!("byte {offset}") }
}

fn offset_of(position: &Position) -> Result<u64> {
    let bytes = <[u8; 8]>::try_from(position.encoded.as_slice());
    bytes.map(u64::from_be_bytes).context(Code::Corrupt, "the stored position")
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use arrow::array::AsArray;
    use serde_json::json;
    use tabletide_connector::Feedback;
    use tokio::sync::watch;

    use super::*;

    /// The lines up to a new reader's first safe point, and that point.
    async fn first(path: &Path, position: Option<Position>) -> Result<(Vec<String>, Position)> {
        let request = ReadRequest {
            key: "test".to_owned(),
            epoch: Default::default(),
            stream_flags: String::new(),
            connection: Secret::new(json!({"path": path})),
            settings: json!({"column": "line", "src_cfg": {}}),
            position,
            former_position: None,
            published: vec![false],
            feedback: watch::channel(Feedback::default()).1,
        };
        let (output, mut events) = Output::channel();
        tokio::select! {
            ended = Lines.read(request, output) => Err(ended.unwrap_err()),
            Some(SourceEvent::Safe(chunks, point)) = events.recv() => {
                let lines = chunks[0].rows["line"].as_string::<i32>().iter().flatten();
                Ok((lines.map(str::to_owned).collect(), point.position))
            }
        }
    }

    #[tokio::test]
    async fn a_restart_gives_each_line_once_and_notices_a_file_that_was_cut() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "one\ntw").unwrap();
        let (lines, position) = first(file.path(), None).await.unwrap();
        assert_eq!(lines, ["one"]);

        std::fs::write(&file, "one\ntwo\n").unwrap();
        let (lines, position) = first(file.path(), Some(position)).await.unwrap();
        assert_eq!(lines, ["two"]);

        std::fs::write(&file, "").unwrap();
        let error = first(file.path(), Some(position)).await.unwrap_err();
        assert_eq!(error.code, Code::LostPosition);
    }
}
