//! Who causes things, and who may no longer do so.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{RuleName, UserId};

/// Who caused something: made a request, ordered a Stop or opened a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Actor {
    #[serde(rename = "person")]
    Person(UserId),
    /// Something that was set up to act by itself, such as a schedule.
    #[serde(rename = "rule")]
    Rule(RuleName),
    /// The bot, of its own accord.
    #[default]
    #[serde(rename = "system")]
    System,
}

impl Actor {
    /// The person, if the actor is one.
    pub fn person(&self) -> Option<&UserId> {
        match self {
            Self::Person(user) => Some(user),
            Self::Rule(_) | Self::System => None,
        }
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
            Self::Rule(rule) => write!(f, "rule:{rule}"),
            Self::System => f.write_str("system"),
        }
    }
}

/// The people among these actors, sorted and once each.
pub(super) fn people_among<'a>(actors: impl Iterator<Item = &'a Actor>) -> Vec<UserId> {
    let mut people: Vec<UserId> = actors.filter_map(Actor::person).cloned().collect();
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
            Self::Person(user) => actor.is_person(user),
        }
    }
}
