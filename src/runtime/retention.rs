//! Removes what is older than the config's `storage.retention`.
//!
//! A quiet thread is removed in two stages. After `storage.retention` it loses its text and its folder, and after twice
//! that its row, and so its session. Both happen here and not in the thread's own task, which stays free for its mail.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;
use tracing::{Instrument, info, info_span, warn};

use super::place::{FoundPlace, ThreadPlaces};
use super::settings::CurrentSettings;
use super::threads::Threads;
use crate::clock::now;
use crate::config::Folder;
use crate::conversation::{AgentLocation, ThreadId, Time};
use crate::host::CleanUp;
use crate::store::{self, Change, QuietThread, RetentionAction, Store};

const PRUNE_EVERY: Duration = Duration::from_hours(1);
/// How long the first round waits, so that it does not slow a start.
const FIRST_PRUNE_AFTER: Duration = Duration::from_secs(10);
/// Threads that are tidied already are looked at in one round of this many, since each look can start a container.
const ROUNDS_PER_DAY: u64 = 24;

/// Prunes old history, and tidies and deletes quiet threads.
pub struct Retention {
    store: Store,
    settings: CurrentSettings,
    threads: Threads,
    places: ThreadPlaces,
    /// The volumes in a cluster that were found to hold unsaved work. One only changes with its thread, and each look
    /// costs a pod, so this run does not look again until then.
    kept_volumes: BTreeMap<ThreadId, KeptVolume>,
}

/// What was known of a thread when its volume was kept.
#[derive(PartialEq, Eq)]
enum KeptVolume {
    /// The database did not have the thread.
    Stray,
    /// The thread was last active then.
    QuietSince(Time),
}

impl Retention {
    pub fn new(store: Store, settings: CurrentSettings, threads: Threads, places: ThreadPlaces) -> Self {
        Self { store, settings, threads, places, kept_volumes: BTreeMap::new() }
    }

    /// Prunes once an hour, for ever.
    pub async fn run(mut self) {
        sleep(FIRST_PRUNE_AFTER).await;
        for round in 0.. {
            let is_daily = round % ROUNDS_PER_DAY == 0;
            for found in self.places.list().await {
                let span = info_span!("thread", thread = %found.thread);
                if let Err(cause) = self.remove_if_stray(&found, is_daily).instrument(span).await {
                    warn!(thread = %found.thread, "its pod or its claim will be looked at again, since {cause}");
                }
            }
            if let Err(error) = self.prune(is_daily).await {
                warn!("old history is kept for now: {error}");
            }
            sleep(PRUNE_EVERY).await;
        }
    }

    /// Prunes old history, and then each quiet thread. Those that are tidied already count only `with_tidied`.
    async fn prune(&mut self, with_tidied: bool) -> store::Result<()> {
        let settings = self.settings.get();
        let retention = settings.config.storage.retention;
        let before = now().before(retention);
        // Without its row, only its age keeps a thread's old message from running again when someone edits it.
        let delete_before = now().before((2 * retention).max(settings.config.limits.stale_message));
        while self.store.commit(Change::Prune(before)).await?.pruned > 0 {}

        let mut last = None;
        loop {
            let mut page = self.store.read().quiet_threads(before, with_tidied, last.as_ref())?;
            for quiet in &page {
                let span = info_span!("thread", thread = %quiet.thread);
                if let Err(error) = self.prune_thread(quiet, delete_before).instrument(span).await {
                    warn!(thread = %quiet.thread, "the thread will be tidied later, since {error}");
                }
            }
            last = page.pop();
            if last.is_none() {
                return Ok(());
            }
            tokio::task::yield_now().await;
        }
    }

    /// Closes a place that its thread does not use. If the database has no such thread, as after a backup was restored,
    /// `with_folder` cleans its folder up too.
    async fn remove_if_stray(&mut self, found: &FoundPlace, with_folder: bool) -> Result<(), String> {
        let FoundPlace { thread, agent, is_open } = found;
        let is_known = self.store.read().has_thread(thread).map_err(|error| error.to_string())?;
        let cleans_up = with_folder && !is_known && !self.kept_volumes.contains_key(thread);
        if !(*is_open || cleans_up) || self.threads.is_live(thread) {
            return Ok(());
        }
        // While the bot shuts down, a thread that is no longer in memory can still have a host.
        let stored = self.store.read().thread(thread).map_err(|error| error.to_string())?;
        if stored.is_some_and(|stored| stored.saved.has_host()) {
            return Ok(());
        }
        let _guard = self.places.begin_clean_up(thread);
        let place = self.places.for_agent(thread, agent, &Folder::Scratch);
        if !cleans_up {
            return place?.close().await.map_err(|error| error.to_string());
        }
        match self.places.clean_up(place).await? {
            CleanUp::Removed => info!("removed the folder of a thread that the database does not have"),
            CleanUp::Kept(unsaved) => {
                warn!("kept the folder of a thread that the database does not have: {unsaved}");
                self.kept_volumes.insert(thread.clone(), KeptVolume::Stray);
            }
        }
        Ok(())
    }

    /// Does whatever is due for one thread. What fails is due again in a later round.
    async fn prune_thread(&mut self, quiet: &QuietThread, delete_before: Time) -> store::Result<()> {
        let thread = &quiet.thread;
        if self.threads.is_live(thread) || !self.store.read().is_still_quiet(quiet)? {
            return Ok(());
        }
        let Some(stored) = self.store.read().thread(thread)? else { return Ok(()) };
        let _guard = self.places.begin_clean_up(thread);
        let commit = |action| self.store.commit(Change::Retention(quiet.clone(), action));

        let mut saved = stored.saved.clone();
        saved.forget();
        if saved != stored.saved {
            commit(RetentionAction::Forget(Box::new(saved.clone()))).await?;
        }

        let is_expired = quiet.at < delete_before;
        let is_known_to_be_kept = self.kept_volumes.get(thread) == Some(&KeptVolume::QuietSince(quiet.at));
        if quiet.tidied && (!is_expired || is_known_to_be_kept) {
            return Ok(());
        }
        let mut has_folder = saved.has_had_an_agent();
        if has_folder {
            match self.places.clean_up(self.places.of_thread(thread, &saved)).await {
                Ok(CleanUp::Removed) => {
                    info!("removed the thread's folder");
                    self.kept_volumes.remove(thread);
                    has_folder = false;
                }
                Ok(CleanUp::Kept(unsaved)) => {
                    info!("kept the thread's folder: {unsaved}");
                    if let Some(AgentLocation::Kubernetes { .. }) = saved.location() {
                        self.kept_volumes.insert(thread.clone(), KeptVolume::QuietSince(quiet.at));
                    }
                }
                Err(cause) => {
                    warn!("the thread's folder could not be cleaned up, which will be tried again: {cause}");
                    return Ok(());
                }
            }
        }
        commit(RetentionAction::Tidied).await?;
        // The row is all that leads to a folder, so it stays for as long as the folder does.
        if is_expired && !has_folder && !self.threads.is_live(thread) {
            commit(RetentionAction::Delete).await?;
        }
        Ok(())
    }
}
