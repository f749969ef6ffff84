//! Keeps runners warm: starting Python and Polars takes a hundred times as long as a small step.
//!
//! A runner serves one bundle for life, so module state never passes between bundles, and updated
//! code, being another bundle, never meets the old. Forking a warm runner would be cheaper, but a
//! fork of Polars hangs once any query has run.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use serde::Serialize;
use tabletide_common::Result;
use tabletide_proto::stored::Failure;

use super::environment::Environments;
use super::memory;
use super::process::Runner;
use super::protocol::Returned;
use crate::log_file::LogFile;

/// Idle runners hold at most this fraction of the worker's memory, and a run by default that one.
const IDLE_SHARE: u64 = 8;
const RUN_SHARE: u64 = 2;
/// Each has three pipes, and a process may have as few as 256 files open.
const MAX_IDLE_RUNNERS: usize = 64;
const MAX_IDLE_TIME: Duration = Duration::from_secs(15 * 60);

/// Runs may share a runner only if all of this is equal.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Needs {
    pub code_hash: String,
    pub requirements: Option<String>,
    pub secrets: BTreeMap<String, String>,
    pub memory_bytes: u64,
}

pub(crate) struct Pool {
    environments: Environments,
    memory_bytes: u64,
    /// Least recently used first.
    idle: Mutex<VecDeque<Idle>>,
    /// Started ahead of need, and not yet bound to a bundle.
    spare: Mutex<Option<Runner>>,
}

struct Idle {
    needs: Needs,
    runner: Runner,
    memory_bytes: u64,
    since: Instant,
}

impl Pool {
    pub(crate) fn start(python: PathBuf, environments: PathBuf) -> Arc<Self> {
        let pool = Arc::new(Self {
            // If Python does not start, the first run says so.
            spare: Mutex::new(Runner::spawn(&python, &BTreeMap::new()).ok()),
            environments: Environments::new(python, environments),
            memory_bytes: memory::available(),
            idle: Mutex::default(),
        });
        tokio::spawn(retire_unused(Arc::downgrade(&pool)));
        pool
    }

    pub(crate) fn default_memory_bytes(&self) -> u64 {
        self.memory_bytes / RUN_SHARE
    }

    /// What the runner prints goes to `log`, if there is one.
    pub(crate) async fn call(
        &self,
        needs: Needs,
        request: &impl Serialize,
        log: Option<&LogFile>,
    ) -> Result<Returned, Failure> {
        let mut runner = match self.take_warm(&needs) {
            Some(runner) => runner,
            None => self.take_new(&needs, log).await?,
        };
        let returned = runner.call(request, needs.memory_bytes, log).await;
        // Only now, so that starting it does not take a core from this run.
        self.replace_spare();
        if returned.is_ok() {
            self.put_back(needs, runner);
        }
        returned
    }

    fn take_warm(&self, needs: &Needs) -> Option<Runner> {
        let mut idle = lock(&self.idle);
        loop {
            let newest = idle.iter().rposition(|idle| idle.needs == *needs)?;
            let mut runner = idle.remove(newest)?.runner;
            if runner.is_alive() {
                return Some(runner);
            }
        }
    }

    async fn take_new(&self, needs: &Needs, log: Option<&LogFile>) -> Result<Runner> {
        if needs.requirements.is_none()
            && needs.secrets.is_empty()
            && let Some(mut spare) = lock(&self.spare).take()
            && spare.is_alive()
        {
            return Ok(spare);
        }
        Runner::spawn(
            &self.environments.python(needs.requirements.as_deref(), log).await?,
            &needs.secrets,
        )
    }

    fn replace_spare(&self) {
        let mut spare = lock(&self.spare);
        if spare.is_none() {
            *spare = Runner::spawn(&self.environments.own, &BTreeMap::new()).ok();
        }
    }

    fn put_back(&self, needs: Needs, runner: Runner) {
        let memory_bytes = runner.memory_bytes();
        // What it has kept would count against the next run.
        if memory_bytes > needs.memory_bytes / 2 {
            return;
        }
        let mut idle = lock(&self.idle);
        idle.push_back(Idle { needs, runner, memory_bytes, since: Instant::now() });
        while idle.len() > MAX_IDLE_RUNNERS
            || idle.iter().map(|idle| idle.memory_bytes).sum::<u64>()
                > self.memory_bytes / IDLE_SHARE
        {
            idle.pop_front();
        }
    }
}

async fn retire_unused(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(MAX_IDLE_TIME / 10).await;
        let Some(pool) = pool.upgrade() else { return };
        lock(&pool.idle).retain(|idle| idle.since.elapsed() < MAX_IDLE_TIME);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
