//! The settings, as plain values with every default filled in, and the loader that makes them.
//!
//! Each section of the config file has a module, with a struct that serde reads. A key is a field of that struct.
//! [`load`] has what all sections share: the files, the variables, the ways to write a value, and the errors.

mod access;
mod agent;
mod channel;
mod environment;
mod forges;
mod git;
mod health;
mod limits;
mod load;
mod log;
mod people;
mod repos;
mod rules;
mod secrets;
mod secure_url;
mod size;
mod slack;
mod spending;
mod storage;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use secrecy::SecretString;

use self::access::BotAccessSection;
pub use self::access::{Access, is_group_id};
use self::agent::Agents;
pub use self::agent::{
    AGENT_CONTAINER, AgentConfig, AgentKind, ClusterAddress, ContainerConfig, GenericConfig, KubernetesConfig, PRESETS,
    Permissions, Preset, ProfileConfig, RunsIn, THREAD_VOLUME,
};
use self::channel::Channels;
pub use self::channel::{AfterRestart, ChannelConfig, Folder, FollowUps};
pub use self::environment::Environment;
pub use self::forges::{ForgeConfig, ForgeCredentials, ForgeKind};
pub use self::git::{GitConfig, is_branch_name, is_remote};
use self::health::HealthSection;
pub use self::limits::Limits;
use self::load::{ConfigDocument, Result};
pub use self::load::{ConfigFile, ConfigSource, Error, Inputs, Variables, absolute, read_text};
pub use self::log::LogConfig;
pub use self::people::GitIdentity;
use self::repos::Repositories;
pub use self::repos::{ListedRepository, Repository, ThreadBranch};
pub use self::rules::{RuleConfig, ScheduleConfig, TriggerConfig};
pub use self::secure_url::is_secure;
pub(crate) use self::size::Size;
pub use self::slack::{AppNeeds, SlackConfig};
pub use self::spending::{Budget, BudgetScope, Period, Price, SpendingConfig};
pub use self::storage::{SHORTEST_RETENTION, StorageConfig};
pub use self::tokens::{SlackTokens, TokenKind};

/// All of the bot's settings except its Slack tokens.
#[derive(Clone, Debug)]
pub struct Config {
    pub slack: SlackConfig,
    pub storage: StorageConfig,
    pub limits: Limits,
    pub git: GitConfig,
    pub log: LogConfig,
    /// Where to serve health and metrics.
    pub listen: Option<SocketAddr>,
    /// The only channels that the bot works in, besides direct messages and those under `[channels]`.
    pub allowed_channels: Option<Vec<String>>,
    /// The ids of the people and user groups who may see and stop every thread, and lift budgets.
    pub admins: Vec<String>,
    /// The settings of a channel that has no section of its own.
    pub defaults: ChannelConfig,
    /// The channels that have a section, by id, each with the defaults filled in.
    pub channels: BTreeMap<String, ChannelConfig>,
    /// The agents by name, among them every agent that a channel names.
    pub agents: BTreeMap<String, AgentConfig>,
    pub forges: BTreeMap<String, ForgeConfig>,
    /// The authors of commits, by member id.
    pub people: BTreeMap<String, GitIdentity>,
    pub spending: SpendingConfig,
    pub triggers: Vec<TriggerConfig>,
    pub schedules: Vec<ScheduleConfig>,
    /// Values to redact wherever they appear.
    pub secrets: Vec<SecretString>,
    /// The bot's environment with its `.env` file, less the tokens. Agents get only what is allowlisted.
    pub environment: Environment,
}

impl Config {
    /// The settings that `text` gives as the `turnwatch.toml` of `folder`. No `.env` file is read.
    pub fn from_toml(text: &str, folder: &Path, environment: Environment) -> Result<Self> {
        let file = ConfigFile { path: folder.join(load::FILE_NAME), text: text.to_owned() };
        Inputs { file: Some(file), variables: Variables::new(environment, folder) }.config()
    }

    fn read(document: &ConfigDocument) -> Result<Self> {
        let mut agents = Agents::read(document)?;
        let forges = ForgeConfig::read_all(document)?;
        let channels = Channels::read(document, &mut agents, &Repositories::read(document, &forges)?)?;
        agents.check_none_shares_the_bots_pod()?;
        let access: BotAccessSection = document.read_section("access")?;
        let mut config = Self {
            slack: document.read_section("slack")?,
            storage: StorageConfig::read(document)?,
            limits: document.read_section("limits")?,
            git: document.read_section("git")?,
            log: document.read_section("log")?,
            listen: document.read_section::<HealthSection>("health")?.listen,
            allowed_channels: access.channels,
            admins: access.admins.unwrap_or_default(),
            defaults: channels.defaults,
            channels: channels.by_id,
            agents: agents.by_name,
            secrets: Vec::new(),
            environment: secrets::environment_without_tokens(document.variables, &forges),
            forges,
            people: people::read(document)?,
            spending: SpendingConfig::read(document)?,
            triggers: Vec::new(),
            schedules: Vec::new(),
        };
        config.triggers = rules::read_triggers(document, &config)?;
        config.schedules = rules::read_schedules(document, &config)?;
        ForgeConfig::check_no_agent_gets_a_token(&config, document)?;
        config.secrets = secrets::collect(&config, document.read_section("redact")?, document.variables);
        Ok(config)
    }

    /// The settings of the channel with this id.
    pub fn channel(&self, id: &str) -> &ChannelConfig {
        self.channels.get(id).unwrap_or(&self.defaults)
    }

    /// Whether the bot may work in the channel with this id at all. It always may in direct messages.
    pub fn allows_channel(&self, id: &str) -> bool {
        let is_listed = self.allowed_channels.as_ref().is_none_or(|channels| channels.iter().any(|it| it == id));
        is_listed || id.starts_with('D') || self.channels.contains_key(id)
    }

    /// The settings of each channel that has a section, and then the defaults.
    pub fn all_channels(&self) -> impl Iterator<Item = &ChannelConfig> {
        self.channels.values().chain([&self.defaults])
    }

    /// The names in every `pass_env`: that of `[git]`, and then each agent's.
    pub fn passed_variables(&self) -> impl Iterator<Item = &String> {
        self.git.pass_env.iter().chain(self.agents.values().flat_map(|agent| &agent.pass_env))
    }

    /// Every repository that a thread can get, once each.
    pub fn repositories(&self) -> Vec<&Repository> {
        let mut repositories = Vec::new();
        for repository in self.all_channels().flat_map(ChannelConfig::repositories) {
            if !repositories.contains(&repository) {
                repositories.push(repository);
            }
        }
        repositories
    }
}
