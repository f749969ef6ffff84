//! `start`, `stop` and `status`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, setsid};
use serde_json::json;
use tabletide_common::{Code, Context, Error, Result};

use crate::home::{Home, Running};
use crate::process::READY;
use crate::{Output, say};

const STOP_PATIENCE: Duration = Duration::from_secs(60);

/// Runs `quickstart` with this call's flags, and returns once it is ready.
pub(crate) fn start(home: &Home) -> Result<()> {
    if home.running()?.is_some() {
        return Err(home.in_use());
    }
    home.create()?;
    let log_path = home.path("server.log");
    let what = format!("cannot start the server with its log in {}", log_path.display());
    let launch = || {
        let mut log = File::options().append(true).read(true).create(true).open(&log_path)?;
        let earlier = log.seek(SeekFrom::End(0))?;
        let mut child = Command::new(std::env::current_exe()?)
            .args(["quickstart", "--detached"])
            .args(std::env::args_os().skip(2))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        let first = child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next());
        if let Some(ready) = first.transpose()?.filter(|line| line.starts_with(READY)) {
            return Ok(Ok(ready));
        }
        child.wait()?;
        let mut logged = String::new();
        log.seek(SeekFrom::Start(earlier))?;
        log.read_to_string(&mut logged)?;
        std::io::Result::Ok(Err(logged))
    };
    say(launch().context(Code::Storage, what)?.map_err(|logged| failure_in(&logged))?);
    Ok(())
}

/// The error that a server printed as it exited.
fn failure_in(logged: &str) -> Error {
    let printed = logged.rsplit_once("error: ").and_then(|(_, error)| error.split_once(": "));
    match printed {
        Some((code, rest)) => Code::from_text(code).because(rest.trim_end()),
        None => Code::Internal.because(format!("the server exited as it started:\n{logged}")),
    }
}

/// So that closing the terminal does not end the server.
pub(crate) fn leave_session() -> Result<()> {
    setsid().map(drop).context(Code::Internal, "cannot leave the terminal's session")
}

pub(crate) fn stop(home: &Home) -> Result<()> {
    let Some(Running { pid, .. }) = home.running()? else {
        say("Tabletide is not running");
        return Ok(());
    };
    let what = format!("cannot stop process {pid}");
    let process = Pid::from_raw(pid.max(0)).ok_or_else(|| Code::Corrupt.because(&what))?;
    kill_process(process, Signal::TERM).context(Code::Unavailable, what)?;
    let began = Instant::now();
    while home.running()?.is_some_and(|running| running.pid == pid) {
        if began.elapsed() > STOP_PATIENCE {
            return Err(Code::Timeout
                .because(format!("process {pid} has not stopped"))
                .fix(format!("`kill -9 {pid}` is safe: nothing that was committed is lost.")));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    say("Tabletide has stopped");
    Ok(())
}

pub(crate) fn status(home: &Home, output: Output) -> Result<ExitCode> {
    let running = home.running()?;
    let addresses = running.as_ref().and_then(|running| running.addresses.as_ref());
    let folder = home.root.display().to_string();
    match (output, &running) {
        (Output::Json, _) => say(json!({
            "running": running.is_some(),
            "pid": running.as_ref().map(|running| running.pid),
            "server": addresses.map(|addresses| &addresses.server),
            "http": addresses.map(|addresses| &addresses.http),
            "home": folder,
        })),
        (Output::Table, None) => say(format_args!("Tabletide is not running on {folder}")),
        (Output::Table, Some(Running { pid, .. })) => {
            let state =
                addresses.map_or("starting".to_owned(), |at| format!("running on {}", at.server));
            say(format_args!("Tabletide is {state} as process {pid}, with its data in {folder}"));
        }
    }
    Ok(if running.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
