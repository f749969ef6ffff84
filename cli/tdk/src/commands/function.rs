//! `tdk fn`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use tabletide_common::{Code, Result};
use tabletide_proto::api::*;

use crate::client::{Functions, present, request_id};
use crate::files::inspect::Source;
use crate::files::{bundle, text};
use crate::flags::{self, Named, Within};
use crate::interrupt;
use crate::output::{View, note, warn};
use crate::session::Session;
use crate::stop::Outcome;
use crate::watch::Waiting;

const REQUIREMENTS_BYTES: usize = 1 << 20;
const LISTED: &[&str] = &["collection", "name", "kind", "enabled", "inputs", "outputs"];
const REBUILT: &[&str] = &["collection", "name", "kind", "outputs"];
const REGISTERED: &[&str] = &["collection", "name", "kind", "change", "outputs"];

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Register the functions of a file, all or none
    #[command(after_help = examples!(
        "fn register --coll shop --path pipeline.py --update",
        "fn register --coll shop --path pipeline.py::totals --include rates.csv --secret API_KEY",
    ))]
    Register {
        /// The collection
        #[arg(short, long = "coll")]
        collection: String,
        /// A Python file, or one function in it
        #[arg(long, value_name = "FILE[::FUNC]")]
        path: Source,
        /// Update the functions that are registered already
        #[arg(long)]
        update: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Change a function's code or options, reset it, or restart its reader
    #[command(after_help = examples!(
        "fn update --coll shop --name totals --path pipeline.py",
        "fn update --coll shop --name billing --reset-stage",
        "fn update --coll shop --name totals --path pipeline.py --rebuild --yes",
    ))]
    Update {
        #[command(flatten)]
        which: Named,
        /// The file with its new code
        #[arg(long, value_name = "FILE[::FUNC]")]
        path: Option<Source>,
        /// Reset state here and downstream, and start those outputs afresh. Without --yes, only
        /// list what that would reset
        #[arg(long)]
        rebuild: bool,
        /// Confirm --rebuild
        #[arg(long, requires = "rebuild")]
        yes: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Run a function and all that it triggers, and wait for the plan
    #[command(after_help = examples!("fn trigger --coll shop --name totals --timeout 10m"))]
    Trigger {
        #[command(flatten)]
        which: Named,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Let a function take part in plans again
    #[command(after_help = examples!("fn enable --coll shop --name totals"))]
    Enable(Named),
    /// Leave a function out of plans
    #[command(after_help = examples!("fn disable --coll shop --name totals"))]
    Disable(Named),
    /// Show a function
    #[command(after_help = examples!("fn get --coll shop --name totals -o yaml"))]
    Get(Named),
    /// List functions
    #[command(after_help = examples!("fn list --coll shop"))]
    List(Within),
    /// Delete a function, and keep its tables
    #[command(after_help = examples!("fn delete --coll shop --name totals"))]
    Delete(Named),
}

#[derive(Args)]
pub(crate) struct Options {
    /// More files for the bundle, relative to the function's folder
    #[arg(long, value_name = "GLOB", num_args = 1.., requires = "path")]
    include: Vec<String>,
    /// A requirements file, for an environment of the function's own
    #[arg(long, value_name = "FILE")]
    requirements: Option<PathBuf>,
    /// A variable of this shell to store encrypted, and set for this function alone
    #[arg(long, value_name = "NAME", num_args = 1..)]
    secret: Vec<String>,
    /// How long a run may take: seconds, or a form such as 90s or 2h [default: 6h]
    #[arg(long, value_name = "TIME", value_parser = flags::duration)]
    run_timeout: Option<Duration>,
    /// How much memory a run may take, such as 512MiB [default: half of the worker's]
    #[arg(long, value_name = "SIZE", value_parser = flags::size)]
    run_memory: Option<u64>,
    /// Forget a stream's position and waiting batches, and start as new
    #[arg(long)]
    reset_stage: bool,
    /// Forget the function's attributes, files read and NEW cursors
    #[arg(long)]
    reset_state: bool,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let (out, request_id) = (&session.out, request_id());
        match self {
            Self::Register { collection, path, update, options } => {
                let mode = if update { RegisterMode::CreateOrUpdate } else { Default::default() };
                let resets = options.resets(false);
                let registered =
                    register(session, collection, &path, &options, mode, resets).await?;
                out.list(&registered, REGISTERED, false)?;
            }
            Self::Update { which, rebuild: true, yes: false, .. } => {
                preview_rebuild(session, which).await?;
            }
            Self::Update { which, path: Some(path), rebuild, options, .. } => {
                replace_code(session, which, path, &options, options.resets(rebuild)).await?;
            }
            Self::Update { which, path: None, rebuild, options, .. } => {
                let done = format!(
                    "Updated {}. Its code is as it was; --path replaces that.",
                    which.full()
                );
                let Named { collection, name } = which;
                let (resets, options) = (Some(options.resets(rebuild)), Some(options.for_runs()?));
                let request =
                    UpdateFunctionRequest { request_id, collection, name, options, resets };
                let updated =
                    session.connect().await?.call(Functions::update_function, request).await?;
                updated.warnings.iter().for_each(warn);
                let change = Change::Updated.into();
                out.either(done, &Registration { function: updated.function, change }.view())?;
            }
            Self::Trigger { which: Named { collection, name }, waiting } => {
                let client = session.connect().await?;
                interrupt::would_say("A plan may have started; see `tdk plan list`.");
                let request = TriggerFunctionRequest { request_id, collection, name };
                let plan = client.call(Functions::trigger_function, request).await?.plan;
                waiting.see_through(&client, out, &plan).await?;
            }
            Self::Enable(which) => set_enabled(session, which, true).await?,
            Self::Disable(which) => set_enabled(session, which, false).await?,
            Self::Get(Named { collection, name }) => {
                let request = GetFunctionRequest { collection, name };
                let found = session.connect().await?.call(Functions::get_function, request).await?;
                out.one(&found.function.view())?;
            }
            Self::List(within) => {
                let (collection, max_results) = (within.collection(), session.max_result);
                let request = ListFunctionsRequest { collection, max_results };
                let list =
                    session.connect().await?.call(Functions::list_functions, request).await?;
                out.list(&list.functions, LISTED, list.more)?;
            }
            Self::Delete(which) => {
                let (full, Named { collection, name }) = (which.full().to_string(), which);
                let request = DeleteFunctionRequest { request_id, collection, name };
                let notes =
                    session.connect().await?.call(Functions::delete_function, request).await?.notes;
                let lines = [vec![format!("Deleted function {full}.")], notes.clone()].concat();
                out.either(lines.join("\n"), &json!({"deleted": full, "notes": notes}))?;
            }
        }
        Ok(())
    }
}

async fn register(
    session: &Session,
    collection: String,
    source: &Source,
    options: &Options,
    mode: RegisterMode,
    resets: Resets,
) -> Result<Vec<Registration>> {
    // Importing the file is the slow part, so all that can refuse quickly goes first.
    let (folder, entry) = source.locate()?;
    let bundle = bundle::gather(&folder, entry, &options.include)?;
    let for_runs = options.for_runs()?;
    let client = session.connect().await?;
    interrupt::would_say("Nothing was registered.");
    let functions = source.inspect()?;
    let list = format!("`tdk fn list --coll {collection}`");
    interrupt::would_say(format!("The registration was sent, and may take effect; see {list}."));
    let request = RegisterFunctionsRequest {
        request_id: request_id(),
        collection,
        functions,
        bundle: Some(bundle),
        options: Some(for_runs),
        mode: mode.into(),
        resets: Some(resets),
    };
    let response = client.call(Functions::register_functions, request).await?;
    response.warnings.iter().for_each(warn);
    Ok(response.registrations)
}

async fn replace_code(
    session: &Session,
    which: Named,
    mut source: Source,
    options: &Options,
    resets: Resets,
) -> Result<()> {
    let full = which.full();
    let function = source.function.get_or_insert(which.name);
    if *function != full.local {
        return Err(Code::InvalidArgument
            .because(format!("--path names {function}, but --name names {}", full.local))
            .fix("A function keeps its Python name. To rename one, delete it and register anew."));
    }
    let mut registered =
        register(session, which.collection, &source, options, RegisterMode::Update, resets).await?;
    let registration = present(registered.pop())?;
    let done = match registration.change() {
        Change::Unchanged => format!("{full} is unchanged."),
        _ => format!("Updated {full}."),
    };
    session.out.either(done, &registration.view())
}

async fn preview_rebuild(session: &Session, Named { collection, name }: Named) -> Result<()> {
    let request = PreviewRebuildRequest { collection, name };
    let preview = session.connect().await?.call(Functions::preview_rebuild, request).await?;
    session.out.list(&preview.functions, REBUILT, false)?;
    preview.warnings.iter().for_each(warn);
    note(
        "Nothing has changed. A rebuild would make these functions forget their attributes and NEW \
        cursors, and start their outputs afresh. Add --yes to do that.",
    );
    Ok(())
}

async fn set_enabled(session: &Session, which: Named, enabled: bool) -> Result<()> {
    let done = format!("{} {}.", if enabled { "Enabled" } else { "Disabled" }, which.full());
    let Named { collection, name } = which;
    let request = SetFunctionEnabledRequest { request_id: request_id(), collection, name, enabled };
    let response = session.connect().await?.call(Functions::set_function_enabled, request).await?;
    session.out.either(done, &response.function.view())
}

impl Options {
    fn resets(&self, rebuild: bool) -> Resets {
        Resets { stage: self.reset_stage, state: self.reset_state, rebuild }
    }

    fn for_runs(&self) -> Result<RunOptions> {
        let requirements =
            self.requirements.as_ref().map(|path| text::read(path, REQUIREMENTS_BYTES));
        let values = self.secret.iter().map(|name| secret(name)).collect::<Result<_>>()?;
        Ok(RunOptions {
            requirements: requirements.transpose()?,
            secrets: (!self.secret.is_empty()).then_some(Secrets { values }),
            timeout_secs: self.run_timeout.map(|timeout| timeout.as_secs_f64()),
            memory_bytes: self.run_memory,
        })
    }
}

fn secret(name: &str) -> Result<(String, String)> {
    let cause = match (name.split_once('='), std::env::var(name)) {
        (None, Ok(value)) => return Ok((name.into(), value)),
        (None, Err(_)) => format!("--secret {name}: that environment variable is not set"),
        (Some((name, _)), _) => format!("--secret takes the name alone, as in --secret {name}"),
    };
    Err(Code::InvalidArgument
        .because(cause)
        .fix("Export the variable in the shell that runs `tdk`."))
}
