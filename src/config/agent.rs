//! An agent's settings.

use std::collections::BTreeMap;

use regex::Regex;

#[derive(Clone, Debug)]
pub struct AgentConfig {
    /// Its key under `[agents]`.
    pub name: String,
    pub kind: AgentKind,
    /// Never empty.
    pub command: Vec<String>,
    pub permissions: Permissions,
    /// Whether commands inside the agent's own sandbox may use the network.
    pub network: bool,
    pub env: BTreeMap<String, String>,
    /// Variables of the bot's environment to pass on, beyond the allowlist.
    pub pass_env: Vec<String>,
    pub runs_in: RunsIn,
}

#[derive(Clone, Debug)]
pub enum AgentKind {
    Codex,
    Claude,
    Acp,
    Terminal(ProfileConfig),
}

#[derive(Clone, Debug)]
pub enum ProfileConfig {
    Codex,
    Claude,
    Generic(Box<GenericConfig>),
}

/// How to read and drive a terminal program that has no profile of its own. Patterns match the screen's text.
#[derive(Clone, Debug)]
pub struct GenericConfig {
    pub ready: Regex,
    pub busy: Option<Regex>,
    pub approval: Option<Regex>,
    pub error: Option<Regex>,
    /// Lines to leave out of an answer, such as the composer and the footer.
    pub ignore: Option<Regex>,
    /// Each of these three is a list of key presses, and each press is the bytes that it sends.
    pub interrupt_keys: Vec<String>,
    pub allow_keys: Vec<String>,
    pub deny_keys: Vec<String>,
    /// Whether the program reads natural language. A REPL does not.
    pub prose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permissions {
    /// Every write asks.
    Ask,
    /// Writes inside the working folder don't ask.
    Edits,
    /// Nothing asks.
    Full,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunsIn {
    /// On the bot's machine, and through `sudo` if a user is named.
    Local {
        user: Option<String>,
    },
    Container(ContainerConfig),
}

/// One container for each thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerConfig {
    /// The engine's command, with its global options: `["podman"]`.
    pub engine: Vec<String>,
    pub image: String,
    /// In bytes.
    pub memory: u64,
    /// In thousandths of a core.
    pub cpu: u32,
    pub processes: u32,
    /// Further options for the engine's `run`.
    pub options: Vec<String>,
}
