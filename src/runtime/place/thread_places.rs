//! Finds a thread's place by the present config, and closes and cleans it up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tracing::warn;

use super::{FoundPlace, Place, Places};
use crate::config::{AgentConfig, Folder, RunsIn};
use crate::conversation::{AgentLocation, AgentStart, SavedState, ThreadId};
use crate::host::CleanUp;
use crate::runtime::settings::CurrentSettings;
use crate::slack::causes;

const CLEAN_UP_TIMEOUT: Duration = Duration::from_mins(5);
/// How long the place may take to close after a clean-up that ran out of time.
const CLOSE_TIMEOUT: Duration = Duration::from_mins(2);

/// The places of all threads. Each error of its methods is a cause in words.
#[derive(Clone)]
pub struct ThreadPlaces {
    places: Arc<dyn Places>,
    settings: CurrentSettings,
    /// The thread whose folder is being cleaned up, if any. Nothing else may use that folder meanwhile.
    cleaning: watch::Sender<Option<ThreadId>>,
}

impl ThreadPlaces {
    pub fn new(places: Arc<dyn Places>, settings: CurrentSettings) -> Self {
        Self { places, settings, cleaning: watch::Sender::default() }
    }

    /// The place in which this agent works on this folder for the thread.
    pub fn for_agent(&self, thread: &ThreadId, agent: &str, folder: &Folder) -> Result<Arc<dyn Place>, String> {
        self.adjusted(thread, agent, folder, |_| {})
    }

    /// The place for the agent process that is about to start.
    pub fn for_start(&self, thread: &ThreadId, start: &AgentStart) -> Result<Arc<dyn Place>, String> {
        self.adjusted(thread, &start.agent, &start.folder, |agent| agent.permissions = start.permissions)
    }

    /// The place of the agent and the folder that the thread has. Its volume stays in the namespace where it was made.
    pub fn of_thread(&self, thread: &ThreadId, saved: &SavedState) -> Result<Arc<dyn Place>, String> {
        let settings = self.settings.get();
        let (agent, folder) = (settings.agent_name(&thread.channel, saved), settings.folder(&thread.channel, saved));
        self.adjusted(thread, agent, &folder, |AgentConfig { runs_in, .. }| {
            if let (RunsIn::Kubernetes(pod), Some(AgentLocation::Kubernetes { context, namespace })) =
                (runs_in, saved.location())
            {
                let cluster = &mut Arc::make_mut(pod).cluster;
                cluster.context.clone_from(context);
                cluster.namespace.clone_from(namespace);
            }
        })
    }

    /// A place that the config has left. It is only good for closing, for which the agent does not matter.
    pub fn former(&self, thread: &ThreadId, former: RunsIn) -> Result<Arc<dyn Place>, String> {
        let any_agent = &self.settings.get().config.defaults.agent;
        self.adjusted(thread, any_agent, &Folder::Scratch, |agent| agent.runs_in = former)
    }

    /// An agent's place, after `adjust` has changed that agent's config.
    fn adjusted(
        &self,
        thread: &ThreadId,
        agent: &str,
        folder: &Folder,
        adjust: impl FnOnce(&mut AgentConfig),
    ) -> Result<Arc<dyn Place>, String> {
        let config = &self.settings.get().config;
        let mut agent: AgentConfig =
            config.agents.get(agent).ok_or_else(|| causes::agent_not_configured(agent))?.clone();
        adjust(&mut agent);
        Ok(self.places.place(config, &agent, folder, thread))
    }

    /// The threads that have something in a cluster, whether or not the database knows of it.
    pub async fn list(&self) -> Vec<FoundPlace> {
        self.places.list(&self.settings.get().config).await
    }

    /// Closes the place of a thread that has no agent.
    pub async fn close(&self, thread: &ThreadId, saved: &SavedState) {
        // A clean-up closes the place itself when it is done.
        if self.is_being_cleaned(thread) {
            return;
        }
        let closing = async { self.of_thread(thread, saved)?.close().await.map_err(|error| error.to_string()) };
        if let Err(cause) = closing.await {
            warn!("the thread's site may still be open: {cause}");
        }
    }

    /// Keeps agents and fetches out of the thread's folder until the guard is dropped. One thread has it at a time.
    pub fn begin_clean_up(&self, thread: &ThreadId) -> CleanUpGuard<'_> {
        self.cleaning.send_replace(Some(thread.clone()));
        CleanUpGuard { cleaning: &self.cleaning }
    }

    /// Removes a thread's folder unless it holds unsaved work. Call [`Self::begin_clean_up`] first.
    pub async fn clean_up(&self, place: Result<Arc<dyn Place>, String>) -> Result<CleanUp, String> {
        let place = place?;
        let Ok(outcome) = timeout(CLEAN_UP_TIMEOUT, place.clean_up()).await else {
            // Nothing of the clean-up may still be at work when the folder is next used.
            let closed = timeout(CLOSE_TIMEOUT, place.close()).await;
            let rest = if let Ok(Ok(())) = closed { "" } else { ", and may still be running" };
            return Err(format!("it took longer than {}{rest}", humantime::format_duration(CLEAN_UP_TIMEOUT)));
        };
        outcome.map_err(|error| error.to_string())
    }

    pub fn is_being_cleaned(&self, thread: &ThreadId) -> bool {
        self.cleaning.borrow().as_ref() == Some(thread)
    }

    /// Waits until the thread's folder is free. No clean-up begins while the thread is in memory, so it then stays
    /// free.
    pub async fn clean_up_finished(&self, thread: &ThreadId) {
        _ = self.cleaning.subscribe().wait_for(|cleaned| cleaned.as_ref() != Some(thread)).await;
    }
}

/// Frees the folder that is being cleaned up when it is dropped.
pub struct CleanUpGuard<'a> {
    cleaning: &'a watch::Sender<Option<ThreadId>>,
}

impl Drop for CleanUpGuard<'_> {
    fn drop(&mut self) {
        self.cleaning.send_replace(None);
    }
}
