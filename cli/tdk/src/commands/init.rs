//! `tdk init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use tabletide_common::{Code, Context, Result};

use crate::session::Session;

const PIPELINE: &str = include_str!("../../project/pipeline.py");
const CONNECTION: &str = include_str!("../../project/connection.yaml");
const ORDERS: &str = include_str!("../../project/orders.csv");

#[derive(Args)]
pub(crate) struct Command {
    /// Where to write it. The folder is made if need be, and no file is overwritten
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Command {
    pub(super) fn run(self, session: &Session) -> Result<()> {
        let what = format!("cannot write in {}", self.folder.display());
        let data = std::path::absolute(self.folder.join("data")).context(Code::Storage, &what)?;
        let data = serde_json::to_string(&data).context(Code::InvalidArgument, &what)?;
        let files = [
            ("pipeline.py", PIPELINE),
            ("connection.yaml", CONNECTION.replace("BASE_PATH", &data).as_str()),
            ("data/orders.csv", ORDERS),
        ]
        .map(|(name, text)| (self.folder.join(name), text.to_owned()));

        if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
            return Err(Code::AlreadyExists
                .because(format!("{} exists already, so nothing was written", taken.display()))
                .fix("Name a new folder, as in `tdk init shop`."));
        }
        for (path, text) in &files {
            create(path, text).context(Code::Storage, &what)?;
        }

        let paths = files.map(|(path, _)| path.display().to_string());
        let commands = self.commands();
        let steps = commands.join("\n    ");
        let text = format!("Wrote {}. To run it:\n\n    {steps}", paths.join(", "));
        session.out.either(text, &json!({"files": paths, "commands": commands}))
    }

    /// Those at the top of the pipeline, after one that enters the folder.
    fn commands(&self) -> Vec<String> {
        let enter = (self.folder != Path::new("."))
            .then(|| format!("cd {}", shell_word(&self.folder.to_string_lossy())));
        let listed = PIPELINE.lines().map(str::trim).filter(|line| line.starts_with("tdk"));
        enter.into_iter().chain(listed.map(String::from)).collect()
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::create_new(path)?.write_all(text.as_bytes())
}

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
