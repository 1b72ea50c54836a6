//! Who people are, what channels are called, and what they may do.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tracing::warn;

use super::Slack;
use super::api::{ApiError, ChannelInfo, UserProfile};
use super::rates::{ApiMethod, Priority};
use crate::calendar::Zone;
use crate::clock::now;
use crate::config::{Config, GitIdentity};
use crate::conversation::{ChannelId, Time, UserId};

/// How long a change in Slack can take to count here.
const FRESH_FOR: Duration = Duration::from_mins(5);
/// How long the cache keeps what hardly ever changes: a name, and whether someone is a bot.
const KEPT_FOR: Duration = Duration::from_hours(24);
/// How long a failed lookup is not made again.
const ERROR_KEPT_FOR: Duration = Duration::from_secs(5);
/// How many people, groups or channels are remembered.
const MAX_REMEMBERED: usize = 4096;
/// How long a caller waits for a lookup. A name is not worth more, and Slack's 3 s for an acknowledgement allow no more
/// for a decision.
const CALLER_WAIT: Duration = Duration::from_millis(1200);
/// How long a lookup goes on after its callers have given up.
const LONGEST_LOOKUP: Duration = Duration::from_secs(15);

/// What the config can allow a person to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessRole {
    /// May prompt, stop and answer questions.
    User,
    /// May allow or deny what an agent asks to do.
    Approver,
}

/// What Slack has lately said of users, user groups and channels.
#[derive(Default)]
pub(super) struct DirectoryCache {
    users: Cache<UserId, UserProfile>,
    groups: Cache<String, Arc<[UserId]>>,
    channels: Cache<ChannelId, Option<String>>,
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

    /// A channel's name. Gives nothing if Slack won't say, as for a private channel that the bot is not in.
    pub async fn channel_name(&self, channel: &ChannelId) -> Option<String> {
        let fetch = || {
            let slack = self.clone();
            let channel = channel.clone();
            async move { Ok(slack.channel_info(&channel, Priority::Urgent).await?.name) }
        };
        self.directory.channels.get(channel, KEPT_FOR, fetch).await.ok()?
    }

    /// What Slack says of a channel now. It is not remembered, since a channel can be made private at any time.
    pub(super) async fn channel_info(&self, channel: &ChannelId, priority: Priority) -> Result<ChannelInfo, ApiError> {
        self.pacer.call(ApiMethod::ChannelInfo, priority, || self.api.channel(channel)).await
    }

    /// Whether the person can open any public channel of the bot's workspace.
    pub(super) async fn is_full_member(&self, user: &UserId) -> Result<bool, ApiError> {
        let user = self.user(user, FRESH_FOR).await?;
        Ok(user.team.as_ref() == Some(&self.identity.team) && !user.guest && !user.deleted)
    }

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

    /// Whether Slack says that the person's account has been deactivated.
    pub async fn is_deactivated(&self, user: &UserId) -> bool {
        self.user(user, FRESH_FOR).await.is_ok_and(|user| user.deleted)
    }

    /// Whether these ids have the person's, or that of a group which they are in.
    async fn is_named(&self, named: &[&String], user: &UserId) -> Result<bool, ApiError> {
        if named.iter().any(|name| *name == user.as_str()) {
            return Ok(true);
        }
        for group in named.iter().filter(|name| name.starts_with('S')) {
            if false_if_refused(self.is_colleague_in(group, user).await)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the user is in the group, and a full member of the organisation. Guests and people from other
    /// organisations have access only if they are named.
    async fn is_colleague_in(&self, group: &String, user: &UserId) -> Result<bool, ApiError> {
        if !self.members(group).await?.contains(user) {
            return Ok(false);
        }
        let user = self.user(user, FRESH_FOR).await?;
        Ok(user.belongs_to(&self.identity) && !user.guest && !user.bot && !user.deleted)
    }

    async fn members(&self, group: &String) -> Result<Arc<[UserId]>, ApiError> {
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

/// A call for one key, under way or finished.
type Lookup<V> = Shared<BoxFuture<'static, FinishedLookup<V>>>;

/// What a call gave, and when.
#[derive(Clone)]
struct FinishedLookup<V> {
    at: Time,
    outcome: Result<V, ApiError>,
}

/// Remembers lookups by their keys.
///
/// Callers that ask at the same time share one call. It goes on when they give up, so that their next try finds it
/// done.
struct Cache<K, V>(Mutex<HashMap<K, Lookup<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash + Display, V: Clone + Send + Sync + 'static> Cache<K, V> {
    async fn get<F>(&self, key: &K, fresh_for: Duration, fetch: impl FnOnce() -> F) -> Result<V, ApiError>
    where
        F: Future<Output = Result<V, ApiError>> + Send + 'static,
    {
        let lookup = self.lookup(key, fresh_for, fetch);
        within(CALLER_WAIT, lookup.map(|finished| finished.outcome)).await
    }

    fn lookup<F>(&self, key: &K, fresh_for: Duration, fetch: impl FnOnce() -> F) -> Lookup<V>
    where
        F: Future<Output = Result<V, ApiError>> + Send + 'static,
    {
        let mut lookups = self.0.lock();
        let is_fresh = |FinishedLookup { at, outcome }: &FinishedLookup<V>| {
            now().since(*at) <= if outcome.is_ok() { fresh_for } else { ERROR_KEPT_FOR }
        };
        if let Some(lookup) = lookups.get(key).filter(|lookup| lookup.peek().is_none_or(is_fresh)) {
            return lookup.clone();
        }
        if lookups.len() >= MAX_REMEMBERED {
            lookups.clear();
        }
        let who = key.to_string();
        let finish = move |outcome: Result<V, ApiError>| FinishedLookup {
            at: now(),
            outcome: outcome.inspect_err(|error| warn!("Slack did not describe {who}: {error}")),
        };
        let lookup = within(LONGEST_LOOKUP, fetch()).map(finish).boxed().shared();
        tokio::spawn(lookup.clone());
        lookups.insert(key.clone(), lookup.clone());
        lookup
    }
}

async fn within<V>(limit: Duration, call: impl Future<Output = Result<V, ApiError>>) -> Result<V, ApiError> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(ApiError::Uncertain("no reply in time".into())))
}
