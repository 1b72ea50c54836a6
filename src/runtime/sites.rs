//! Where a thread's agent runs, and the errands that need that place but not the agent.

use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

use super::bot::Bot;
use super::place::Place;
use crate::config::Folder;
use crate::conversation::{SavedState, ThreadId};
use crate::workspace::CleanUp;

const CLOSE_TIMEOUT: Duration = Duration::from_mins(2);
const CLEAN_UP_TIMEOUT: Duration = Duration::from_mins(5);

pub fn place(bot: &Bot, thread: &ThreadId, agent: &str, folder: &Folder) -> Result<Arc<dyn Place>, String> {
    let settings = bot.settings();
    let config = &settings.config;
    let Some(agent) = config.agents.get(agent) else {
        return Err(format!("The config no longer has the agent {agent}."));
    };
    bot.places.place(config, agent, folder, thread)
}

pub fn place_of(bot: &Bot, thread: &ThreadId, saved: &SavedState) -> Result<Arc<dyn Place>, String> {
    let settings = bot.settings();
    let folder = saved.folder(settings.config.channel(thread.channel.as_str()), &settings.configured);
    place(bot, thread, settings.agent(&thread.channel, saved), &folder)
}

pub async fn close(bot: &Bot, thread: &ThreadId, saved: &SavedState) {
    // A clean-up closes the place itself when it is done.
    if bot.cleaning.is_under_way(thread) {
        return;
    }
    let closing = async { place_of(bot, thread, saved)?.close().await.map_err(|error| error.to_string()) };
    if let Err(cause) = closing.await {
        warn!("the thread's site may still be open: {cause}");
    }
}

/// Removes the thread's folder unless it holds unsaved work. Gives nothing for a thread that never had one.
pub async fn clean_up(bot: &Bot, thread: &ThreadId, saved: &SavedState) -> Result<Option<CleanUp>, String> {
    if !saved.has_had_an_agent() {
        return Ok(None);
    }
    let place = place_of(bot, thread, saved)?;
    let Ok(outcome) = tokio::time::timeout(CLEAN_UP_TIMEOUT, place.clean_up()).await else {
        // Nothing of it may still be at work when the folder is next used.
        let closed = tokio::time::timeout(CLOSE_TIMEOUT, place.close()).await;
        let rest = if let Ok(Ok(())) = closed { "" } else { ", and may still be running" };
        return Err(format!("it took longer than {}{rest}", humantime::format_duration(CLEAN_UP_TIMEOUT)));
    };
    outcome.map(Some).map_err(|error| error.to_string())
}
