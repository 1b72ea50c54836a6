//! The `[agents.NAME]` sections, and the built-in agents that need none.

mod container;
mod generic;
mod kubernetes;
mod pod_template;
mod section;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toml::Spanned;

pub use self::container::ContainerConfig;
pub use self::generic::GenericConfig;
pub(super) use self::kubernetes::KubernetesSection;
pub use self::kubernetes::{ClusterAddress, KubernetesConfig, THREAD_VOLUME};
pub use self::pod_template::AGENT_CONTAINER;
use self::section::KindName;
pub(super) use self::section::{AgentSection, permissions};
use super::Folder;
use super::load::error::suggestion;
use super::load::values::Scalar;
use super::load::{ConfigDocument, Result, empty_section_at, entries};

/// How to run one agent.
#[derive(Clone, Debug)]
pub struct AgentConfig {
    /// The agent's key under `[agents]`.
    pub name: String,
    pub kind: AgentKind,
    /// The program and its arguments. The list is never empty.
    pub command: Vec<String>,
    pub permissions: Permissions,
    /// Whether commands inside the agent's own sandbox may use the network.
    pub network: bool,
    /// Variables to set for the agent.
    pub env: BTreeMap<String, String>,
    /// Variables of the bot's environment to pass on, beyond the allowlist.
    pub pass_env: Vec<String>,
    pub runs_in: RunsIn,
}

/// Which harness drives an agent.
#[derive(Clone, Debug)]
pub enum AgentKind {
    Codex,
    Claude,
    Acp,
    Terminal(ProfileConfig),
}

/// Which program the terminal harness drives.
#[derive(Clone, Debug)]
pub enum ProfileConfig {
    Codex,
    Claude,
    Generic(Box<GenericConfig>),
}

/// What an agent may do without asking, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Permissions {
    /// Every write asks.
    #[serde(rename = "ask")]
    Ask,
    /// Writes inside the working folder don't ask.
    #[default]
    #[serde(rename = "edits")]
    Edits,
    /// Nothing asks.
    #[serde(rename = "full")]
    Full,
}

/// Where an agent's process runs.
#[derive(Clone, Debug, PartialEq)]
pub enum RunsIn {
    /// On the bot's machine, and through `sudo` if a user is named.
    Local { user: Option<String> },
    /// In one container for each thread.
    Container(ContainerConfig),
    /// In one pod for each thread.
    Kubernetes(Arc<KubernetesConfig>),
}

/// A built-in agent, which needs no section: naming it is enough.
pub struct Preset {
    pub name: &'static str,
    kind: KindName,
    pub command: &'static [&'static str],
}

/// The built-in agents, in the order in which `turnwatch init` looks for them.
pub const PRESETS: &[Preset] = &[
    Preset { name: "codex", kind: KindName::Codex, command: &["codex"] },
    Preset { name: "claude", kind: KindName::Claude, command: &["claude"] },
    Preset { name: "opencode", kind: KindName::Acp, command: &["opencode", "acp"] },
    Preset { name: "gemini", kind: KindName::Acp, command: &["gemini", "--acp"] },
];

impl Preset {
    /// The built-in agent of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }
}

/// The agents that have a section, and the presets that channels have named so far.
pub(super) struct Agents<'a> {
    pub by_name: BTreeMap<String, AgentConfig>,
    document: &'a ConfigDocument<'a>,
}

impl<'a> Agents<'a> {
    pub fn read(document: &'a ConfigDocument<'a>) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (name, section) in entries(&document.section("agents")) {
            by_name.insert(name.to_owned(), section::read(name, section, document)?);
        }
        Ok(Self { by_name, document })
    }

    /// Gives the name of the agent that `reference` means, and adds that agent if it is a preset.
    pub fn resolve(&mut self, reference: &Spanned<Scalar>) -> Result<String> {
        let name = self.document.required(reference)?;
        if !self.by_name.contains_key(name) {
            if Preset::named(name).is_none() {
                let advice = suggestion(name, &self.known_names());
                let what = format!("an agent that is built in or under [agents]. {advice}");
                return Err(self.document.error(reference, reference.get_ref().is_not(&what)));
            }
            self.by_name.insert(name.to_owned(), section::read(name, &empty_section_at(reference), self.document)?);
        }
        Ok(name.to_owned())
    }

    /// Refuses an agent beside the bot while the bot has a cluster's credentials, which that agent could read.
    pub fn check_none_shares_the_bots_pod(&self) -> Result<()> {
        let is_in_pod = self.document.variables.get("KUBERNETES_SERVICE_HOST").is_some();
        let uses_own_credentials = |agent: &&AgentConfig| match &agent.runs_in {
            RunsIn::Kubernetes(settings) => is_in_pod || settings.cluster.kubeconfig.is_none(),
            RunsIn::Local { .. } | RunsIn::Container(_) => false,
        };
        let in_pods = self.by_name.values().find(uses_own_credentials);
        let beside = self.by_name.values().find(|agent| matches!(agent.runs_in, RunsIn::Local { .. }));
        let (Some(in_pods), Some(beside)) = (in_pods, beside) else { return Ok(()) };
        let mut problem = format!(
            "{0} would run beside the bot, where it could read the token with which the bot starts pods for {1}. \
             Give [agents.{0}] runs_in = \"kubernetes\" too.",
            beside.name, in_pods.name
        );
        if !is_in_pod {
            problem += " If the bot runs outside the cluster, set kubeconfig instead, to a file that only it can read.";
        }
        Err(self.document.error(&self.document.section("agents"), problem))
    }

    /// Refuses a `workdir` that would lie on each thread's own claim, which is deleted without a look at a `workdir`.
    pub fn check_can_share(&self, names: &[String], folder: &Folder) -> Result<()> {
        let in_pods = names.iter().find(|name| matches!(self.by_name[*name].runs_in, RunsIn::Kubernetes(_)));
        let (Some(name), Folder::Shared(path)) = (in_pods, folder) else { return Ok(()) };
        if !path.starts_with(THREAD_VOLUME) {
            return Ok(());
        }
        let problem = format!(
            "{name} runs in pods, where the workdir {} would be on each thread's own claim. \
             Leave workdir out, or mount it outside {THREAD_VOLUME} with the pod's template.",
            path.display()
        );
        Err(self.document.error(&self.document.section("agents"), problem))
    }

    fn known_names(&self) -> Vec<&str> {
        let presets = PRESETS.iter().map(|preset| preset.name).filter(|name| !self.by_name.contains_key(*name));
        self.by_name.keys().map(String::as_str).chain(presets).collect()
    }

    /// The default agent when `[defaults]` names none: the only one, or else `main`.
    pub fn implied_default(&self) -> Result<String> {
        let names: Vec<_> = self.by_name.keys().map(String::as_str).collect();
        let problem = match names[..] {
            [name] => return Ok(name.to_owned()),
            _ if names.contains(&"main") => return Ok("main".to_owned()),
            [] => "no agent is chosen. Add agent = \"codex\" under [defaults], or set TURNWATCH_AGENT. \
                   claude, opencode and gemini are built in too."
                .to_owned(),
            [first, ..] => format!(
                "there are several agents ({}). Choose one with agent = \"{first}\" under [defaults].",
                names.join(", ")
            ),
        };
        Err(self.document.error(&self.document.section("defaults"), problem))
    }
}
