//! Has Python import a file and say what its decorators declare.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;
use tabletide_common::{Code, Context, Error, Result, home};
use tabletide_proto::api::{self, FunctionKind, FunctionSpec, trigger_spec};

use crate::interrupt;
use crate::output::{Progress, note, warn};

const INSTALL: &str = "Install Tabletide's wheel in that Python, or name another in TDK_PYTHON.";
const NAME_A_FILE: &str = "Give --path FILE.py or --path FILE.py::FUNCTION.";

/// `FILE` or `FILE::FUNC`.
#[derive(Clone)]
pub(crate) struct Source {
    file: PathBuf,
    pub(crate) function: Option<String>,
}

impl FromStr for Source {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.rsplit_once("::") {
            Some(("", _) | (_, "")) => Err("use FILE or FILE::FUNCTION"),
            Some((file, name)) => Ok(Self { file: file.into(), function: Some(name.into()) }),
            None => Ok(Self { file: text.into(), function: None }),
        }
    }
}

impl Source {
    /// The absolute folder, and the file's name in it.
    pub(crate) fn locate(&self) -> Result<(PathBuf, &str)> {
        let what = format!("cannot read {}", self.file.display());
        let metadata = self.file.metadata().context(Code::InvalidArgument, &what);
        let is_file = metadata.map_err(|error| error.fix(NAME_A_FILE))?.is_file();
        let mut folder = std::path::absolute(&self.file).context(Code::InvalidArgument, &what)?;
        folder.pop();
        match self.file.file_name().and_then(|name| name.to_str()) {
            Some(name) if is_file && name.ends_with(".py") => Ok((folder, name)),
            _ => Err(Code::InvalidArgument
                .because(format!("{} is not a Python file", self.file.display()))
                .fix(NAME_A_FILE)),
        }
    }

    pub(crate) fn inspect(&self) -> Result<Vec<FunctionSpec>> {
        let (folder, name) = self.locate()?;
        match self.ask_python(&folder.join(name))? {
            Report::Declared { warnings, functions } => {
                warnings.iter().for_each(warn);
                Ok(functions.into_iter().map(|function| function.into_spec(name)).collect())
            }
            Report::Refused { error } => Err(error.into()),
        }
    }

    fn ask_python(&self, file: &Path) -> Result<Report> {
        let no_room = "cannot make a temporary file";
        let scratch = interrupt::temporary(tempfile::tempdir).context(Code::Storage, no_room)?;
        // What the file prints is data like any other, so it does not go straight to the terminal.
        let printed = scratch.path().join("printed");
        let sink = || File::options().create(true).append(true).open(&printed);
        let progress = Progress::start();
        progress.say(format_args!("Importing {}", self.file.display()));
        let (python, result) = (home::python(), scratch.path().join("result.json"));
        let status = Command::new(&python)
            .args(["-P", "-m", "tabsdatak._inspect"])
            .arg(file)
            .args(&self.function)
            .arg("--out")
            .arg(&result)
            .stdin(Stdio::null())
            .stdout(sink().context(Code::Storage, no_room)?)
            .stderr(sink().context(Code::Storage, no_room)?)
            .status()
            .context(Code::Environment, format!("cannot start {}", python.display()))
            .map_err(|error| error.fix(INSTALL))?;
        if let Some(text) = fs::read(&printed).ok().filter(|text| !text.is_empty()) {
            note(String::from_utf8_lossy(&text));
        }
        let Some(report) = home::read_if_present(&result)? else {
            let (python, file) = (python.display(), self.file.display());
            return Err(Code::Environment
                .because(format!("{python} ended before it had imported {file} ({status})"))
                .fix(format!(
                    "Does the file end the process, or is tabsdatak missing? {INSTALL}"
                )));
        };
        serde_json::from_str(&report)
            .context(Code::Environment, "tabsdatak and tdk do not understand each other")
            .map_err(|error| error.fix("Install both from the same wheel."))
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Report {
    Refused { error: Refusal },
    Declared { warnings: Vec<String>, functions: Vec<Declared> },
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
    cause: String,
    fix: String,
    traceback: String,
}

impl From<Refusal> for Error {
    fn from(Refusal { code, cause, fix, traceback }: Refusal) -> Self {
        Code::from_text(&code).because(cause).fix(format!("{fix}\n{traceback}").trim())
    }
}

#[derive(Deserialize)]
struct Declared {
    name: String,
    kind: Kind,
    inputs: Vec<String>,
    outputs: Vec<Output>,
    action_outputs: Vec<Output>,
    trigger: Option<Trigger>,
    stream: Option<Stream>,
    source: Option<External>,
    destination: Option<External>,
}

#[derive(Deserialize)]
struct External {
    class: String,
    settings: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Transformer,
    StreamPublisher,
    Publisher,
    Subscriber,
}

#[derive(Deserialize)]
struct Output {
    table: String,
    mode: Mode,
    keys: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Replace,
    Append,
    Merge,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Trigger {
    Tables(Vec<String>),
    Cron { mask: String, timezone: String },
}

#[derive(Deserialize)]
struct Stream {
    source: String,
    settings: Value,
    #[serde(with = "BatchRules")]
    batch: api::BatchRules,
}

#[derive(Deserialize)]
#[serde(remote = "api::BatchRules")]
struct BatchRules {
    batch_min_secs: Option<f64>,
    batch_max_secs: Option<f64>,
    batch_max_rows: Option<i64>,
    batch_max_bytes: Option<i64>,
    batch_idle_secs: Option<f64>,
    flush_interval_mins: Option<f64>,
    low_latency: bool,
}

impl Output {
    fn into_spec(self) -> api::OutputSpec {
        let mode = match self.mode {
            Mode::Replace => api::OutputMode::Unspecified,
            Mode::Append => api::OutputMode::Append,
            Mode::Merge => api::OutputMode::Merge,
        };
        api::OutputSpec { table: self.table, mode: mode.into(), keys: self.keys }
    }
}

impl Declared {
    fn into_spec(self, file: &str) -> FunctionSpec {
        let outputs = |outputs: Vec<Output>| outputs.into_iter().map(Output::into_spec).collect();
        let kind = match self.kind {
            Kind::Transformer => FunctionKind::Transformer,
            Kind::StreamPublisher => FunctionKind::StreamPublisher,
            Kind::Publisher => FunctionKind::Publisher,
            Kind::Subscriber => FunctionKind::Subscriber,
        };
        let external = |External { class, settings }| api::ExternalSpec {
            r#type: class,
            settings_json: settings.to_string(),
            slots: Vec::new(),
        };
        let trigger = self.trigger.map(|trigger| match trigger {
            Trigger::Tables(tables) => trigger_spec::Kind::Tables(api::TablesTrigger { tables }),
            Trigger::Cron { mask, timezone } => {
                trigger_spec::Kind::Cron(api::CronTrigger { mask, timezone })
            }
        });
        FunctionSpec {
            name: self.name,
            kind: kind.into(),
            file: file.into(),
            inputs: self.inputs,
            outputs: outputs(self.outputs),
            action_outputs: outputs(self.action_outputs),
            trigger: trigger.map(|kind| api::TriggerSpec { kind: Some(kind) }),
            source: self.source.map(external),
            destination: self.destination.map(external),
            stream: self.stream.map(|stream| api::StreamSpec {
                source: stream.source,
                settings_json: stream.settings.to_string(),
                batch: Some(stream.batch),
            }),
        }
    }
}
