use std::collections::BTreeSet;

use tabletide_common::ids::{Attempt, Epoch, PlanId, TableId};
use tabletide_common::{Name, Timestamp};
use tabletide_proto::stored::{
    BadMessage, Compaction, Connection, Cursor, DataFile, Definition, Failure, HistorySealed,
    Horizon, ObjectRef, Parcel, Retention, RunOptions, Token, VersionRef, Written,
};
use tabletide_proto::worker::BatchReady;

/// All that can be asked of the catalog. Names and definitions have been checked for form.
#[derive(Clone, Debug)]
pub enum Command {
    /// A coordinator takes over. Comes before any other command of its.
    StartTerm,
    /// Takes back a worker's runs, and all its readers but those that it `keeps`.
    Relieve {
        worker: String,
        keeps: BTreeSet<Epoch>,
        /// It died or fell silent, which its work may have caused.
        was_lost: bool,
    },
    /// The state is a checkpoint whose log is gone. Every count goes on from this number.
    Restore(u64),
    Resume,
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
    /// So that another worker can take the stream.
    StopReader(Name),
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
    /// The reader is about to fail on it.
    MeetBadMessage {
        stream: Name,
        epoch: Epoch,
        message: BadMessage,
    },
    /// The blocking batch's backoff is over.
    RetryBatch(Name),
    /// Drops the bad message that stops a stream, or else the batch that blocks it.
    Skip(Name),

    Trigger(Name),
    Tick {
        function: Name,
        tick: Timestamp,
    },
    Recover(PlanId),
    Cancel {
        plan: PlanId,
        /// Allows giving up the deliveries of a plan that has committed.
        abandon: bool,
    },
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

    /// Every delivery of the running plan is prepared.
    Commit(PlanId),
    Confirm(DeliveryRef),
    FailDelivery(DeliveryRef, Failure),
    /// Its backoff is over.
    RetryDelivery(DeliveryRef),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryRef {
    pub plan: PlanId,
    pub collection: String,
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
    /// Forget attributes, files read and `NEW` cursors.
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
    pub source_memory: Option<DataFile>,
    /// One per slot of its destination.
    pub parcels: Vec<Parcel>,
}
