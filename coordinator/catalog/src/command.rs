use tabletide_common::ids::{Attempt, Epoch, PlanId, TableId};
use tabletide_common::{Name, Timestamp};
use tabletide_proto::stored::{
    Compaction, Connection, Cursor, Definition, Failure, HistorySealed, Horizon, ObjectRef,
    Retention, RunOptions, Token, VersionRef, Written,
};
use tabletide_proto::worker::BatchReady;

/// All that can be asked of the catalog. Names and definitions have been checked for form.
#[derive(Clone, Debug)]
pub enum Command {
    /// A coordinator takes over. Comes before any other command of its.
    StartTerm,
    LoseWorker(String),
    /// The segment is in the store, so memory may let go of what it holds.
    SealHistory(HistorySealed),

    SaveCollection {
        name: String,
        connection: Option<Connection>,
        mode: RegisterMode,
    },
    DeleteCollection(String),
    /// Its `created_at` is the catalog's to set.
    CreateToken(Token),
    RevokeToken(String),

    DeleteTable(Name),
    Retain {
        table: Name,
        retention: Option<Retention>,
    },
    /// Moves each table's horizon, unless a reader has come to need what lies before it.
    Expire(Vec<(TableId, Horizon)>),
    /// `version` is the one that the compaction began from.
    Compacted {
        table: Name,
        id: TableId,
        version: u64,
        compaction: Compaction,
    },

    /// The functions of one file, switched together.
    Register {
        functions: Vec<Declared>,
        mode: RegisterMode,
        resets: Resets,
    },
    /// Registers a function's present code again.
    Update {
        function: Name,
        options: RunOptions,
        resets: Resets,
    },
    SetFunctionEnabled {
        function: Name,
        enabled: bool,
    },
    DeleteFunction(Name),

    SetStreamEnabled {
        stream: Name,
        enabled: bool,
    },
    StartReader {
        stream: Name,
        worker: String,
    },
    StageRows {
        stream: Name,
        epoch: Epoch,
        ready: BatchReady,
    },
    Warn {
        stream: Name,
        epoch: Epoch,
        warning: String,
    },
    FailReader {
        stream: Name,
        epoch: Epoch,
        failure: Failure,
    },
    /// The blocking batch's backoff is over.
    RetryBatch(Name),
    SkipBatch(Name),

    Trigger(Name),
    Tick {
        function: Name,
        tick: Timestamp,
    },
    Recover(PlanId),
    Cancel(PlanId),
    StartRun {
        step: StepRef,
        worker: String,
    },
    FinishRun {
        step: StepRef,
        attempt: Attempt,
        reads: Vec<VersionRef>,
        outcome: RunOutcome,
    },
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub name: Name,
    /// Options that it leaves out keep their present values.
    pub definition: Definition,
}

/// What to do about a name that exists, or does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterMode {
    Create,
    CreateOrUpdate,
    Update,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Resets {
    /// Forget a stream's position and waiting batches.
    pub stage: bool,
    /// Forget attributes and `NEW` cursors.
    pub state: bool,
    /// Forget those downstream as well, and start all their outputs afresh.
    pub rebuild: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepRef {
    pub plan: PlanId,
    pub index: usize,
}

pub type RunOutcome = Result<RunSuccess, Failure>;

#[derive(Clone, Debug, Default)]
pub struct RunSuccess {
    /// One per output table: what the function returned for it.
    pub outputs: Vec<Option<Written>>,
    /// The pending compactions of the tables that it built on.
    pub absorbed: Vec<ObjectRef>,
    pub attributes: Option<String>,
    pub cursors: Vec<Cursor>,
    /// It left versions for `NEW`, and must run again.
    pub backlog: bool,
}
