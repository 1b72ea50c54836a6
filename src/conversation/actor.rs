//! Who causes things, and who may no longer do so.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{RuleName, UserId};
use crate::config::{Permissions, RuleConfig};

/// Who caused something: made a request, ordered a Stop or opened a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Actor {
    #[serde(rename = "person")]
    Person(UserId),
    #[serde(rename = "rule")]
    Rule(Arc<Rule>),
    /// Whoever runs the bot, from its command line.
    #[serde(rename = "operator")]
    Operator,
    /// The bot, of its own accord.
    #[default]
    #[serde(rename = "system")]
    System,
}

/// A trigger or a schedule, as it was when it fired.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    #[serde(rename = "name")]
    pub name: RuleName,
    /// Whose access and budget its work has.
    #[serde(rename = "owner")]
    pub owner: UserId,
    #[serde(rename = "permissions")]
    pub permissions: Permissions,
}

impl From<&RuleConfig> for Rule {
    fn from(config: &RuleConfig) -> Self {
        Self { name: config.name.as_str().into(), owner: config.owner.as_str().into(), permissions: config.permissions }
    }
}

impl Actor {
    /// The person, if the actor is one.
    pub fn person(&self) -> Option<&UserId> {
        match self {
            Self::Person(user) => Some(user),
            Self::Rule(_) | Self::Operator | Self::System => None,
        }
    }

    pub fn rule(&self) -> Option<&Rule> {
        if let Self::Rule(rule) = self { Some(rule) } else { None }
    }

    /// Whose access and budget the actor's work has: the person's, or that of the rule's owner.
    pub fn responsible(&self) -> Option<&UserId> {
        self.person().or(self.rule().map(|rule| &rule.owner))
    }

    pub fn is_person(&self, user: &UserId) -> bool {
        self.person() == Some(user)
    }

    /// The actor as it is displayed, or nothing for the system. The history names only those who ordered a Stop.
    pub fn name_unless_system(&self) -> Option<String> {
        if *self == Self::System { None } else { Some(self.to_string()) }
    }
}

/// How the history and the log name an actor.
impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(user) => user.fmt(f),
            Self::Rule(rule) => write!(f, "rule:{}", rule.name),
            Self::Operator => f.write_str("operator"),
            Self::System => f.write_str("system"),
        }
    }
}

/// The people who are responsible for these actors, sorted and once each.
pub(super) fn people_among<'a>(actors: impl Iterator<Item = &'a Actor>) -> Vec<UserId> {
    let mut people: Vec<UserId> = actors.filter_map(Actor::responsible).cloned().collect();
    people.sort();
    people.dedup();
    people
}

/// Who may no longer use the bot in a thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessLoss {
    /// Nobody may use it in this channel.
    #[serde(rename = "channel")]
    Channel,
    #[serde(rename = "person")]
    Person(UserId),
}

impl AccessLoss {
    /// Whether work for this actor has to end.
    pub(super) fn affects(&self, actor: &Actor) -> bool {
        match self {
            Self::Channel => true,
            Self::Person(user) => actor.responsible() == Some(user),
        }
    }
}
