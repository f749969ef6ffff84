//! One Python process.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use bytesize::ByteSize;
use prometheus_client::metrics::counter::Counter;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Serialize;
use tabletide_common::{Code, Context, Error, Result};
use tabletide_proto::stored::Failure;
use tabletide_telemetry::metric;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{Instant, interval_at};

use super::protocol::{Reply, Returned};
use super::{environment, memory};
use crate::log_file::LogFile;

/// A process fills memory at a gigabyte or two a second, so this bounds the overshoot.
const MEMORY_CHECK_EVERY: Duration = Duration::from_millis(50);
/// The most that a pipe holds.
const PIPE_BYTES: usize = 64 << 10;

static STARTED: LazyLock<Counter> =
    LazyLock::new(|| metric("runners_started", "Python processes started", Counter::default()));

/// Kills a process and all that it started when dropped.
pub(super) struct Group(Option<Pid>);

impl Group {
    /// `leader` must have been started in a process group of its own.
    pub(super) fn of(leader: &Child) -> Self {
        Self(leader.id().and_then(|id| Pid::from_raw(id.cast_signed())))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            // Fails only if they have all ended already.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

pub(super) struct Runner {
    _group: Group,
    child: Child,
    pid: u32,
    /// The runner ends when this closes, so it cannot outlive even a killed worker.
    requests: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
    printed: ChildStderr,
    buffer: Box<[u8]>,
    ready: bool,
}

impl Runner {
    /// Returns at once; Python goes on starting in the background.
    pub(super) fn spawn(python: &Path, secrets: &BTreeMap<String, String>) -> Result<Self> {
        let mut command = Command::new(python);
        command.args(["-P", "-u", "-m", "tabsdatak._runner"]).process_group(0);
        command.env_clear().envs(environment::inherited()).envs(secrets);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|error| cannot_start(format!("cannot start {}: {error}", python.display())))?;
        let group = Group::of(&child);
        STARTED.inc();
        let (Some(pid), Some(requests), Some(replies), Some(printed)) =
            (child.id(), child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Code::Internal.because("a new runner has no pipes"));
        };
        let (replies, buffer) = (BufReader::new(replies).lines(), vec![0; PIPE_BYTES].into());
        Ok(Self { _group: group, child, pid, requests, replies, printed, buffer, ready: false })
    }

    pub(super) fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        memory::held_by_alone(self.pid)
    }

    /// After a failure, or if the future is dropped, the runner must not be used again.
    pub(super) async fn call(
        &mut self,
        request: &impl Serialize,
        memory_limit: u64,
        log: Option<&LogFile>,
    ) -> Result<Returned, Failure> {
        let mut line =
            serde_json::to_vec(request).context(Code::Internal, "cannot encode a run")?;
        line.push(b'\n');
        let result = self.exchange(&line, memory_limit, log).await;
        // It flushes before it replies, so all that this run printed is in the pipe by now.
        if let Ok(length @ 1..) = rustix::io::read(&self.printed, &mut self.buffer[..]) {
            self.record(length, log);
        }
        result
    }

    async fn exchange(
        &mut self,
        mut unsent: &[u8],
        memory_limit: u64,
        log: Option<&LogFile>,
    ) -> Result<Returned, Failure> {
        let mut memory_checks =
            interval_at(Instant::now() + MEMORY_CHECK_EVERY, MEMORY_CHECK_EVERY);
        let (mut prints, mut replies) = (true, true);
        // Held here, so that a runner that is killed still shows where it was.
        let mut open_phase = None;
        loop {
            tokio::select! {
                // A write fails if the runner has died, which `wait` then explains.
                sent = self.requests.write(unsent), if !unsent.is_empty() => {
                    unsent = &unsent[sent.unwrap_or(unsent.len())..];
                }
                read = self.printed.read(&mut self.buffer), if prints => match read {
                    Ok(length @ 1..) => self.record(length, log),
                    _ => prints = false,
                },
                line = self.replies.next_line(), if replies => match line {
                    Ok(Some(line)) => {
                        match serde_json::from_str(&line).context(Code::Internal, "the runner's reply")? {
                            Reply::Ready { ready } => self.ready = ready,
                            Reply::Entered { phase } => drop(open_phase.replace(phase.span())),
                            Reply::Returned(returned) => return Ok(returned),
                            Reply::Failed { error } => return Err(error.into()),
                        }
                    }
                    _ => replies = false,
                },
                status = self.child.wait() => {
                    let status = status.context(Code::Internal, "cannot wait for the runner")?;
                    return Err(self.death(status).into());
                }
                _ = memory_checks.tick() => {
                    if memory::held_by(self.pid) > memory_limit {
                        return Err(out_of_memory(memory_limit).into());
                    }
                }
            }
        }
    }

    fn record(&self, length: usize, log: Option<&LogFile>) {
        if let Some(log) = log {
            log.write(&self.buffer[..length]);
        }
    }

    fn death(&self, status: ExitStatus) -> Error {
        let how = match (status.code(), status.signal()) {
            (Some(code), _) => format!("exited with status {code}"),
            (_, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
        };
        if !self.ready && status.code().is_some() {
            return cannot_start(format!("Python {how} as it started; `tdk plan logs` shows why"));
        }
        Code::RunnerDied
            .because(format!("the process that ran it {how}"))
            .fix("`tdk plan logs` shows what it printed. Signal 9 often means that memory ran out.")
    }
}

fn cannot_start(cause: String) -> Error {
    Code::Environment
        .because(cause)
        .fix("Set TDK_PYTHON to a Python that has the tabletide package.")
}

fn out_of_memory(limit: u64) -> Error {
    Code::RunOutOfMemory
        .because(format!("it used more than its {} of memory", ByteSize(limit)))
        .fix("Keep frames lazy, or allow more with `tdk fn update --run-memory SIZE`.")
}
