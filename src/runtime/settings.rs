//! What an operator can change while the bot runs: its config and its mode.

use std::collections::BTreeMap;
use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio::sync::watch;
use tracing::warn;

use super::place::Places;
use crate::config::{AgentConfig, AgentKind, ClusterAddress, Config, Folder, RunsIn, StorageConfig};
use crate::conversation::agent::Abilities;
use crate::conversation::schedule::Timetable;
use crate::conversation::spending::Accounts;
use crate::conversation::{
    AgentLocation, AgentSetup, ChannelId, Clocks, ConfigSummary, Gate, HostRoute, Policy, SavedState, ShutdownKind,
};
use crate::harness::Harness;

/// Whether the bot begins new turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BotMode {
    Running,
    /// Running turns finish, and no others begin.
    Draining,
    /// The same, for a short while, after which the bot exits.
    ShuttingDown,
    /// The bot is shutting down, and the time for running turns is up.
    Closing(ShutdownKind),
}

/// A handle on the settings that are in force. Clones see each reload.
#[derive(Clone)]
pub struct CurrentSettings {
    settings: watch::Sender<Arc<BotSettings>>,
    /// Gives each agent of a reloaded config its harness.
    places: Arc<dyn Places>,
}

impl CurrentSettings {
    pub fn new(config: Config, places: Arc<dyn Places>) -> Self {
        Self { settings: watch::Sender::new(Arc::new(BotSettings::new(config, |agent| places.harness(agent)))), places }
    }

    pub fn get(&self) -> Arc<BotSettings> {
        self.settings.borrow().clone()
    }

    /// Puts a new config in force, as far as that needs no restart, and gives the new settings.
    pub fn reload(&self, new: Config) -> Arc<BotSettings> {
        let config = reloaded(&self.get().config, new);
        self.settings.send_replace(Arc::new(BotSettings::new(config, |agent| self.places.harness(agent))));
        self.get()
    }
}

/// The config after a reload. What was opened at the start stays as it is until the next one.
fn reloaded(old: &Config, mut new: Config) -> Config {
    let needs_restart = new.slack.api_url != old.slack.api_url
        || new.storage.dir != old.storage.dir
        || new.storage.workspaces != old.storage.workspaces
        || new.limits.pod_starts != old.limits.pod_starts
        || new.listen != old.listen
        || new.log.level != old.log.level
        || new.log.json != old.log.json;
    if needs_restart {
        warn!(
            "changes to `slack.api_url`, `limits.pod_starts`, `[health]`, `[log]` and the storage folders need a restart"
        );
    }
    new.slack.api_url = old.slack.api_url.clone();
    new.storage = StorageConfig { retention: new.storage.retention, ..old.storage.clone() };
    new.limits.pod_starts = old.limits.pod_starts;
    new.listen = old.listen;
    new.log.clone_from(&old.log);

    // A running agent may still hold a secret that the config has dropped.
    let mut secrets = old.secrets.clone();
    secrets.retain(|old| new.secrets.iter().all(|new| new.expose_secret() != old.expose_secret()));
    secrets.append(&mut new.secrets);
    Config { secrets, ..new }
}

/// The config, with what follows from it. A reload replaces it whole.
pub struct BotSettings {
    pub config: Config,
    /// The harness of each agent, by the agent's name.
    harnesses: BTreeMap<String, Arc<dyn Harness>>,
    abilities: BTreeMap<String, Abilities>,
    configured: ConfigSummary,
}

impl BotSettings {
    pub fn new(config: Config, harness_for: impl Fn(&AgentConfig) -> Arc<dyn Harness>) -> Self {
        let harnesses: BTreeMap<_, _> =
            config.agents.iter().map(|(name, agent)| (name.clone(), harness_for(agent))).collect();
        let abilities = harnesses.iter().map(|(name, harness)| (name.clone(), harness.abilities())).collect();
        let setup = |(name, agent): (&String, &AgentConfig)| (name.clone(), agent_setup(agent, &config));
        let route = |(name, agent): (&String, &AgentConfig)| Some((name.clone(), host_route(&agent.runs_in)?));
        let channels = std::iter::once(&config.defaults).chain(config.channels.values());
        let clones = config.repositories().into_iter().cloned().map(Folder::Clone);
        let configured = ConfigSummary {
            agents: config.agents.iter().map(setup).collect(),
            routes: config.agents.iter().filter_map(route).collect(),
            folders: channels.map(|channel| channel.folder.clone()).chain(clones).collect(),
            permissions: config.agents.values().map(|agent| (agent.name.clone(), agent.permissions)).collect(),
            polls: config.forges.values().map(|forge| (forge.name.clone(), forge.poll)).collect(),
            credits_people: config.git.slack_profiles || !config.people.is_empty(),
        };
        Self { config, harnesses, abilities, configured }
    }

    /// Whether a thread has a host from an earlier run that this config leads to.
    pub fn leads_to_host(&self, saved: &SavedState) -> bool {
        saved.agent_of_host(&self.configured).is_some()
    }

    /// What the core needs to know of the settings and the circumstances, for a thread in this channel.
    pub fn policy<'a>(
        &'a self,
        channel: &'a ChannelId,
        accounts: &'a Accounts,
        timetable: &'a Timetable,
        gate: Gate,
        clocks: Clocks,
    ) -> Policy<'a> {
        Policy {
            channel_id: channel,
            spending: &self.config.spending,
            accounts,
            timetable,
            channel: self.config.channel(channel.as_str()),
            limits: &self.config.limits,
            abilities: &self.abilities,
            configured: &self.configured,
            session_status: self.config.slack.agent_features,
            thread_link: None,
            gate,
            clocks,
        }
    }

    /// Whether any commit can have a person as its author.
    pub fn credits_people(&self) -> bool {
        self.configured.credits_people
    }

    /// The name of a thread's agent.
    pub fn agent_name<'a>(&'a self, channel: &ChannelId, saved: &'a SavedState) -> &'a str {
        saved.agent(&self.config.channel(channel.as_str()).agent, |name| self.harnesses.contains_key(name))
    }

    /// What people call a thread's agent, such as "Codex".
    pub fn agent_title(&self, channel: &ChannelId, saved: &SavedState) -> Option<String> {
        self.harnesses.get(self.agent_name(channel, saved)).map(|harness| harness.title().to_owned())
    }

    /// A thread's working folder.
    pub fn folder(&self, channel: &ChannelId, saved: &SavedState) -> Folder {
        saved.folder(self.config.channel(channel.as_str()), &self.configured)
    }
}

/// What a thread stores of an agent, to notice when the config has changed under it.
fn agent_setup(agent: &AgentConfig, config: &Config) -> AgentSetup {
    let kind = match agent.kind {
        AgentKind::Codex => "codex",
        AgentKind::Claude => "claude",
        AgentKind::Acp => "acp",
        AgentKind::Terminal(_) => "terminal",
    };
    // The command is stored only as a hash, since it can hold a secret.
    let program = format!("{kind}\0{}", agent.command.join("\0"));
    let runs_in = match &agent.runs_in {
        RunsIn::Local { user } => {
            AgentLocation::Local { user: user.clone(), workspaces: config.storage.workspaces.clone() }
        }
        RunsIn::Container(_) => AgentLocation::Container,
        RunsIn::Kubernetes(settings) => {
            let ClusterAddress { context, namespace, .. } = settings.cluster.clone();
            AgentLocation::Kubernetes { context, namespace }
        }
    };
    AgentSetup { program: uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, program.as_bytes()).to_string(), runs_in }
}

fn host_route(runs_in: &RunsIn) -> Option<HostRoute> {
    match runs_in {
        RunsIn::Local { .. } => None,
        RunsIn::Container(settings) => Some(HostRoute::Engine(settings.engine.clone())),
        RunsIn::Kubernetes(settings) => settings.cluster.kubeconfig.clone().map(HostRoute::Kubeconfig),
    }
}
