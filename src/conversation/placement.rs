//! What a thread began with: its folder, its agent and where that runs. The config can change all three under it.
//!
//! A thread keeps what it can, and is told of the rest.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::notice::{ConfigChange, Notice};
use super::state::SavedState;
use super::transition::Transition;
use crate::config::{ChannelConfig, Folder, Repository};

/// Where a thread's work is. It is fixed at the first start of an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Placement {
    folder: PlacedFolder,
    agent: AgentSetup,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum PlacedFolder {
    Scratch,
    Shared { path: PathBuf },
    Clone { source: String },
}

/// What a thread has to know of an agent in the config, to notice that it has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentSetup {
    /// The same for two agents of the same kind and command.
    pub program: String,
    pub runs_in: AgentLocation,
}

/// Where an agent runs, as far as that decides which files it finds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AgentLocation {
    #[default]
    Container,
    Local {
        user: Option<String>,
        /// `storage.workspaces`
        workspaces: PathBuf,
    },
}

/// What the whole config offers.
#[derive(Clone, Debug, Default)]
pub struct ConfigSummary {
    /// By name.
    pub agents: BTreeMap<String, AgentSetup>,
    /// Of every channel.
    pub folders: Vec<Folder>,
}

impl PlacedFolder {
    fn of(folder: &Folder) -> Self {
        match folder {
            Folder::Scratch => Self::Scratch,
            Folder::Shared(path) => Self::Shared { path: path.clone() },
            Folder::Clone(repository) => Self::Clone { source: without_credentials(&repository.source) },
        }
    }
}

/// A password in a repository's address is not ours to store, and the repository stays the same when it changes.
fn without_credentials(source: &str) -> String {
    match url::Url::parse(source) {
        Ok(mut url) if url.scheme().starts_with("http") => {
            _ = url.set_username("");
            _ = url.set_password(None);
            url.into()
        }
        _ => source.to_owned(),
    }
}

/// Whether an agent that moves leaves files behind. A shared folder does not lie under `storage.workspaces`.
fn loses_files(folder: &PlacedFolder, old: &AgentLocation, new: &AgentLocation) -> bool {
    match (folder, old, new) {
        (
            PlacedFolder::Shared { .. },
            AgentLocation::Local { user: old, .. },
            AgentLocation::Local { user: new, .. },
        ) => old != new,
        _ => old != new,
    }
}

impl SavedState {
    /// The thread's folder: the one that it began with, or the channel's if it has not begun.
    pub fn folder(&self, channel: &ChannelConfig, configured: &ConfigSummary) -> Folder {
        let Some(home) = &self.home else { return channel.folder.clone() };
        let mut offered = std::iter::once(&channel.folder).chain(&configured.folders);
        offered.find(|folder| PlacedFolder::of(folder) == home.folder).cloned().unwrap_or_else(|| match &home.folder {
            PlacedFolder::Scratch => Folder::Scratch,
            PlacedFolder::Shared { path } => Folder::Shared(path.clone()),
            PlacedFolder::Clone { source } => {
                Folder::Clone(Repository { source: source.clone(), base: None, setup: None })
            }
        })
    }
}

impl Transition<'_> {
    /// Goes on under its new name with an agent that the config has renamed.
    pub(super) fn follow_renamed_agent(&mut self) {
        let agents = &self.policy.configured.agents;
        let (Some(old), Some(home)) = (&self.saved.agent, &self.saved.home) else { return };
        if agents.contains_key(old) || self.saved.turn.is_none() {
            return;
        }
        let mut choices = std::iter::once(&self.policy.channel.agent).chain(&self.policy.channel.agents);
        if let Some(new) = choices.find(|name| agents.get(*name) == Some(&home.agent)) {
            self.post(Notice::ConfigChanged(ConfigChange::AgentRenamed { old: old.clone(), new: new.clone() }));
            self.saved.agent = Some(new.clone());
        }
    }

    /// Fixes the thread's agent and folder while no agent runs, and says what it can't keep of those that it had.
    pub(super) fn settle_home(&mut self) {
        let agent = self.agent_name().to_owned();
        if let Some(old) = self.saved.agent.replace(agent.clone()).filter(|old| *old != agent) {
            self.post(Notice::ConfigChanged(ConfigChange::AgentRemoved { old, new: agent.clone() }));
            self.saved.model = None;
            self.replace_session();
        }
        let setup = self.policy.configured.agents.get(&agent).cloned().unwrap_or_default();
        let channels_folder = PlacedFolder::of(&self.policy.channel.folder);
        let Some(old) = self.saved.home.take() else {
            self.saved.home = Some(Placement { folder: channels_folder, agent: setup });
            return;
        };
        let folder = match &old.folder {
            // Whoever takes a folder out of the config means agents to work there no more.
            PlacedFolder::Shared { path } if !self.is_offered(&old.folder) => {
                self.post(Notice::ConfigChanged(ConfigChange::FolderRemoved { old: path.clone() }));
                self.replace_session();
                self.saved.allowed.clear();
                channels_folder
            }
            kept => kept.clone(),
        };
        if loses_files(&folder, &old.agent.runs_in, &setup.runs_in) {
            let (old, new) = (old.agent.runs_in, setup.runs_in.clone());
            self.post(Notice::ConfigChanged(ConfigChange::Relocated { old, new }));
        }
        self.saved.home = Some(Placement { folder, agent: setup });
    }

    fn is_offered(&self, folder: &PlacedFolder) -> bool {
        let mut offered = std::iter::once(&self.policy.channel.folder).chain(&self.policy.configured.folders);
        offered.any(|offered| PlacedFolder::of(offered) == *folder)
    }
}
