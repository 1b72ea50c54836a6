//! The bot's own settings.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use url::{Host, Url};

use super::AgentConfig;

/// The least that `storage.retention` can be, which is as far back as catching up reads.
pub const SHORTEST_RETENTION: Duration = Duration::from_hours(7 * 24);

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
    pub defaults: ChannelConfig,
    /// By channel id, each with the defaults filled in.
    pub channels: BTreeMap<String, ChannelConfig>,
    /// Holds every agent that a channel names.
    pub agents: BTreeMap<String, AgentConfig>,
    /// Values to redact wherever they appear.
    pub secrets: Vec<SecretString>,
    /// The bot's environment with its `.env` file, less the Slack tokens. Agents get only what is allowlisted.
    pub environment: Environment,
}

impl Config {
    pub fn channel(&self, id: &str) -> &ChannelConfig {
        self.channels.get(id).unwrap_or(&self.defaults)
    }
}

/// Variables by name. Their values never show in debug output.
#[derive(Clone, Default)]
pub struct Environment(pub BTreeMap<String, String>);

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Clone, Debug)]
pub struct SlackTokens {
    pub bot: SecretString,
    pub app: SecretString,
}

#[derive(Clone, Debug)]
pub struct SlackConfig {
    pub api_url: Url,
    /// With its slash: `/stop`.
    pub stop_command: String,
    /// Reactions that stop a thread from any of its messages.
    pub stop_reactions: Vec<String>,
    /// Reactions that stop a placeholder's work, when they are on that placeholder.
    pub placeholder_reactions: Vec<String>,
    pub agent_features: bool,
}

#[derive(Clone, Debug)]
pub struct StorageConfig {
    /// The database, which only the bot may read.
    pub dir: PathBuf,
    /// The threads' folders and the repositories' mirrors, which agents may reach.
    pub workspaces: PathBuf,
    /// How long text and receipts are kept. Never less than the catch-up window of a week.
    pub retention: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub agents: usize,
    pub agents_per_person: Option<usize>,
    /// Until an idle agent's process is ended.
    pub idle: Duration,
    /// Until a session that only holds background work is ended.
    pub background: Duration,
    /// Until a turn that only retries is ended.
    pub retrying: Duration,
    /// Until the placeholder says that nothing has been heard.
    pub quiet: Duration,
    /// Until an unanswered card is denied.
    pub approval: Duration,
    /// A message that reaches the bot later than this is offered instead of run.
    pub stale_message: Duration,
    /// For a clone and its set-up command.
    pub setup: Duration,
    /// For running turns to finish after SIGTERM.
    pub shutdown: Duration,
    pub goal_tokens: u64,
    pub file_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            agents: 16,
            agents_per_person: None,
            idle: Duration::from_mins(15),
            background: Duration::from_hours(2),
            retrying: Duration::from_mins(30),
            quiet: Duration::from_mins(5),
            approval: Duration::from_hours(1),
            stale_message: Duration::from_hours(1),
            setup: Duration::from_mins(30),
            shutdown: Duration::from_secs(8),
            goal_tokens: 2_000_000,
            file_bytes: 50 << 20,
        }
    }
}

#[derive(Clone, Debug)]
pub struct GitConfig {
    pub name: String,
    pub email: String,
    /// Variables to pass on for credentials, such as `SSH_AUTH_SOCK` or `GH_TOKEN`.
    pub pass_env: Vec<String>,
    pub branch_prefix: String,
}

#[derive(Clone, Copy, Debug)]
pub struct LogConfig {
    pub level: tracing::Level,
    pub json: bool,
}

#[derive(Clone, Debug)]
pub struct ChannelConfig {
    pub access: Access,
    pub agent: String,
    /// Those that `!agent` may choose. It holds `agent`.
    pub agents: Vec<String>,
    pub folder: Folder,
    pub follow_ups: FollowUps,
    pub model: Option<String>,
    pub instructions: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub users: Vec<String>,
    /// User groups, whose full members of this organisation are let in.
    pub groups: Vec<String>,
    /// User and group ids of those who may answer an approval. Without a list, whoever may prompt.
    pub approvers: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Folder {
    /// An empty folder for each thread.
    Scratch,
    /// One folder for all threads.
    Shared(PathBuf),
    /// A clone and a branch for each thread.
    Clone(Repository),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    /// A URL or an absolute path.
    pub source: String,
    /// Without one, the repository's default branch.
    pub base: Option<String>,
    /// A shell command to run in a fresh clone.
    pub setup: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowUps {
    Steer,
    Queue,
}

/// Whether a token may be sent there: over HTTPS, or without leaving this machine.
pub fn is_secure(url: &Url) -> bool {
    let is_loopback = url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    });
    url.scheme() == "https" || url.scheme() == "http" && is_loopback
}
