//! Keeps what the bot knows of its database's health up to date.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::sleep;
use tracing::debug;

use crate::clock::now;
use crate::store::{self, Change, DatabaseHealth, Flag, Store};

/// How soon after a failed read the whole database is read, to see whether the cause has passed.
const RECHECK_AFTER: Duration = Duration::from_secs(5);
/// How often a database that can't be written is tried again.
const PROBE_EVERY: Duration = Duration::from_secs(2);

/// Reads the whole database at the start, so that damage shows before a thread meets it, and again after a failed read.
pub async fn check_database(store: Store, dir: PathBuf) {
    let mut health = store.read().health();
    loop {
        let dir = dir.clone();
        let Ok(outcome) = tokio::task::spawn_blocking(move || store::check(&dir)).await else { return };
        store.read().record_check(outcome.as_ref().err());
        if health.wait_for(|health| *health == DatabaseHealth::Unreadable).await.is_err() {
            return;
        }
        sleep(RECHECK_AFTER).await;
    }
}

/// Finds out when a failed disk works again. Readiness follows the last commit, and an idle bot makes none.
pub async fn probe_failed_disk(store: Store) {
    let mut writable = store.writable();
    while writable.wait_for(|writable| !writable).await.is_ok() {
        sleep(PROBE_EVERY).await;
        if let Err(error) = store.commit(Change::Flag(Flag::Probe, Some(now()))).await {
            debug!("the database still can't be written: {error}");
        }
    }
}
