//! What all of the bot's tasks share.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::catch_up::Gap;
use super::health::Metrics;
use super::housekeeping::Cleaning;
use super::place::Places;
use super::threads::Threads;
use crate::clock;
use crate::config::{AgentConfig, AgentKind, Config, RunsIn};
use crate::conversation::agent::Abilities;
use crate::conversation::{
    AgentLocation, AgentSetup, ChannelId, Clocks, ConfigSummary, Gate, Policy, SavedState, ThreadId,
};
use crate::harness::Harness;
use crate::slack::Slack;
use crate::slack::outbox::{Dispatcher, Outbox, OutboxError};
use crate::store::{self, Store};

pub struct Bot {
    pub slack: Slack,
    pub store: Store,
    pub outbox: Outbox,
    pub threads: Threads,
    pub places: Arc<dyn Places>,
    pub cleaning: Cleaning,
    pub metrics: Arc<Metrics>,
    pub settings: watch::Sender<Arc<BotSettings>>,
    pub mode: watch::Sender<BotMode>,
    /// Nothing until the first socket is open.
    pub gap: watch::Sender<Option<Gap>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BotMode {
    Running,
    /// Running turns finish, and no others begin.
    Draining,
    /// Their time is up.
    Closing,
}

impl Bot {
    /// The dispatcher is still to be run.
    pub fn new(
        slack: Slack,
        store: Store,
        places: Arc<dyn Places>,
        config: Config,
    ) -> Result<(Arc<Self>, Dispatcher), OutboxError> {
        let (outbox, dispatcher) = Outbox::open(slack.clone(), store.clone())?;
        let settings = BotSettings::new(config, &*places);
        let bot = Self {
            slack,
            store,
            outbox,
            threads: Threads::default(),
            places,
            cleaning: Cleaning::default(),
            metrics: Arc::default(),
            settings: watch::Sender::new(Arc::new(settings)),
            mode: watch::Sender::new(BotMode::Running),
            gap: watch::Sender::new(None),
        };
        Ok((Arc::new(bot), dispatcher))
    }

    /// Whether the bot has been called into the thread, saved or not.
    pub fn is_ours(&self, thread: &ThreadId) -> store::Result<bool> {
        Ok(self.threads.is_live(thread) || self.store.read().is_opened(thread)?)
    }

    pub fn settings(&self) -> Arc<BotSettings> {
        self.settings.borrow().clone()
    }

    pub fn clocks(&self) -> Clocks {
        Clocks { offset: self.slack.api.clock().offset(), thawed: clock::thawed() }
    }

    pub fn mode(&self) -> BotMode {
        *self.mode.borrow()
    }
}

/// The config, with what follows from it. A reload replaces it whole.
pub struct BotSettings {
    pub config: Config,
    pub harnesses: BTreeMap<String, Arc<dyn Harness>>,
    pub abilities: BTreeMap<String, Abilities>,
    pub configured: ConfigSummary,
}

impl BotSettings {
    pub fn new(config: Config, places: &dyn Places) -> Self {
        let harnesses: BTreeMap<_, _> =
            config.agents.iter().map(|(name, agent)| (name.clone(), places.harness(agent))).collect();
        let abilities = harnesses.iter().map(|(name, harness)| (name.clone(), harness.abilities())).collect();
        let setup = |(name, agent): (&String, &AgentConfig)| (name.clone(), agent_setup(agent, &config));
        let channels = std::iter::once(&config.defaults).chain(config.channels.values());
        let configured = ConfigSummary {
            agents: config.agents.iter().map(setup).collect(),
            folders: channels.map(|channel| channel.folder.clone()).collect(),
        };
        Self { config, harnesses, abilities, configured }
    }

    pub fn policy(&self, channel: &ChannelId, gate: Gate, clocks: Clocks) -> Policy<'_> {
        Policy {
            channel: self.config.channel(channel.as_str()),
            limits: &self.config.limits,
            abilities: &self.abilities,
            configured: &self.configured,
            session_status: self.config.slack.agent_features,
            gate,
            clocks,
        }
    }

    /// The name of a thread's agent.
    pub fn agent<'a>(&'a self, channel: &ChannelId, saved: &'a SavedState) -> &'a str {
        saved.agent(&self.config.channel(channel.as_str()).agent, |name| self.harnesses.contains_key(name))
    }
}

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
    };
    AgentSetup { program: uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, program.as_bytes()).to_string(), runs_in }
}
