//! Who leads: whoever's lease holds the key `leader`.
//!
//! Safety does not rest on timing. Every write to the log compares that key's lease inside its own
//! transaction, so the moment that etcd drops a lease, its holder can change nothing, whether it
//! knows or not. The clocks here decide only how soon everyone finds out.

use std::time::Duration;

use etcd_client::{Compare, CompareOp, PutOptions, Txn, TxnOp};
use serde::{Deserialize, Serialize};
use tabletide_common::{Code, Context, Error, Result};
use tokio::time::{Instant, sleep, timeout_at};

use super::Etcd;

const KEY: &str = "leader";
const RENEWALS_PER_LEASE: u32 = 4;
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// The URLs of a coordinator's two ports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leader {
    pub grpc: String,
    pub http: String,
}

/// The right to write to the log, for as long as etcd upholds it.
#[derive(Clone)]
pub(crate) struct Mandate {
    pub etcd: Etcd,
    pub lease: i64,
}

impl Etcd {
    pub async fn leader(&self) -> Result<Option<Leader>> {
        Ok(self.incumbent().await?.map(|(leader, _)| leader))
    }

    pub(crate) async fn incumbent(&self) -> Result<Option<(Leader, Mandate)>> {
        let key = self.key(KEY);
        let found = self.kv(async |mut kv| kv.get(key.as_str(), None).await).await?;
        let Some(entry) = found.kvs().first() else { return Ok(None) };
        let leader = serde_json::from_slice(entry.value())
            .context(Code::Corrupt, format!("{key} in etcd names no coordinator"))?;
        Ok(Some((leader, Mandate { etcd: self.clone(), lease: entry.lease() })))
    }

    /// One that holds nothing until it has won.
    pub(crate) async fn new_mandate(&self) -> Result<Mandate> {
        let secs = self.settings.failover.as_secs_f64().ceil() as i64;
        let granted = self.call(async |mut client| client.lease_grant(secs, None).await).await?;
        Ok(Mandate { etcd: self.clone(), lease: granted.id() })
    }
}

impl Mandate {
    /// Takes the lead if no one has it.
    pub(crate) async fn win(&self, address: &Leader) -> Result<bool> {
        let key = self.etcd.key(KEY);
        let value = serde_json::to_vec(address).context(Code::Internal, "cannot stand")?;
        let claim = Txn::new()
            .when([Compare::create_revision(key.as_str(), CompareOp::Equal, 0)])
            .and_then([TxnOp::put(key, value, Some(PutOptions::new().with_lease(self.lease)))]);
        Ok(self.etcd.kv(async |mut kv| kv.txn(claim).await).await?.succeeded())
    }

    /// True, inside a transaction, while this leads.
    pub(crate) fn fence(&self) -> Compare {
        Compare::lease(self.etcd.key(KEY), CompareOp::Equal, self.lease)
    }

    pub(crate) async fn check(&self) -> Result<()> {
        match self.etcd.incumbent().await? {
            Some((_, incumbent)) if incumbent.lease == self.lease => Ok(()),
            _ => Err(deposed()),
        }
    }

    /// Renews the lease until it is lost, or may have been.
    pub(crate) async fn uphold(&self) -> Error {
        let failover = self.etcd.settings.failover;
        let mut expiry = Instant::now() + failover;
        let mut trouble = Code::Unavailable.because("its lease in etcd was not renewed in time");
        while Instant::now() < expiry {
            let sent = Instant::now();
            match timeout_at(expiry, self.renew()).await {
                Ok(Ok(())) => {
                    expiry = sent + failover;
                    sleep(failover / RENEWALS_PER_LEASE).await;
                }
                Ok(Err(error)) if error.code == Code::Stale => return error,
                Ok(Err(error)) => {
                    trouble = error;
                    sleep(RETRY_AFTER).await;
                }
                Err(_) => break,
            }
        }
        trouble
    }

    async fn renew(&self) -> Result<()> {
        self.check().await?;
        // Opening the stream renews once.
        self.etcd.call(async |mut client| client.lease_keep_alive(self.lease).await).await.map(drop)
    }

    /// Lets the next leader in at once. If this fails, the lease runs out by itself.
    pub(crate) async fn resign(&self) {
        drop(self.etcd.call(async |mut client| client.lease_revoke(self.lease).await).await);
    }
}

pub(crate) fn deposed() -> Error {
    Code::Stale.because("this coordinator has lost the lead")
}
