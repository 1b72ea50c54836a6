//! The places that `turnwatch run` uses: real processes and folders, on this machine or wherever `runs_in` says.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tracing::warn;

use super::place::{Place, PlaceFuture, Places};
use crate::config::{AgentConfig, Config, Folder};
use crate::conversation::agent::AgentExit;
use crate::conversation::{AgentStart, ThreadId};
use crate::harness::{self, Harness, Launch, Link};
use crate::process::{self, FileSource, Sink, Site, SiteSpec};
use crate::slack::causes;
use crate::store::{BotIdentity, Store};
use crate::workspace::{self, CleanUp, FolderDiff, Mirrors, Workspace};

/// Gives each thread a real site and folder.
pub struct RealPlaces {
    /// Makes the harness of an agent. Tests pass their own.
    harness_for: fn(&AgentConfig) -> Arc<dyn Harness>,
    identity: BotIdentity,
    mirrors: Mirrors,
}

impl RealPlaces {
    pub fn new(harness_for: fn(&AgentConfig) -> Arc<dyn Harness>, identity: BotIdentity) -> Self {
        Self { harness_for, identity, mirrors: Mirrors::default() }
    }
}

impl Places for RealPlaces {
    fn harness(&self, agent: &AgentConfig) -> Arc<dyn Harness> {
        (self.harness_for)(agent)
    }

    fn place(
        &self,
        config: &Config,
        agent: &AgentConfig,
        folder: &Folder,
        thread: &ThreadId,
    ) -> Result<Arc<dyn Place>, String> {
        let name = thread.to_string();
        let spec = site_spec(config, agent, folder, &self.identity.id, &name).map_err(causes::own_binary_not_found)?;
        let site = Site::new(SiteSpec { volume_bot: Some(self.identity.volume_id(thread).to_owned()), ..spec });
        let workspace = Workspace::new(site.clone(), folder, &config.git, &name, &self.mirrors);
        let own_clone = matches!(folder, Folder::Clone(_));
        Ok(Arc::new(RealPlace { harness: self.harness(agent), site, workspace, own_clone }))
    }
}

/// One thread's site, folder and harness.
struct RealPlace {
    harness: Arc<dyn Harness>,
    site: Site,
    workspace: Workspace,
    /// The folder is this thread's own clone.
    own_clone: bool,
}

impl Place for RealPlace {
    fn prepare<'a>(&'a self, progress: &'a (dyn Fn(&str) + Send + Sync)) -> PlaceFuture<'a, ()> {
        Box::pin(self.workspace.prepare(progress))
    }

    fn run(&self, start: AgentStart, link: Link) -> BoxFuture<'static, AgentExit> {
        let AgentStart { model, session, inquire, .. } = start;
        self.harness.run(Launch { site: self.site.clone(), session, inquire, model, own_clone: self.own_clone }, link)
    }

    fn attach<'a>(&'a self, unique: &'a str, name: &'a str, content: FileSource) -> PlaceFuture<'a, PathBuf> {
        Box::pin(self.workspace.attach(unique, name, content))
    }

    fn fetch<'a>(&'a self, path: &'a str, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String> {
        Box::pin(self.workspace.fetch(path, sink, limit))
    }

    fn fetch_picture<'a>(&'a self, path: &'a Path, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String> {
        Box::pin(self.workspace.fetch_picture(path, sink, limit))
    }

    fn diff<'a>(&'a self, patch: Sink<'a>, limit: u64) -> PlaceFuture<'a, FolderDiff> {
        Box::pin(self.workspace.diff(patch, limit))
    }

    fn close(&self) -> PlaceFuture<'_, ()> {
        Box::pin(async { Ok(self.site.close().await?) })
    }

    fn clean_up(&self) -> PlaceFuture<'_, CleanUp> {
        Box::pin(self.workspace.clean_up())
    }
}

/// Describes a site of the bot with the id `bot`. `name` is the thread's, and safe as a file name.
pub fn site_spec(config: &Config, agent: &AgentConfig, folder: &Folder, bot: &str, name: &str) -> io::Result<SiteSpec> {
    let passed = harness::for_agent(agent).variables().iter().copied().chain(agent.pass_env.iter().map(String::as_str));
    let mut environment = process::base_environment(&config.environment, passed);
    environment.extend(workspace::git_environment(&config.git, &config.environment));
    environment.extend(agent.env.clone());
    Ok(SiteSpec {
        bot: bot.to_owned(),
        volume_bot: None,
        name: name.to_owned(),
        binary: process::own_binary()?,
        runs_in: agent.runs_in.clone(),
        workspaces: config.storage.workspaces.clone(),
        shared_folder: if let Folder::Shared(path) = folder { Some(path.clone()) } else { None },
        environment,
    })
}

/// Ends the processes and containers that an earlier run left. Call it before anything new starts.
pub async fn sweep(config: &Config, identity: &BotIdentity, store: &Store) {
    let binary = match process::own_binary() {
        Ok(binary) => binary,
        Err(error) => return warn!("processes of an earlier run may be left: {error}"),
    };
    let places = config.agents.values().map(|agent| &agent.runs_in);
    let mut swept = process::sweep(&identity.id, &binary, places.clone()).await;
    if let Some(former) = &identity.former {
        // Another bot may have had the same id, so only this database's threads count.
        let is_ours = |name: &str| name.parse().is_ok_and(|thread| store.read().has_thread(&thread).unwrap_or(false));
        swept = swept.and(process::sweep_sites(&former.id, &binary, places, &is_ours).await);
    }
    if let Err(error) = swept {
        warn!("processes of an earlier run may be left: {error}");
    }
}
