//! `[access]`, `[defaults]` and the channels that override them.

use std::collections::BTreeMap;

use super::agents::Agents;
use super::tree::{Node, Value};
use super::{Result, Variables};
use crate::config::{Access, ChannelConfig, Folder, FollowUps, Repository};

/// The letters that one kind of id starts with, and how to find one.
struct IdKind(&'static str, &'static str);

const USER: IdKind =
    IdKind("UW", "a member id such as U0123456789. In Slack, open the profile, then ⋮ > Copy member ID.");
const GROUP: IdKind =
    IdKind("S", "a user group id such as S0123456789. In Slack, open the group, then … > Copy group ID.");
const APPROVER: IdKind = IdKind("UWS", "a member id such as U0123456789, or a user group id such as S0123456789");
const CHANNEL: IdKind =
    IdKind("CGD", "a channel id such as C0123456789. Slack shows it at the foot of the channel's details.");

impl IdKind {
    /// Also takes a mention as Slack writes it, such as `<@U0123456789|ana>`.
    fn parse(&self, node: &Node) -> Result<String> {
        let text = node.text()?;
        let id = text.trim_start_matches(['<', '@', '#']).split(['|', '>']).next().unwrap_or_default();
        let well_formed = id.len() > 1 && id.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
        if well_formed && id.starts_with(|c| self.0.contains(c)) { Ok(id.to_owned()) } else { Err(node.is_not(self.1)) }
    }

    fn list(&self, node: &Node) -> Result<Vec<String>> {
        node.words(|word| self.parse(word))
    }
}

pub fn channel_ids(node: &Node) -> Result<Vec<String>> {
    CHANNEL.list(node)
}

/// The defaults, and each channel by its id.
pub fn all(
    root: &Node,
    agents: &mut Agents,
    variables: &Variables,
) -> Result<(ChannelConfig, BTreeMap<String, ChannelConfig>)> {
    let (everywhere, section) = (root.section("access"), root.section("defaults"));
    let access = access(&everywhere, &Access::default())?;
    let sections = root.section("channels");
    let accesses = sections.entries().map(|(_, section)| self::access(section, &access)).collect::<Result<Vec<_>>>()?;
    if accesses.iter().chain([&access]).all(|access| access.users.is_empty() && access.groups.is_empty()) {
        return Err(everywhere.get("users").unwrap_or(&everywhere).error(
            "nobody may use the bot. Add users = [\"U0123456789\"] with your Slack member id under [access], \
             or set TURNWATCH_USERS. `turnwatch init` writes a whole config.",
        ));
    }

    let agent = match section.read("agent", |node| agents.named(node))? {
        Some(agent) => agent,
        None => agents.only(&section)?,
    };
    let bare = ChannelConfig {
        access: access.clone(),
        agents: vec![agent.clone()],
        agent,
        folder: Folder::Scratch,
        follow_ups: FollowUps::Steer,
        model: None,
        instructions: None,
    };
    let defaults = channel(&section, &bare, access, agents, variables)?;

    let mut channels = BTreeMap::new();
    for ((name, own), access) in sections.entries().zip(accesses) {
        let id = CHANNEL.parse(&Node { value: Value::Text(name.to_owned()), ..own.clone() })?;
        // Unless the defaults list agents, a channel with an agent of its own offers no other.
        let offered = if section.get("agents").is_some() { defaults.agents.clone() } else { Vec::new() };
        let inherited = ChannelConfig { agents: offered, ..defaults.clone() };
        channels.insert(id, channel(own, &inherited, access, agents, variables)?);
    }
    Ok((defaults, channels))
}

pub fn names_groups(root: &Node) -> Result<bool> {
    let (everywhere, channels) = (root.section("access"), root.section("channels"));
    channels.entries().map(|(_, section)| section).chain([&everywhere]).try_fold(false, |found, section| {
        let Access { groups, approvers, .. } = access(section, &Access::default())?;
        Ok(found || groups.iter().chain(approvers.iter().flatten()).any(|id| id.starts_with('S')))
    })
}

fn access(section: &Node, inherited: &Access) -> Result<Access> {
    let users = section.read("users", |node| USER.list(node))?;
    let groups = section.read("groups", |node| GROUP.list(node))?;
    let approvers = section.read("approvers", |node| APPROVER.list(node))?.or_else(|| inherited.approvers.clone());
    // A channel that names its users means those alone, so an inherited group must not let others in.
    Ok(match (users, groups) {
        (None, None) => Access { approvers, ..inherited.clone() },
        (users, groups) => Access { users: users.unwrap_or_default(), groups: groups.unwrap_or_default(), approvers },
    })
}

fn channel(
    section: &Node,
    inherited: &ChannelConfig,
    access: Access,
    agents: &mut Agents,
    variables: &Variables,
) -> Result<ChannelConfig> {
    let agent = section.read("agent", |node| agents.named(node))?.unwrap_or_else(|| inherited.agent.clone());
    let listed = section.read("agents", |list| list.words(|word| Ok(word.clone())))?;
    let mut offered = match listed {
        Some(names) => names.iter().map(|name| agents.named(name)).collect::<Result<_>>()?,
        None => inherited.agents.clone(),
    };
    if !offered.contains(&agent) {
        offered.insert(0, agent.clone());
    }
    let follow_ups = [("steer", FollowUps::Steer), ("queue", FollowUps::Queue)];
    // One agent's model means nothing to another.
    let model = inherited.model.clone().filter(|_| agent == inherited.agent);
    Ok(ChannelConfig {
        access,
        agents: offered,
        agent,
        folder: folder(section, &inherited.folder, variables)?,
        follow_ups: section.read("follow_ups", |node| node.choice(&follow_ups))?.unwrap_or(inherited.follow_ups),
        model: section.read("model", Node::optional_text)?.unwrap_or(model),
        instructions: section
            .read("instructions", Node::optional_text)?
            .unwrap_or_else(|| inherited.instructions.clone()),
    })
}

fn folder(section: &Node, inherited: &Folder, variables: &Variables) -> Result<Folder> {
    let given = |key| -> Result<_> { Ok(section.read(key, Node::optional_text)?.flatten().and(section.get(key))) };
    let mut folder = match (given("workdir")?, given("repo")?) {
        (Some(_), Some(repo)) => {
            return Err(
                repo.error("workdir is set too. Keep workdir for one shared folder, or repo for a clone per thread.")
            );
        }
        (Some(workdir), None) => Folder::Shared(workdir.path(variables)?),
        (None, Some(repo)) => Folder::Clone(Repository { source: source(repo, variables)?, base: None, setup: None }),
        (None, None) if section.get("workdir").or(section.get("repo")).is_some() => Folder::Scratch,
        (None, None) => inherited.clone(),
    };
    if let Folder::Clone(Repository { base, setup, .. }) = &mut folder {
        *base = section.read("base", branch)?.unwrap_or(base.take());
        *setup = section.read("setup", Node::optional_text)?.unwrap_or(setup.take());
    } else if let Some(stray) = given("base")?.or(given("setup")?) {
        return Err(stray.error("this is about a thread's clone, so it needs repo"));
    }
    Ok(folder)
}

fn source(node: &Node, variables: &Variables) -> Result<String> {
    let text = node.text()?;
    match is_remote(&text) {
        _ if text.starts_with('-') => Err(node.is_not("a repository's URL or path")),
        true => Ok(text),
        false => Ok(node.path(variables)?.to_string_lossy().into_owned()),
    }
}

/// Git's own rule: a colon before any slash makes it a URL or `host:path`.
pub fn is_remote(source: &str) -> bool {
    source.split('/').next().is_some_and(|start| start.contains(':'))
}

fn branch(node: &Node) -> Result<Option<String>> {
    match node.optional_text()? {
        Some(name) if !is_branch(&name) => Err(node.is_not("a branch's name")),
        name => Ok(name),
    }
}

/// The rules of `git check-ref-format --branch`.
pub fn is_branch(name: &str) -> bool {
    let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    !(name.starts_with('-')
        || name.ends_with('.')
        || name.contains("..")
        || name.contains("@{")
        || name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        || name.split('/').any(bad_part))
}
