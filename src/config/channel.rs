//! The `[defaults]` section, and the `[channels.ID]` sections that override it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;

use super::access::{Access, AccessSection, CHANNEL};
use super::agent::Agents;
use super::load::values::{self, OneOrMany, Scalar};
use super::load::{ConfigDocument, Result, Value, entries};
use super::repos::{ListedRepository, Repositories, Repository, branch};

/// The settings of the threads in one channel.
#[derive(Clone, Debug)]
pub struct ChannelConfig {
    pub access: Access,
    /// The name of the agent that a new thread gets.
    pub agent: String,
    /// The agents that `!agent` may choose, among them `agent`.
    pub agents: Vec<String>,
    pub folder: Folder,
    /// The repositories that its `repos` names. See [`Self::choices`].
    pub repos: Vec<ListedRepository>,
    pub follow_ups: FollowUps,
    pub after_restart: AfterRestart,
    /// The model to ask for. Without one, the agent chooses.
    pub model: Option<String>,
    /// Standing instructions for every thread.
    pub instructions: Option<String>,
    /// Whether the agent settings in the working folder apply in full.
    pub trust_repo: bool,
}

impl ChannelConfig {
    /// The settings that `[defaults]` starts from.
    fn built_in(access: Access, agent: String) -> Self {
        Self {
            access,
            agent,
            agents: Vec::new(),
            folder: Folder::Scratch,
            repos: Vec::new(),
            follow_ups: FollowUps::Steer,
            after_restart: AfterRestart::Ask,
            model: None,
            instructions: None,
            trust_repo: false,
        }
    }

    /// What `!repo` can choose: the listed repositories, and then the channel's own by the last part of its address.
    pub fn choices(&self) -> Vec<ListedRepository> {
        let mut choices = self.repos.clone();
        if let Folder::Clone(own) = &self.folder {
            let name = own.short_name();
            if !choices.iter().any(|listed| listed.is_named(&name) || listed.repository == *own) {
                choices.push(ListedRepository { name, repository: own.clone(), trust_repo: self.trust_repo });
            }
        }
        choices
    }

    /// The channel's own repository, and the listed ones.
    pub fn repositories(&self) -> impl Iterator<Item = &Repository> {
        self.folder.repository().into_iter().chain(self.repos.iter().map(|listed| &listed.repository))
    }
}

/// Where a thread's agent works.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Folder {
    /// An empty folder for each thread.
    Scratch,
    /// One folder for all threads.
    Shared(PathBuf),
    /// A clone and a branch for each thread.
    Clone(Repository),
}

impl Folder {
    pub fn repository(&self) -> Option<&Repository> {
        if let Self::Clone(repository) = self { Some(repository) } else { None }
    }
}

/// What becomes of a request that arrives during a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowUps {
    /// It joins the running turn, where the agent can do that.
    Steer,
    /// It waits for a turn of its own.
    Queue,
}

/// What becomes of work that a restart has cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterRestart {
    /// It waits for a person to press Continue.
    Ask,
    /// The bot presses Continue itself, once for each turn.
    Continue,
}

/// The defaults, and the channels that override them.
pub(super) struct Channels {
    pub defaults: ChannelConfig,
    pub by_id: BTreeMap<String, ChannelConfig>,
}

impl Channels {
    pub fn read(document: &ConfigDocument, agents: &mut Agents, repositories: &Repositories) -> Result<Self> {
        let sections = document.section("channels");
        let (default_access, accesses) = read_access(document, &sections)?;
        let default_keys: ChannelSection = document.read_section("defaults")?;
        let agent = match &default_keys.agent {
            Some(name) => agents.resolve(name)?,
            None => agents.implied_default()?,
        };
        let built_in = ChannelConfig::built_in(default_access, agent);
        let defaults = default_keys.inheriting(built_in, document, agents, repositories)?;

        let mut by_id = BTreeMap::new();
        for ((name, section), access) in entries(&sections).zip(accesses) {
            let id = CHANNEL.parse(&Scalar::from(name)).map_err(|problem| document.error(section, problem))?;
            let mut inherited = ChannelConfig { access, ..defaults.clone() };
            // Unless the defaults list agents, a channel with an agent of its own offers no other.
            if default_keys.agents.is_none() {
                inherited.agents.clear();
            }
            let keys: ChannelSection = document.read(section)?;
            by_id.insert(id, keys.inheriting(inherited, document, agents, repositories)?);
        }
        Ok(Self { defaults, by_id })
    }
}

/// Reads the default access, and that of each of the `channels` in the order of the file.
///
/// It fails if nobody may use the bot anywhere.
fn read_access(document: &ConfigDocument, channels: &Value) -> Result<(Access, Vec<Access>)> {
    let section = document.section("access");
    let default = document.read::<AccessSection>(&section)?.inheriting(&Access::default());
    let mut of_channels = Vec::new();
    for (_, channel) in entries(channels) {
        of_channels.push(document.read::<AccessSection>(channel)?.inheriting(&default));
    }
    if default.lets_nobody_in() && of_channels.iter().all(Access::lets_nobody_in) {
        return Err(document.error(
            section.get_ref().get("users").unwrap_or(&section),
            "nobody may use the bot. Add users = [\"U0123456789\"] with your Slack member id under [access], \
             or set TURNWATCH_USERS. `turnwatch init` writes a whole config.",
        ));
    }
    Ok((default, of_channels))
}

/// The keys of `[defaults]`, which a channel's section has too. An empty text turns off what would be inherited.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ChannelSection {
    agent: Option<Spanned<Scalar>>,
    agents: Option<Spanned<OneOrMany<Spanned<Scalar>>>>,
    workdir: Option<Spanned<Scalar>>,
    repo: Option<Spanned<Scalar>>,
    repos: Option<Spanned<OneOrMany<Spanned<Scalar>>>>,
    base: Option<Spanned<Scalar>>,
    setup: Option<Spanned<Scalar>>,
    #[serde(deserialize_with = "follow_ups")]
    follow_ups: Option<FollowUps>,
    #[serde(deserialize_with = "after_restart")]
    after_restart: Option<AfterRestart>,
    model: Option<Scalar>,
    instructions: Option<Scalar>,
    #[serde(deserialize_with = "some_boolean")]
    trust_repo: Option<bool>,
}

impl ChannelSection {
    /// Fills in what the section leaves out.
    fn inheriting(
        &self,
        inherited: ChannelConfig,
        document: &ConfigDocument,
        agents: &mut Agents,
        repositories: &Repositories,
    ) -> Result<ChannelConfig> {
        let agent = match &self.agent {
            Some(name) => agents.resolve(name)?,
            None => inherited.agent.clone(),
        };
        let mut offered = match &self.agents {
            Some(names) => {
                values::spanned_words(names).iter().map(|name| agents.resolve(name)).collect::<Result<_>>()?
            }
            None => inherited.agents,
        };
        if !offered.contains(&agent) {
            offered.insert(0, agent.clone());
        }
        // A model is inherited only together with the agent that it was chosen for.
        let inherited_model = if agent == inherited.agent { inherited.model } else { None };
        let folder = self.folder(inherited.folder, document, repositories)?;
        let repos = match &self.repos {
            Some(names) => {
                let named = |name| repositories.named(&name, document);
                values::spanned_words(names).into_iter().map(named).collect::<Result<_>>()?
            }
            None => inherited.repos,
        };
        agents.check_can_share(&offered, &folder)?;
        // Trust is inherited only together with the folder that it was given to.
        let inherited_trust = inherited.trust_repo && self.workdir.is_none() && self.repo.is_none();
        Ok(ChannelConfig {
            access: inherited.access,
            agent,
            agents: offered,
            folder,
            repos,
            follow_ups: self.follow_ups.unwrap_or(inherited.follow_ups),
            after_restart: self.after_restart.unwrap_or(inherited.after_restart),
            model: self.model.as_ref().map_or(inherited_model, Scalar::to_optional),
            instructions: self.instructions.as_ref().map_or(inherited.instructions, Scalar::to_optional),
            trust_repo: self.trust_repo.unwrap_or(inherited_trust),
        })
    }

    fn folder(&self, inherited: Folder, document: &ConfigDocument, repositories: &Repositories) -> Result<Folder> {
        let mut folder = match (unless_empty(&self.workdir), unless_empty(&self.repo)) {
            (Some(_), Some(repo)) => {
                let problem = "workdir is set too. Keep workdir for one shared folder, or repo for a clone per thread.";
                return Err(document.error(repo, problem));
            }
            (Some(workdir), None) => Folder::Shared(document.path(workdir)?),
            (None, Some(repo)) => Folder::Clone(repositories.at(repo, document)?),
            (None, None) if self.workdir.is_some() || self.repo.is_some() => Folder::Scratch,
            (None, None) => inherited,
        };
        if let Folder::Clone(repository) = &mut folder {
            if let Some(base) = &self.base {
                repository.base = branch(base, document)?;
            }
            if let Some(setup) = &self.setup {
                repository.setup = setup.get_ref().to_optional();
            }
        } else if let Some(misplaced) = unless_empty(&self.base).or(unless_empty(&self.setup)) {
            return Err(document.error(misplaced, "this is about a thread's clone, so it needs repo"));
        }
        Ok(folder)
    }
}

fn unless_empty(key: &Option<Spanned<Scalar>>) -> Option<&Spanned<Scalar>> {
    key.as_ref().filter(|text| text.get_ref().optional().is_some())
}

fn follow_ups<'de, D: Deserializer<'de>>(value: D) -> Result<Option<FollowUps>, D::Error> {
    values::choice(value, &[("steer", FollowUps::Steer), ("queue", FollowUps::Queue)]).map(Some)
}

fn after_restart<'de, D: Deserializer<'de>>(value: D) -> Result<Option<AfterRestart>, D::Error> {
    values::choice(value, &[("ask", AfterRestart::Ask), ("continue", AfterRestart::Continue)]).map(Some)
}

fn some_boolean<'de, D: Deserializer<'de>>(value: D) -> Result<Option<bool>, D::Error> {
    values::boolean(value).map(Some)
}
