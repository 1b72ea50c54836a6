//! The `[access]` section, and the same keys in a channel's section.

use serde::{Deserialize, Deserializer};

use super::load::values::{self, Problem, Scalar};
use super::load::{ConfigDocument, Result, entries};

/// Who may use the bot in a channel.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub users: Vec<String>,
    /// User groups, whose full members of this organisation are let in.
    pub groups: Vec<String>,
    /// User and group ids of those who may answer an approval. Without a list, anyone who is let in may.
    pub approvers: Option<Vec<String>>,
}

impl Access {
    pub(super) fn lets_nobody_in(&self) -> bool {
        self.users.is_empty() && self.groups.is_empty()
    }

    /// Every user and group id that is named, in any of the lists.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.users.iter().chain(&self.groups).chain(self.approvers.iter().flatten())
    }
}

/// The keys that name people, under `[access]` or `[channels.ID]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AccessSection {
    #[serde(deserialize_with = "user_ids")]
    users: Option<Vec<String>>,
    #[serde(deserialize_with = "group_ids")]
    groups: Option<Vec<String>>,
    #[serde(deserialize_with = "user_or_group_ids")]
    approvers: Option<Vec<String>>,
}

impl AccessSection {
    /// Fills in what the section leaves out.
    pub fn inheriting(self, inherited: &Access) -> Access {
        let approvers = self.approvers.or_else(|| inherited.approvers.clone());
        if self.users.is_none() && self.groups.is_none() {
            return Access { approvers, ..inherited.clone() };
        }
        // A channel that names its users means those alone, so an inherited group must not let others in.
        Access { users: self.users.unwrap_or_default(), groups: self.groups.unwrap_or_default(), approvers }
    }
}

/// The keys of `[access]` that a channel's section does not have.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct BotAccessSection {
    #[serde(deserialize_with = "channel_ids")]
    pub channels: Option<Vec<String>>,
    #[serde(deserialize_with = "user_or_group_ids")]
    pub admins: Option<Vec<String>>,
}

/// Whether `[access]` or any channel names a user group.
pub(super) fn names_a_group(document: &ConfigDocument) -> Result<bool> {
    let channels = document.section("channels");
    let everywhere = document.section("access");
    let admins = document.read::<BotAccessSection>(&everywhere)?.admins;
    let mut found = admins.iter().flatten().any(|id| is_group_id(id));
    for section in entries(&channels).map(|(_, section)| section).chain([&everywhere]) {
        let access = document.read::<AccessSection>(section)?.inheriting(&Access::default());
        found |= access.ids().any(|id| is_group_id(id));
    }
    Ok(found)
}

/// Whether `id` has the form of a user group's id.
pub fn is_group_id(id: &str) -> bool {
    GROUP.has_form_of(id)
}

/// One kind of Slack id.
pub(super) struct IdKind {
    /// The letters that such an id can start with.
    initials: &'static [char],
    /// What such an id is and where to find one, for an error.
    description: &'static str,
}

pub(super) const USER: IdKind = IdKind {
    initials: &['U', 'W'],
    description: "a member id such as U0123456789. In Slack, open the profile, then ⋮ > Copy member ID.",
};
const GROUP: IdKind = IdKind {
    initials: &['S'],
    description: "a user group id such as S0123456789. In Slack, open the group, then … > Copy group ID.",
};
const USER_OR_GROUP: IdKind = IdKind {
    initials: &['U', 'W', 'S'],
    description: "a member id such as U0123456789, or a user group id such as S0123456789",
};
pub(super) const APP: IdKind = IdKind {
    initials: &['B', 'A'],
    description: "a bot's id such as B0123456789, or an app's such as A0123456789. \
                  An app's id is in the address of its page in the Slack Marketplace.",
};
pub(super) const CHANNEL: IdKind = IdKind {
    initials: &['C', 'G', 'D'],
    description: "a channel id such as C0123456789. Slack shows it at the foot of the channel's details.",
};

impl IdKind {
    /// Reads an id, or a mention as Slack writes it, such as `<@U0123456789|ana>`.
    pub fn parse(&self, text: &Scalar) -> Result<String, Problem> {
        let id = text.required()?.trim_start_matches(['<', '@', '#']).split(['|', '>']).next().unwrap_or_default();
        if id.len() > 1 && self.has_form_of(id) { Ok(id.to_owned()) } else { Err(text.is_not(self.description)) }
    }

    /// Whether `id` starts with one of this kind's initials, and has only capitals and digits.
    fn has_form_of(&self, id: &str) -> bool {
        id.starts_with(self.initials) && id.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
    }

    fn list<'de, D: Deserializer<'de>>(&self, value: D) -> Result<Option<Vec<String>>, D::Error> {
        values::words(value, |word| self.parse(word)).map(Some)
    }
}

fn user_ids<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Vec<String>>, D::Error> {
    USER.list(value)
}

fn group_ids<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Vec<String>>, D::Error> {
    GROUP.list(value)
}

fn user_or_group_ids<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Vec<String>>, D::Error> {
    USER_OR_GROUP.list(value)
}

fn channel_ids<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Vec<String>>, D::Error> {
    CHANNEL.list(value)
}
