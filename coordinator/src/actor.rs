//! The actor that owns the scheduler, and with it the catalog. It routes; it never waits on I/O.

use std::sync::Arc;
use std::time::Duration;

use actix::prelude::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message,
    SpawnHandle, WrapFuture,
};
use tabletide_catalog::{Catalog, Command};
use tabletide_common::{Code, Error, Result, Timestamp};
use tabletide_proto::stored::Receipt;
use tokio::sync::{Semaphore, oneshot};

use crate::read::Archive;
use crate::scheduler::Scheduler;

/// An actix mailbox's own bound does not hold across clones of its address.
const CALLS_IN_FLIGHT: usize = 1024;

/// Deadlines are by the wall clock, which runs on while a sleeping laptop's timers do not.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

struct CoordinatorActor {
    scheduler: Scheduler,
    archive: Arc<Archive>,
    /// Each returns whether it is done.
    watchers: Vec<Watcher>,
    timer: Option<(Timestamp, SpawnHandle)>,
}

type Watcher = Box<dyn FnMut(&Scheduler) -> bool + Send>;

enum Mail {
    Call(Box<dyn FnOnce(&mut Scheduler) + Send>),
    Watch(Watcher),
    Stop,
}

impl Message for Mail {
    type Result = ();
}

pub(crate) fn start(scheduler: Scheduler, archive: Arc<Archive>) -> Handle {
    let actor = CoordinatorActor { scheduler, archive, watchers: Vec::new(), timer: None };
    Handle { address: actor.start(), permits: Arc::new(Semaphore::new(CALLS_IN_FLIGHT)) }
}

impl Actor for CoordinatorActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.settle(context);
    }
}

impl Handler<Mail> for CoordinatorActor {
    type Result = ();

    fn handle(&mut self, mail: Mail, context: &mut Context<Self>) {
        self.scheduler.set_time(Timestamp::now());
        match mail {
            Mail::Stop => return context.stop(),
            Mail::Call(call) => call(&mut self.scheduler),
            Mail::Watch(watcher) => {
                self.watchers.push(watcher);
                // All of them, so that abandoned ones do not pile up while nothing changes.
                self.watchers.retain_mut(|watcher| !watcher(&self.scheduler));
            }
        }
        if self.scheduler.is_unsettled() {
            self.settle(context);
        }
    }
}

impl CoordinatorActor {
    fn settle(&mut self, context: &mut Context<Self>) {
        self.scheduler.set_time(Timestamp::now());
        for draft in self.scheduler.settle() {
            let (attempt, archive) = (draft.attempt(), self.archive.clone());
            let resolved = async move { draft.resolve(&archive).await }.into_actor(self);
            context.spawn(resolved.map(move |job, actor, context| {
                actor.scheduler.set_time(Timestamp::now());
                actor.scheduler.dispatch(attempt, job);
                if actor.scheduler.is_unsettled() {
                    actor.settle(context);
                }
            }));
        }
        self.watchers.retain_mut(|watcher| !watcher(&self.scheduler));
        self.set_timer(context);
    }

    fn set_timer(&mut self, context: &mut Context<Self>) {
        let deadline = self.scheduler.next_deadline();
        if deadline == self.timer.map(|(deadline, _)| deadline) {
            return;
        }
        if let Some((_, timer)) = self.timer.take() {
            context.cancel_future(timer);
        }
        self.timer = deadline.map(|deadline| {
            let timer = context.run_later(
                deadline.since(Timestamp::now()).min(LONGEST_SLEEP),
                |actor, context| {
                    actor.timer = None;
                    actor.settle(context);
                },
            );
            (deadline, timer)
        });
    }
}

/// The way to the scheduler from any thread.
///
/// Every answer, to a read too, is held until the log has all that was decided before it. So no
/// caller ever sees something that a crash could take back.
#[derive(Clone)]
pub(crate) struct Handle {
    address: Addr<CoordinatorActor>,
    permits: Arc<Semaphore>,
}

impl Handle {
    pub(crate) fn tell(&self, call: impl FnOnce(&mut Scheduler) + Send + 'static) {
        self.address.do_send(Mail::Call(Box::new(call)));
    }

    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Scheduler) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.permits.acquire().await.map_err(stopping)?;
        let (reply, answer) = oneshot::channel();
        self.tell(move |scheduler| {
            let result = call(scheduler);
            scheduler.reply(reply, result);
        });
        answer.await.map_err(stopping)?
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Catalog) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(|scheduler| read(scheduler.catalog())).await
    }

    pub(crate) async fn execute(&self, command: Command, request_id: String) -> Result<Receipt> {
        self.ask(move |scheduler| scheduler.execute(command, &request_id)).await
    }

    /// Tries `probe` now and after every change, until it gives something.
    pub(crate) async fn until<T: Send + 'static>(
        &self,
        mut probe: impl FnMut(&Scheduler) -> Option<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let mut reply = Some(reply);
        self.address.do_send(Mail::Watch(Box::new(move |scheduler| {
            let Some(waiting) = reply.take().filter(|reply| !reply.is_closed()) else {
                return true;
            };
            match probe(scheduler) {
                Some(found) => scheduler.reply(waiting, found),
                None => reply = Some(waiting),
            }
            reply.is_none()
        })));
        answer.await.map_err(stopping)
    }

    /// Returns once all that has been decided is durable.
    pub(crate) async fn flush(&self) -> Result<()> {
        self.ask(|_| Ok(())).await
    }

    /// The number of the last record.
    pub(crate) async fn sequence(&self) -> Result<u64> {
        self.ask(|scheduler| Ok(scheduler.sequence())).await
    }

    /// Nothing that is sent after this reaches the scheduler.
    pub(crate) fn stop(&self) {
        self.address.do_send(Mail::Stop);
    }
}

fn stopping<E>(_: E) -> Error {
    Code::Unavailable.because("the server is stopping")
}
