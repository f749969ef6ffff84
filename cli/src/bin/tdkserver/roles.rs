//! Turns flags into what a coordinator and a worker start from.

use std::path::Path;
use std::time::Duration;

use tabletide_common::backoff::Backoff;
use tabletide_common::{Code, Result, Secret};
use tabletide_coordinator::{Config, Etcd, EtcdSettings, Leader};
use tabletide_table::Store;

use crate::flags::{Capacity, Membership, Node, Upkeep};
use crate::secrets::Secrets;
use crate::systems::descriptors;

impl Node {
    pub(crate) async fn open_store(&self, location: &str, scratch: &Path) -> Result<Store> {
        Store::open(location, &scratch.join("cache"), self.cache_size.as_u64()).await
    }

    pub(crate) fn coordinator(
        &self,
        upkeep: &Upkeep,
        Secrets { admin_token, worker_token, secret_key }: Secrets,
        store: Store,
        address: Leader,
        failover: Duration,
    ) -> Config {
        Config {
            store,
            descriptors: descriptors(),
            address,
            admin_token,
            worker_token,
            secret_key,
            backoff: Backoff { min: self.backoff_min_secs, max: self.backoff_max_secs },
            failover,
            checkpoint_records: upkeep.checkpoint_records,
            keep_checkpoints: upkeep.keep_checkpoints_secs,
            upkeep_every: upkeep.upkeep_secs,
            grace: upkeep.grace_secs,
        }
    }
}

impl Capacity {
    pub(crate) fn slots(&self) -> u32 {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        // With one, a long run would hold up every stream.
        self.slots.unwrap_or(cores.max(2))
    }
}

impl Membership {
    pub(crate) fn failover(&self) -> Duration {
        Duration::from_secs(self.failover_secs)
    }

    pub(crate) fn connect(&self, compacts: bool) -> Result<Etcd> {
        let password = || match std::env::var("TDK_ETCD_PASSWORD") {
            Ok(password) => Ok(Secret::new(password.trim_end_matches('\n').to_owned())),
            Err(_) => Err(Code::InvalidArgument.because("--etcd-user needs TDK_ETCD_PASSWORD")),
        };
        let login = self.etcd_user.clone().map(|user| password().map(|password| (user, password)));
        Etcd::new(EtcdSettings {
            urls: self.etcd.iter().map(|url| url.trim().to_owned()).collect(),
            prefix: self.etcd_prefix.clone(),
            ca: self.etcd_ca.clone(),
            identity: self.etcd_cert.clone().zip(self.etcd_key.clone()),
            login: login.transpose()?,
            failover: self.failover(),
            compacts,
        })
    }
}
