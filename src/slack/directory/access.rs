//! Whether the config names a person, directly or through a user group.

use super::{FRESH_FOR, false_if_refused};
use crate::config::Config;
use crate::config::is_group_id;
use crate::conversation::{ChannelId, UserId};
use crate::slack::Slack;
use crate::slack::api::ApiError;

/// What the config can allow a person to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessRole {
    /// May prompt, stop and answer questions.
    User,
    /// May allow or deny what an agent asks to do.
    Approver,
}

impl Slack {
    /// Whether the config gives the person this role in the channel. An error means that it can't be told just now.
    pub async fn has_role(
        &self,
        config: &Config,
        channel: &ChannelId,
        user: &UserId,
        role: AccessRole,
    ) -> Result<bool, ApiError> {
        if !config.allows_channel(channel.as_str()) {
            return Ok(false);
        }
        let access = &config.channel(channel.as_str()).access;
        let named: Vec<&String> = match (role, &access.approvers) {
            (AccessRole::Approver, Some(approvers)) => approvers.iter().collect(),
            _ => access.users.iter().chain(&access.groups).collect(),
        };
        self.is_named(&named, user).await
    }

    /// Whether the config makes the person an admin. An error means that it can't be told just now.
    pub async fn is_admin(&self, config: &Config, user: &UserId) -> Result<bool, ApiError> {
        self.is_named(&Vec::from_iter(&config.admins), user).await
    }

    /// Whether `named` has the person's id, or the id of a group that they are in.
    async fn is_named(&self, named: &[&String], user: &UserId) -> Result<bool, ApiError> {
        if named.iter().any(|name| *name == user.as_str()) {
            return Ok(true);
        }
        for group in named.iter().filter(|name| is_group_id(name)) {
            if false_if_refused(self.is_colleague_in(group, user).await)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the user is in the group, and a full member of the organisation. Guests and people from other
    /// organisations have access only if they are named.
    async fn is_colleague_in(&self, group: &String, user: &UserId) -> Result<bool, ApiError> {
        if !self.group_members(group).await?.contains(user) {
            return Ok(false);
        }
        let user = self.user(user, FRESH_FOR).await?;
        Ok(user.belongs_to(&self.identity) && !user.guest && !user.bot && !user.deleted)
    }
}
