//! What the bot does by the clock: retention, and finding out when a failed disk works again.
//!
//! A quiet thread is let go of in two steps. After `storage.retention` it loses its text and its folder, and after twice
//! that its row, and so its session. Both happen here and not in the thread's own task, which stays free for its mail.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{Instrument, debug, info, info_span, warn};

use super::bot::Bot;
use super::sites;
use crate::clock::now;
use crate::conversation::{ThreadId, Time};
use crate::store::{self, Change, Flag, QuietThread, RetentionAction};
use crate::workspace::CleanUp;

const PRUNE_EVERY: Duration = Duration::from_hours(1);
/// So that a start is not slowed by it.
const FIRST_PRUNE: Duration = Duration::from_secs(10);
/// Threads that are tidied already are looked at in one round of this many, since each look can start a container.
const ROUNDS_PER_DAY: u64 = 24;
const PROBE_EVERY: Duration = Duration::from_secs(2);

/// The thread whose folder is being cleaned up, if any. Nothing else may use that folder meanwhile.
#[derive(Default)]
pub struct Cleaning(watch::Sender<Option<ThreadId>>);

impl Cleaning {
    pub fn is_under_way(&self, thread: &ThreadId) -> bool {
        self.0.borrow().as_ref() == Some(thread)
    }

    /// Waits until the thread's folder is free. No clean-up begins while the thread is in memory, so it then stays free.
    pub fn finished(&self, thread: &ThreadId) -> impl Future<Output = ()> + use<> {
        let mut cleaning = self.0.subscribe();
        let thread = thread.clone();
        async move { _ = cleaning.wait_for(|cleaned| cleaned.as_ref() != Some(&thread)).await }
    }

    fn begin(&self, thread: &ThreadId) -> CleaningGuard<'_> {
        self.0.send_replace(Some(thread.clone()));
        CleaningGuard(self)
    }
}

/// Frees the folder when it is dropped.
struct CleaningGuard<'a>(&'a Cleaning);

impl Drop for CleaningGuard<'_> {
    fn drop(&mut self) {
        self.0.0.send_replace(None);
    }
}

pub async fn prune(bot: Arc<Bot>) {
    sleep(FIRST_PRUNE).await;
    for round in 0.. {
        if let Err(error) = prune_once(&bot, round % ROUNDS_PER_DAY == 0).await {
            warn!("old history is kept for now: {error}");
        }
        sleep(PRUNE_EVERY).await;
    }
}

async fn prune_once(bot: &Bot, with_tidied: bool) -> store::Result<()> {
    let settings = bot.settings();
    let retention = settings.config.storage.retention;
    let before = now().before(retention);
    // Without its row, only its age keeps a thread's old message from running again when someone edits it.
    let delete_before = now().before((2 * retention).max(settings.config.limits.stale_message));
    while bot.store.commit(Change::Prune(before)).await?.pruned > 0 {}

    let mut last = None;
    loop {
        let mut threads = bot.store.read().quiet_threads(before, with_tidied, last.as_ref())?;
        for quiet in &threads {
            let span = info_span!("thread", thread = %quiet.thread);
            if let Err(error) = let_go(bot, quiet, delete_before).instrument(span).await {
                warn!(thread = %quiet.thread, "the thread will be tidied later, since {error}");
            }
        }
        last = threads.pop();
        if last.is_none() {
            return Ok(());
        }
        tokio::task::yield_now().await;
    }
}

/// Takes whichever steps are due for one thread. A step that fails is due again in a later round.
async fn let_go(bot: &Bot, quiet: &QuietThread, delete_before: Time) -> store::Result<()> {
    let thread = &quiet.thread;
    if bot.threads.is_live(thread) || !bot.store.read().is_still_quiet(quiet)? {
        return Ok(());
    }
    let Some(stored) = bot.store.read().thread(thread)? else { return Ok(()) };
    let _cleaning = bot.cleaning.begin(thread);
    let commit = |step| bot.store.commit(Change::Retention(quiet.clone(), step));

    let mut saved = stored.saved.clone();
    saved.forget();
    if saved != stored.saved {
        commit(RetentionAction::Forget(Box::new(saved.clone()))).await?;
    }

    let is_expired = quiet.at < delete_before;
    if quiet.tidied && !is_expired {
        return Ok(());
    }
    // The row is all that leads to a folder, so it stays for as long as the folder does.
    let is_folder_gone = match sites::clean_up(bot, thread, &saved).await {
        Ok(None) => true,
        Ok(Some(CleanUp::Removed)) => {
            info!("removed the thread's folder");
            true
        }
        Ok(Some(CleanUp::Kept(unsaved))) => {
            info!("kept the thread's folder: {unsaved}");
            false
        }
        Err(cause) => {
            warn!("the thread's folder could not be cleaned up, which will be tried again: {cause}");
            return Ok(());
        }
    };
    commit(RetentionAction::Tidied).await?;
    if is_expired && is_folder_gone && !bot.threads.is_live(thread) {
        commit(RetentionAction::Delete).await?;
    }
    Ok(())
}

/// Readiness follows the last commit, and an idle bot makes none.
pub async fn probe_store(bot: Arc<Bot>) {
    let mut writable = bot.store.writable();
    while writable.wait_for(|writable| !writable).await.is_ok() {
        sleep(PROBE_EVERY).await;
        if let Err(error) = bot.store.commit(Change::Flag(Flag::Probe, Some(now()))).await {
            debug!("the database still can't be written: {error}");
        }
    }
}
