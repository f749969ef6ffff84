//! Calls that outlive a restart or a failover.
//!
//! Repeating a call is safe: a read has no effect, and a mutating request keeps its id, which the
//! server answers with its first answer.

mod address;
mod dial;
mod services;

use std::cell::RefCell;
use std::error::Error as _;
use std::time::Duration;

use tabletide_common::backoff::Backoff;
use tabletide_common::{Code, Error, Result};
use tonic::{Response, Status, Streaming};

pub(crate) use self::address::{Address, Servers};
use self::dial::Link;
pub(crate) use self::dial::{Dialer, START_A_SERVER};
pub(crate) use self::services::*;

const RETRY_PAUSE: Backoff =
    Backoff { min: Duration::from_millis(50), max: Duration::from_secs(2) };
const MAY_HAVE_WORKED: &str =
    "Run `tdk status` to see when it is back. A change that was sent may have taken effect.";

pub(crate) struct Client {
    dialer: Dialer,
    link: RefCell<Link>,
}

impl Client {
    pub(crate) async fn connect(dialer: Dialer) -> Result<Self> {
        Ok(Self { link: dialer.find(false).await?.into(), dialer })
    }

    /// The server that answered last.
    pub(crate) fn address(&self) -> Address {
        self.link.borrow().address.clone()
    }

    /// Whether the server was paused when it was reached.
    pub(crate) fn is_paused(&self) -> bool {
        self.link.borrow().paused
    }

    /// Calls a method such as `Plans::get_plan`, again if the connection is lost.
    pub(crate) async fn call<S: Service, Q: Clone, A>(
        &self,
        method: impl AsyncFn(&mut S, Q) -> Result<Response<A>, Status>,
        request: Q,
    ) -> Result<A> {
        self.retrying(async || self.call_once(&method, request.clone()).await).await
    }

    pub(crate) async fn call_once<S: Service, Q, A>(
        &self,
        method: impl AsyncFn(&mut S, Q) -> Result<Response<A>, Status>,
        request: Q,
    ) -> Result<A> {
        let mut service = S::on(self.link.borrow().transport.clone());
        let response = method(&mut service, request).await;
        response.map(Response::into_inner).map_err(|status| self.explain(status))
    }

    pub(crate) async fn next<A>(&self, messages: &mut Streaming<A>) -> Result<Option<A>> {
        messages.message().await.map_err(|status| self.explain(status))
    }

    /// Starts `attempt` over whenever it finds the server unavailable, on whichever answers then.
    ///
    /// Each outage may last for the dialer's patience. So may all the pauses together, which bounds
    /// a call that a healthy server keeps refusing, as for want of a worker.
    pub(crate) async fn retrying<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let (mut failures, mut paused) = (0, Duration::ZERO);
        loop {
            match attempt().await {
                Err(error) if error.code == Code::Unavailable && paused < self.dialer.patience => {}
                settled => return settled,
            }
            failures += 1;
            paused += RETRY_PAUSE.delay(failures);
            tokio::time::sleep(RETRY_PAUSE.delay(failures)).await;
            let link = self.dialer.find(true).await.map_err(|error| error.fix(MAY_HAVE_WORKED))?;
            self.link.replace(link);
        }
    }

    /// Only a status that tonic made of a transport failure has a source.
    fn explain(&self, status: Status) -> Error {
        match status.source() {
            Some(source) => dial::unreachable(&self.address(), source).fix(MAY_HAVE_WORKED),
            None => status.into(),
        }
    }
}

pub(crate) fn request_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// A field that every answer of its kind has.
pub(crate) fn present<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| Code::Internal.because("the server's answer is incomplete"))
}
