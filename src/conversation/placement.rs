//! What a thread began with: its folder, its agent and where that runs. The config can change all three later.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{
    ChannelConfig, ClusterAddress, ContainerConfig, Folder, KubernetesConfig, Limits, Permissions, Repository, RunsIn,
};

/// How long an agent in a pod outlives the bot, unless the config says otherwise.
const POD_LEASE: Duration = Duration::from_mins(10);

/// Where a thread's work is. It is fixed at the first start of an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Placement {
    #[serde(rename = "folder")]
    pub folder: PlacedFolder,
    #[serde(rename = "agent")]
    pub agent: AgentSetup,
}

/// As much of a thread's [`Folder`] as identifies it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlacedFolder {
    #[serde(rename = "scratch")]
    Scratch,
    #[serde(rename = "shared")]
    Shared {
        #[serde(rename = "path")]
        path: PathBuf,
    },
    #[serde(rename = "clone")]
    Clone {
        #[serde(rename = "source")]
        source: String,
    },
}

/// What a thread has to know of an agent in the config, to notice that it has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentSetup {
    /// What identifies the program. It is the same for two agents of the same kind and command.
    #[serde(rename = "program")]
    pub program: String,
    #[serde(rename = "runs_in")]
    pub runs_in: AgentLocation,
}

/// Where an agent runs, as far as that decides which files it finds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentLocation {
    #[default]
    #[serde(rename = "container")]
    Container,
    #[serde(rename = "local")]
    Local {
        #[serde(rename = "user")]
        user: Option<String>,
        /// The value of `storage.workspaces`.
        #[serde(rename = "workspaces")]
        workspaces: PathBuf,
    },
    #[serde(rename = "kubernetes")]
    Kubernetes {
        #[serde(rename = "context")]
        context: Option<String>,
        #[serde(rename = "namespace")]
        namespace: Option<String>,
    },
}

/// How the bot gets to an agent's location. Unlike the location, it does not decide which files the agent finds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostRoute {
    /// The command of a container engine.
    #[serde(rename = "engine")]
    Engine(Vec<String>),
    #[serde(rename = "kubeconfig")]
    Kubeconfig(PathBuf),
}

/// The agents and folders of the whole config.
#[derive(Clone, Debug, Default)]
pub struct ConfigSummary {
    /// Every agent, by its name.
    pub agents: BTreeMap<String, AgentSetup>,
    /// The route to each agent that needs one, by the agent's name.
    pub routes: BTreeMap<String, HostRoute>,
    /// The folder of every channel, and a clone of every listed repository.
    pub folders: Vec<Folder>,
    /// What each agent may do without asking, by its name.
    pub permissions: BTreeMap<String, Permissions>,
    /// The time between two looks at a pull request, by the name of its forge.
    pub polls: BTreeMap<String, Duration>,
    /// Whether any commit can have a person as its author.
    pub credits_people: bool,
}

impl AgentLocation {
    /// How long an agent that runs here outlives the bot.
    pub fn lease(&self, limits: &Limits) -> Duration {
        match self {
            Self::Local { .. } if limits.single_container => Duration::ZERO,
            Self::Local { .. } | Self::Container => limits.reattach.unwrap_or_default(),
            Self::Kubernetes { .. } => limits.reattach.unwrap_or(POD_LEASE),
        }
    }

    /// As much of a place's config as it takes to end a host there.
    pub(super) fn reached_by(&self, route: Option<&HostRoute>) -> Option<RunsIn> {
        Some(match (self.clone(), route.cloned()) {
            (Self::Local { user, .. }, _) => RunsIn::Local { user },
            (Self::Container, Some(HostRoute::Engine(engine))) => {
                RunsIn::Container(ContainerConfig { engine, ..ContainerConfig::default() })
            }
            (Self::Container, _) => return None,
            (Self::Kubernetes { context, namespace }, route) => {
                let kubeconfig = if let Some(HostRoute::Kubeconfig(path)) = route { Some(path) } else { None };
                RunsIn::Kubernetes(KubernetesConfig::at(ClusterAddress { kubeconfig, context, namespace }).into())
            }
        })
    }
}

impl Placement {
    /// The name under which the config has the thread's agent, if that still runs in the same place.
    pub fn find_agent<'a>(&self, name: &str, configured: &'a ConfigSummary) -> Option<&'a str> {
        let renamed = || configured.agents.iter().find(|(_, setup)| **setup == self.agent);
        let (name, setup) = configured.agents.get_key_value(name).or_else(renamed)?;
        if setup.runs_in == self.agent.runs_in { Some(name) } else { None }
    }
}

impl PlacedFolder {
    pub fn of(folder: &Folder) -> Self {
        match folder {
            Folder::Scratch => Self::Scratch,
            Folder::Shared(path) => Self::Shared { path: path.clone() },
            Folder::Clone(repository) => Self::Clone { source: repository.address() },
        }
    }

    pub fn is_clone_of(&self, repository: &Repository) -> bool {
        matches!(self, Self::Clone { source } if *source == repository.address())
    }

    /// This folder as the config has it, if the config still does.
    pub fn find_in_config<'a>(&self, channel: &'a ChannelConfig, configured: &'a ConfigSummary) -> Option<&'a Folder> {
        std::iter::once(&channel.folder).chain(&configured.folders).find(|folder| Self::of(folder) == *self)
    }

    /// This folder with the settings that the config has for it, or else with none.
    pub fn resolve(&self, channel: &ChannelConfig, configured: &ConfigSummary) -> Folder {
        if let Some(folder) = self.find_in_config(channel, configured) {
            return folder.clone();
        }
        match self {
            Self::Scratch => Folder::Scratch,
            Self::Shared { path } => Folder::Shared(path.clone()),
            Self::Clone { source } => Folder::Clone(Repository::new(source)),
        }
    }

    /// Whether an agent that moves from `old` to `new` leaves the files of this folder behind.
    pub fn loses_files(&self, old: &AgentLocation, new: &AgentLocation) -> bool {
        match (self, old, new) {
            // A shared folder does not lie under `storage.workspaces`, so only the user matters.
            (Self::Shared { .. }, AgentLocation::Local { user: old, .. }, AgentLocation::Local { user: new, .. }) => {
                old != new
            }
            _ => old != new,
        }
    }
}
