//! What the bot does by the clock: retention, and finding out when a failed disk works again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;
use tracing::{debug, warn};

use super::bot::Bot;
use super::threads::Mail;
use crate::clock::now;
use crate::store::{self, Change, Mark};

const PRUNE_EVERY: Duration = Duration::from_hours(1);
/// So that a start is not slowed by it.
const FIRST_PRUNE: Duration = Duration::from_secs(10);
const PROBE_EVERY: Duration = Duration::from_secs(2);

pub async fn prune(bot: Arc<Bot>) {
    sleep(FIRST_PRUNE).await;
    loop {
        if let Err(error) = prune_once(&bot).await {
            warn!("old history is kept for now: {error}");
        }
        sleep(PRUNE_EVERY).await;
    }
}

async fn prune_once(bot: &Arc<Bot>) -> store::Result<()> {
    let before = now().before(bot.settings().config.storage.retention);
    while bot.store.commit(Change::Prune(before)).await?.pruned > 0 {}
    let mut last = Vec::new();
    loop {
        let threads = bot.store.read().untidied_threads(before)?;
        if threads.is_empty() || threads == last {
            return Ok(());
        }
        for thread in &threads {
            let (done, dropped) = oneshot::channel();
            bot.send(thread, Mail::Tidy(done));
            _ = dropped.await;
        }
        last = threads;
    }
}

/// Readiness follows the last commit, and an idle bot makes none.
pub async fn probe_store(bot: Arc<Bot>) {
    let mut writable = bot.store.writable();
    while writable.wait_for(|writable| !writable).await.is_ok() {
        sleep(PROBE_EVERY).await;
        if let Err(error) = bot.store.commit(Change::Mark(Mark::Probe, Some(now()))).await {
            debug!("the database still can't be written: {error}");
        }
    }
}
