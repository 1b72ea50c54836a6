//! Where a thread's agent runs, and the errands that need that place but not the agent.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::bot::Bot;
use crate::config::{Agent, Config, Folder};
use crate::conversation::notice::Diff;
use crate::conversation::{File, Found, Saved, ThreadId, Wanted};
use crate::harness::{self, Harness};
use crate::process::{self, Plan, Site};
use crate::workspace::{self, CleanUp, Workspace};

const FETCH_TIMEOUT: Duration = Duration::from_mins(2);

pub struct Place {
    pub harness: Arc<dyn Harness>,
    pub site: Site,
    pub folder: Folder,
    pub workspace: Workspace,
}

/// `name` is the thread's, and safe as a file name.
pub fn site_for(config: &Config, agent: &Agent, folder: &Folder, name: &str) -> io::Result<Site> {
    let passed = harness::for_agent(agent).variables().iter().copied().chain(agent.pass_env.iter().map(String::as_str));
    let mut environment = process::base_environment(&config.environment, passed);
    environment.extend(workspace::git_environment(&config.git, &config.environment));
    environment.extend(agent.env.clone());
    Ok(Site::new(Plan {
        bot: bot_name(config),
        name: name.to_owned(),
        binary: process::own_binary()?,
        runs_in: agent.runs_in.clone(),
        workspaces: config.storage.workspaces.clone(),
        shared_folder: if let Folder::Shared(path) = folder { Some(path.clone()) } else { None },
        environment,
    }))
}

/// Tells this bot's processes and containers from another's. Only one bot at a time has the folder.
fn bot_name(config: &Config) -> String {
    let id = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, config.storage.dir.as_os_str().as_encoded_bytes());
    id.simple().to_string()[..12].to_owned()
}

/// Ends what an earlier run left, before anything new starts.
pub async fn sweep(config: &Config) {
    let places = config.agents.values().map(|agent| &agent.runs_in);
    let swept = match process::own_binary() {
        Ok(binary) => process::sweep(&bot_name(config), &binary, places).await.map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    if let Err(cause) = swept {
        warn!("processes of an earlier run may be left: {cause}");
    }
}

pub fn place(bot: &Bot, thread: &ThreadId, agent: &str) -> Result<Place, String> {
    let settings = bot.settings();
    let config = &settings.config;
    let (Some(agent), Some(harness)) = (config.agents.get(agent), settings.harnesses.get(agent).cloned()) else {
        return Err(format!("The config no longer has the agent {agent}."));
    };
    let (name, folder) = (thread.to_string(), config.channel(thread.channel.as_str()).folder.clone());
    let site = site_for(config, agent, &folder, &name)
        .map_err(|error| format!("Can't find turnwatch's own binary: {error}"))?;
    let workspace = Workspace::new(site.clone(), &folder, &config.git, &name, &bot.mirrors);
    Ok(Place { harness, site, folder, workspace })
}

fn place_of(bot: &Bot, thread: &ThreadId, saved: &Saved) -> Result<Place, String> {
    place(bot, thread, bot.settings().agent(&thread.channel, saved))
}

pub fn fetch(
    bot: &Bot,
    thread: &ThreadId,
    saved: &Saved,
    wanted: Wanted,
) -> impl Future<Output = Result<Found, String>> + use<> {
    let (place, limit) = (place_of(bot, thread, saved), bot.settings().config.limits.file_bytes);
    async move {
        let found = tokio::time::timeout(FETCH_TIMEOUT, look(&place?, wanted, limit)).await;
        found.map_err(|_| "the working folder did not answer in time".to_owned())?.map_err(|error| error.to_string())
    }
}

async fn look(place: &Place, wanted: Wanted, limit: u64) -> Result<Found, workspace::Error> {
    place.site.open().await?;
    Ok(match wanted {
        Wanted::File(path) => {
            let (name, bytes) = place.workspace.fetch(&path, limit).await?;
            Found::File(File { name, bytes: bytes.into() })
        }
        Wanted::Picture(path) => {
            let (name, bytes) = place.workspace.fetch_picture(&path, limit).await?;
            Found::File(File { name, bytes: bytes.into() })
        }
        Wanted::Diff => Found::Diff(match place.workspace.diff(limit).await? {
            workspace::Diff::NoRepository => Diff::NoRepository,
            workspace::Diff::Unchanged => Diff::Unchanged,
            workspace::Diff::Changed { summary, patch } => {
                Diff::Changed { summary, patch: patch.map(|patch| String::from_utf8_lossy(&patch).into_owned()) }
            }
        }),
    })
}

pub async fn close(bot: &Bot, thread: &ThreadId, saved: &Saved) {
    let closing = async { place_of(bot, thread, saved)?.site.close().await.map_err(|error| error.to_string()) };
    if let Err(cause) = closing.await {
        warn!("the thread's site may still be open: {cause}");
    }
}

pub async fn clean_up(bot: &Bot, thread: &ThreadId, saved: &Saved) {
    if !saved.has_had_an_agent() {
        return;
    }
    let cleaning =
        async { place_of(bot, thread, saved)?.workspace.clean_up().await.map_err(|error| error.to_string()) };
    match cleaning.await {
        Ok(CleanUp::Removed) => info!("removed the thread's folder"),
        Ok(CleanUp::Kept(unsaved)) => info!("kept the thread's folder: {unsaved}"),
        Err(cause) => warn!("kept the thread's folder, which can't be checked: {cause}"),
    }
}
