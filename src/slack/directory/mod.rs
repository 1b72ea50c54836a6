//! What Slack says of people, user groups and channels, and what the config lets people do.

mod access;
mod cache;
mod channels;

use std::sync::Arc;
use std::time::Duration;

pub use self::access::AccessRole;
use self::cache::Cache;
use super::Slack;
use super::api::{ApiError, UserProfile};
use super::rates::{ApiMethod, Priority};
use crate::calendar::Zone;
use crate::config::GitIdentity;
use crate::conversation::{ChannelId, UserId};

/// How long a change in Slack can take to count here.
const FRESH_FOR: Duration = Duration::from_mins(5);
/// How long the cache keeps what hardly ever changes: a name, and whether someone is a bot.
const KEPT_FOR: Duration = Duration::from_hours(24);

/// What Slack has lately said of users, user groups and channels.
#[derive(Default)]
pub(super) struct DirectoryCache {
    users: Cache<UserId, UserProfile>,
    groups: Cache<String, Arc<[UserId]>>,
    channel_names: Cache<ChannelId, Option<String>>,
}

impl Slack {
    /// What colleagues call the person, or their id if Slack won't say. An old name will do.
    pub async fn name(&self, user: &UserId) -> String {
        self.user(user, KEPT_FOR).await.map_or_else(|_| user.to_string(), |user| user.name)
    }

    /// The person's name and address, if their profile shows both.
    pub async fn git_identity(&self, user: &UserId) -> Option<GitIdentity> {
        self.user(user, KEPT_FOR).await.ok()?.identity
    }

    /// The time zone of the person's profile, if Slack says.
    pub async fn zone(&self, user: &UserId) -> Option<Zone> {
        self.user(user, FRESH_FOR).await.ok()?.zone?.parse().ok()
    }

    /// Whether the user is a bot. If Slack won't say, it is a person, whose Stop must work all the same.
    pub async fn is_bot(&self, user: &UserId) -> bool {
        *user == self.identity.user || self.user(user, KEPT_FOR).await.is_ok_and(|user| user.bot)
    }

    /// Whether Slack says that the user is no bot. An error means that it can't be told just now.
    pub(super) async fn is_person(&self, user: &UserId) -> Result<bool, ApiError> {
        false_if_refused(self.user(user, KEPT_FOR).await.map(|user| !user.bot))
    }

    /// Whether the person can open any public channel of the bot's workspace.
    pub(super) async fn is_full_member(&self, user: &UserId) -> Result<bool, ApiError> {
        let user = self.user(user, FRESH_FOR).await?;
        Ok(user.team.as_ref() == Some(&self.identity.team) && !user.guest && !user.deleted)
    }

    /// Whether Slack says that the person's account has been deactivated.
    pub async fn is_deactivated(&self, user: &UserId) -> bool {
        self.user(user, FRESH_FOR).await.is_ok_and(|user| user.deleted)
    }

    /// The members of a user group.
    async fn group_members(&self, group: &String) -> Result<Arc<[UserId]>, ApiError> {
        let fetch = || {
            let slack = self.clone();
            let group = group.clone();
            async move {
                let members = || slack.api.group_members(&group);
                slack.pacer.call(ApiMethod::Groups, Priority::Urgent, members).await.map(Arc::from)
            }
        };
        self.directory.groups.get(group, FRESH_FOR, fetch).await
    }

    /// A user's profile, which may be as old as `fresh_for`.
    async fn user(&self, user: &UserId, fresh_for: Duration) -> Result<UserProfile, ApiError> {
        let fetch = || {
            let slack = self.clone();
            let user = user.clone();
            async move { slack.pacer.call(ApiMethod::Users, Priority::Urgent, || slack.api.user(&user)).await }
        };
        self.directory.users.get(user, fresh_for, fetch).await
    }
}

/// Takes a refusal for a no, so that what Slack will never tell lets nobody in.
fn false_if_refused(outcome: Result<bool, ApiError>) -> Result<bool, ApiError> {
    match outcome {
        Err(error) if error.is_refusal() => Ok(false),
        outcome => outcome,
    }
}
