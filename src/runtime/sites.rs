//! Where a thread's agent runs, and the errands that need that place but not the agent.

use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

use super::bot::Bot;
use super::place::Place;
use crate::conversation::notice::Diff;
use crate::conversation::{File, Found, Saved, ThreadId, Wanted};
use crate::workspace::{self, CleanUp};

const FETCH_TIMEOUT: Duration = Duration::from_mins(2);
const CLEAN_UP_TIMEOUT: Duration = Duration::from_mins(5);

pub fn place(bot: &Bot, thread: &ThreadId, agent: &str) -> Result<Arc<dyn Place>, String> {
    let settings = bot.settings();
    let config = &settings.config;
    let Some(agent) = config.agents.get(agent) else {
        return Err(format!("The config no longer has the agent {agent}."));
    };
    bot.places.place(config, agent, &config.channel(thread.channel.as_str()).folder, thread)
}

fn place_of(bot: &Bot, thread: &ThreadId, saved: &Saved) -> Result<Arc<dyn Place>, String> {
    place(bot, thread, bot.settings().agent(&thread.channel, saved))
}

pub fn fetch(
    bot: &Bot,
    thread: &ThreadId,
    saved: &Saved,
    wanted: Wanted,
) -> impl Future<Output = Result<Found, String>> + use<> {
    let (place, limit) = (place_of(bot, thread, saved), bot.settings().config.limits.file_bytes);
    let cleaned_up = bot.cleaning.finished(thread);
    async move {
        cleaned_up.await;
        let found = crate::clock::awake_timeout(FETCH_TIMEOUT, look(&*place?, wanted, limit)).await;
        found.map_err(|_| "the working folder did not answer in time".to_owned())?.map_err(|error| error.to_string())
    }
}

async fn look(place: &dyn Place, wanted: Wanted, limit: u64) -> Result<Found, workspace::Error> {
    Ok(match wanted {
        Wanted::File(path) => {
            let (name, bytes) = place.fetch(&path, limit).await?;
            Found::File(File { name, bytes: bytes.into() })
        }
        Wanted::Picture(path) => {
            let (name, bytes) = place.fetch_picture(&path, limit).await?;
            Found::File(File { name, bytes: bytes.into() })
        }
        Wanted::Diff => Found::Diff(match place.diff(limit).await? {
            workspace::Diff::NoRepository => Diff::NoRepository,
            workspace::Diff::Unchanged => Diff::Unchanged,
            workspace::Diff::Changed { summary, patch } => {
                Diff::Changed { summary, patch: patch.map(|patch| String::from_utf8_lossy(&patch).into_owned()) }
            }
        }),
    })
}

pub async fn close(bot: &Bot, thread: &ThreadId, saved: &Saved) {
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
pub async fn clean_up(bot: &Bot, thread: &ThreadId, saved: &Saved) -> Result<Option<CleanUp>, String> {
    if !saved.has_had_an_agent() {
        return Ok(None);
    }
    let place = place_of(bot, thread, saved)?;
    let Ok(outcome) = tokio::time::timeout(CLEAN_UP_TIMEOUT, place.clean_up()).await else {
        // Nothing of it may still be at work when the folder is next used.
        let closed = tokio::time::timeout(FETCH_TIMEOUT, place.close()).await;
        let rest = if let Ok(Ok(())) = closed { "" } else { ", and may still be running" };
        return Err(format!("it took longer than {}{rest}", humantime::format_duration(CLEAN_UP_TIMEOUT)));
    };
    outcome.map(Some).map_err(|error| error.to_string())
}
