//! Reads one `[agents.NAME]` section.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::{
    AgentConfig, AgentKind, ContainerConfig, GenericConfig, KubernetesConfig, Permissions, Preset, ProfileConfig,
    RunsIn,
};
use crate::config::environment::is_variable_name;
use crate::config::load::keys::keys_of;
use crate::config::load::values::{self, Scalar};
use crate::config::load::{ConfigDocument, Result, Value};

/// The keys that every kind of agent has. [`GenericConfig`] has those of a generic terminal program.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AgentSection {
    #[serde(deserialize_with = "kind")]
    kind: Option<KindName>,
    command: Option<Spanned<CommandLine>>,
    #[serde(deserialize_with = "permissions")]
    permissions: Permissions,
    #[serde(deserialize_with = "values::boolean")]
    network: bool,
    env: BTreeMap<String, Spanned<Scalar>>,
    #[serde(deserialize_with = "values::variables_to_pass")]
    pass_env: Vec<String>,
    #[serde(deserialize_with = "runs_in")]
    runs_in: RunsInName,
    #[serde(deserialize_with = "user_name")]
    user: Option<String>,
    /// [`ContainerConfig`] reads this subsection.
    #[serde(rename = "container")]
    _container: IgnoredAny,
    /// [`KubernetesConfig`] reads this one.
    #[serde(rename = "kubernetes")]
    _kubernetes: IgnoredAny,
    #[serde(deserialize_with = "profile")]
    profile: ProfileName,
}

/// A value of `kind`.
#[derive(Clone, Copy, PartialEq)]
pub enum KindName {
    Codex,
    Claude,
    Acp,
    Terminal,
}

/// A value of `profile`.
#[derive(Clone, Copy, Default, PartialEq)]
enum ProfileName {
    Codex,
    Claude,
    #[default]
    Generic,
}

/// A value of `runs_in`.
#[derive(Clone, Copy, Default, PartialEq)]
enum RunsInName {
    #[default]
    Local,
    Container,
    Kubernetes,
}

/// A value of `command`.
#[derive(Deserialize)]
#[serde(transparent)]
struct CommandLine(#[serde(deserialize_with = "values::command")] Vec<String>);

/// Reads the section of the agent `name`, with the variables that apply to every agent.
pub fn read(name: &str, section: &Value, document: &ConfigDocument) -> Result<AgentConfig> {
    if !(1..=32).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(document.error(section, "an agent's name has 1 to 32 letters, digits, - and _"));
    }
    if let Some(env) = section.get_ref().get("env")
        && !env.get_ref().is_table()
    {
        return Err(document.error(env, "expected names with values, as in env = { NAME = \"value\" }"));
    }
    let section = document.agent_section(section);
    let reader = AgentReader { name, keys: document.read(&section)?, section, document };
    let kind = reader.kind_name()?;
    let runs_in = reader.runs_in()?;
    Ok(AgentConfig {
        name: name.to_owned(),
        command: reader.command(kind)?,
        kind: reader.kind(kind)?,
        permissions: reader.keys.permissions,
        network: reader.keys.network,
        env: reader.env(&runs_in)?,
        pass_env: reader.keys.pass_env,
        runs_in,
    })
}

/// One agent's section, while the keys that depend on one another are worked out.
struct AgentReader<'a> {
    name: &'a str,
    keys: AgentSection,
    section: Value,
    document: &'a ConfigDocument<'a>,
}

impl AgentReader<'_> {
    /// The kind that the section or its preset names. Keys that are for another kind are refused.
    fn kind_name(&self) -> Result<KindName> {
        let Some(kind) = self.keys.kind.or(Preset::named(self.name).map(|preset| preset.kind)) else {
            return Err(self
                .document
                .error(&self.section, "add kind = \"codex\", \"claude\", \"acp\" or \"terminal\""));
        };
        if kind != KindName::Terminal {
            self.refuse(&["profile"], "kind = \"terminal\"")?;
        }
        if kind != KindName::Terminal || self.keys.profile != ProfileName::Generic {
            self.refuse(keys_of::<GenericConfig>(), "kind = \"terminal\" with profile = \"generic\"")?;
        }
        Ok(kind)
    }

    fn kind(&self, kind: KindName) -> Result<AgentKind> {
        Ok(match kind {
            KindName::Codex => AgentKind::Codex,
            KindName::Claude => AgentKind::Claude,
            KindName::Acp => AgentKind::Acp,
            KindName::Terminal => AgentKind::Terminal(match self.keys.profile {
                ProfileName::Codex => ProfileConfig::Codex,
                ProfileName::Claude => ProfileConfig::Claude,
                ProfileName::Generic => {
                    ProfileConfig::Generic(Box::new(GenericConfig::read(&self.section, self.document)?))
                }
            }),
        })
    }

    fn runs_in(&self) -> Result<RunsIn> {
        for (name, key, condition) in [
            (RunsInName::Local, "user", "runs_in = \"local\""),
            (RunsInName::Container, "container", "runs_in = \"container\""),
            (RunsInName::Kubernetes, "kubernetes", "runs_in = \"kubernetes\""),
        ] {
            if self.keys.runs_in != name {
                self.refuse(&[key], condition)?;
            }
        }
        Ok(match self.keys.runs_in {
            RunsInName::Local => RunsIn::Local { user: self.keys.user.clone() },
            RunsInName::Container => RunsIn::Container(ContainerConfig::read(&self.section, self.document)?),
            RunsInName::Kubernetes => {
                RunsIn::Kubernetes(Arc::new(KubernetesConfig::read(&self.section, self.document)?))
            }
        })
    }

    fn command(&self, kind: KindName) -> Result<Vec<String>> {
        let Some(written) = &self.keys.command else {
            let problem = "add the program to run, as command = [\"program\", \"argument\"]";
            let preset = self.preset_for_command(kind).ok_or_else(|| self.document.error(&self.section, problem))?;
            return Ok(values::owned(preset.command));
        };
        let mut command = written.get_ref().0.clone();
        // A path in a container is not the bot's to work out.
        if command[0].contains('/') && self.keys.runs_in == RunsInName::Local {
            let program = self.document.variables.absolute(Path::new(&command[0]), self.document.location(written))?;
            command[0] = program.to_string_lossy().into_owned();
        }
        Ok(command)
    }

    /// The preset whose command serves when the section has none.
    fn preset_for_command(&self, kind: KindName) -> Option<&'static Preset> {
        match (kind, self.keys.profile) {
            (KindName::Codex, _) | (KindName::Terminal, ProfileName::Codex) => Preset::named("codex"),
            (KindName::Claude, _) | (KindName::Terminal, ProfileName::Claude) => Preset::named("claude"),
            _ => Preset::named(self.name).filter(|preset| preset.kind == kind),
        }
    }

    /// The variables of `env`, with `~/` expanded at the start of a value.
    fn env(&self, runs_in: &RunsIn) -> Result<BTreeMap<String, String>> {
        // The bot knows neither another user's home nor a container's.
        let home = match runs_in {
            RunsIn::Local { user: None } => self.document.variables.home(),
            _ => None,
        };
        let mut env = BTreeMap::new();
        for (name, written) in &self.keys.env {
            if !is_variable_name(name) {
                return Err(self.document.error(written, "a variable's name has only letters, digits and _"));
            }
            let mut value = written.get_ref().verbatim().to_owned();
            if let Some(rest) = value.strip_prefix("~/") {
                let problem = "this agent's home is not known here. Write the whole path.";
                let home = home.as_ref().ok_or_else(|| self.document.error(written, problem))?;
                value = home.join(rest).to_string_lossy().into_owned();
            }
            env.insert(name.clone(), value);
        }
        Ok(env)
    }

    /// Fails if the section has any of `keys`, which would have no effect without `condition`.
    fn refuse(&self, keys: &[&str], condition: &str) -> Result<()> {
        match keys.iter().find_map(|key| self.section.get_ref().get(key)) {
            Some(value) => Err(self.document.error(value, format!("this is only for {condition}"))),
            None => Ok(()),
        }
    }
}

fn kind<'de, D: Deserializer<'de>>(value: D) -> Result<Option<KindName>, D::Error> {
    use KindName::{Acp, Claude, Codex, Terminal};
    values::choice(value, &[("codex", Codex), ("claude", Claude), ("acp", Acp), ("terminal", Terminal)]).map(Some)
}

fn profile<'de, D: Deserializer<'de>>(value: D) -> Result<ProfileName, D::Error> {
    use ProfileName::{Claude, Codex, Generic};
    values::choice(value, &[("codex", Codex), ("claude", Claude), ("generic", Generic)])
}

pub fn permissions<'de, D: Deserializer<'de>>(value: D) -> Result<Permissions, D::Error> {
    values::choice(value, &[("ask", Permissions::Ask), ("edits", Permissions::Edits), ("full", Permissions::Full)])
}

fn runs_in<'de, D: Deserializer<'de>>(value: D) -> Result<RunsInName, D::Error> {
    use RunsInName::{Container, Kubernetes, Local};
    values::choice(value, &[("local", Local), ("container", Container), ("kubernetes", Kubernetes)])
}

fn user_name<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    values::one(value, |text| text.operand("a user's name")).map(Some)
}
