//! What the bot tells a new host. A container from before an upgrade has an earlier binary, so the names in JSON stay
//! as `fixtures/link` has recorded them.

use std::collections::BTreeMap;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::handshake::HostAddress;
use super::request::FolderRequest;
use crate::config::{AgentConfig, AgentKind, Environment, Folder, GenericConfig, Permissions, ProfileConfig, RunsIn};
use crate::conversation::agent::SessionSettings;
use crate::conversation::{PromptId, SessionId};
use crate::process::{self, Site, SiteSpec};
use crate::workspace::Workspace;

/// The first message on the stdin of `turnwatch host`.
#[derive(Serialize, Deserialize)]
pub struct HostSpec {
    pub thread: ThreadSpec,
    pub task: HostTask,
}

/// What a host is started for.
#[derive(Serialize, Deserialize)]
pub enum HostTask {
    /// Open the socket, start a host for [`Self::Serve`] that outlives this process, and exit.
    Start(LaunchSpec),
    /// Run an agent, and listen on the socket that is stdout.
    Serve(LaunchSpec),
    /// Serve one request, and exit.
    Request(FolderRequest),
}

/// A thread's place and agent.
#[derive(Clone, Serialize, Deserialize)]
pub struct ThreadSpec {
    pub site: SiteSpec,
    /// The name of the site.
    pub name: String,
    pub folder: Folder,
    pub branch_prefix: String,
    pub agent: AgentSpec,
}

/// How to run one agent process.
#[derive(Serialize, Deserialize)]
pub struct LaunchSpec {
    pub address: HostAddress,
    pub lease: Duration,
    /// The time for making the folder ready.
    pub setup_limit: Duration,
    /// Whether the bot's log shows more than warnings.
    pub is_verbose: bool,
    pub session: Option<SessionId>,
    #[serde(rename = "inquire")]
    pub prompts_in_doubt: Vec<PromptId>,
    pub model: Option<String>,
    pub settings: SessionSettings,
    /// The thread's address in Slack, for the trailer of its commits.
    pub thread_link: Option<String>,
}

/// What a harness needs of an agent's config.
#[derive(Clone, Serialize, Deserialize)]
pub struct AgentSpec {
    name: String,
    kind: KindSpec,
    command: Vec<String>,
    permissions: Permissions,
    network: bool,
}

/// Which harness drives the agent, and with which profile.
#[derive(Clone, Serialize, Deserialize)]
enum KindSpec {
    Codex,
    Claude,
    Acp,
    CodexTerminal,
    ClaudeTerminal,
    GenericTerminal(Box<GenericSpec>),
}

/// The settings of a terminal program that has no profile of its own.
#[derive(Clone, Serialize, Deserialize)]
struct GenericSpec(#[serde(with = "GenericFields")] GenericConfig);

/// A [`GenericConfig`] as it has been read. Its own `Deserialize` reads the names of keys, as people write them.
#[derive(Serialize, Deserialize)]
#[serde(remote = "GenericConfig")]
struct GenericFields {
    #[serde(with = "serde_with::As::<Pattern>")]
    ready: Regex,
    #[serde(with = "serde_with::As::<Option<Pattern>>")]
    busy: Option<Regex>,
    #[serde(with = "serde_with::As::<Option<Pattern>>")]
    approval: Option<Regex>,
    #[serde(with = "serde_with::As::<Option<Pattern>>")]
    error: Option<Regex>,
    #[serde(with = "serde_with::As::<Option<Pattern>>")]
    ignore: Option<Regex>,
    interrupt_keys: Vec<String>,
    allow_keys: Vec<String>,
    deny_keys: Vec<String>,
    prose: bool,
}

serde_with::serde_conv!(Pattern, Regex, |pattern: &Regex| pattern.to_string(), |text: String| GenericConfig::pattern(
    &text
));

impl ThreadSpec {
    /// The site, with what `sudo` or the image has put in this process's environment.
    pub fn site(&self) -> std::io::Result<Site> {
        let mut environment = Environment::current().0;
        environment.extend(self.site.environment.clone());
        Ok(Site::new(SiteSpec { environment, ..self.site.clone() }, process::own_binary()?))
    }

    pub fn workspace(&self, site: &Site) -> Workspace {
        Workspace::new(site.clone(), &self.folder, &self.branch_prefix, &self.name)
    }
}

impl AgentSpec {
    pub fn of(agent: &AgentConfig) -> Self {
        let kind = match &agent.kind {
            AgentKind::Codex => KindSpec::Codex,
            AgentKind::Claude => KindSpec::Claude,
            AgentKind::Acp => KindSpec::Acp,
            AgentKind::Terminal(ProfileConfig::Codex) => KindSpec::CodexTerminal,
            AgentKind::Terminal(ProfileConfig::Claude) => KindSpec::ClaudeTerminal,
            AgentKind::Terminal(ProfileConfig::Generic(settings)) => {
                KindSpec::GenericTerminal(Box::new(GenericSpec(GenericConfig::clone(settings))))
            }
        };
        let AgentConfig { name, command, permissions, network, .. } = agent.clone();
        Self { name, kind, command, permissions, network }
    }

    /// The agent as the host sees it: it runs right here, and its variables are in the site.
    pub fn config(&self) -> AgentConfig {
        let Self { name, kind, command, permissions, network } = self.clone();
        let kind = match kind {
            KindSpec::Codex => AgentKind::Codex,
            KindSpec::Claude => AgentKind::Claude,
            KindSpec::Acp => AgentKind::Acp,
            KindSpec::CodexTerminal => AgentKind::Terminal(ProfileConfig::Codex),
            KindSpec::ClaudeTerminal => AgentKind::Terminal(ProfileConfig::Claude),
            KindSpec::GenericTerminal(settings) => AgentKind::Terminal(ProfileConfig::Generic(Box::new(settings.0))),
        };
        let runs_in = RunsIn::Local { user: None };
        AgentConfig { name, kind, command, permissions, network, env: BTreeMap::new(), pass_env: Vec::new(), runs_in }
    }
}
