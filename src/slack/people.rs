//! Who people are, and what they may do.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::OnceCell;
use tracing::warn;

use super::Slack;
use super::api::{Failure, User};
use super::rates::{Method, Priority, now};
use crate::config::Config;
use crate::conversation::{ChannelId, Time, UserId};

/// How long a change in Slack can take to count here.
const FRESH_FOR: Duration = Duration::from_mins(5);
const FAILURE_FOR: Duration = Duration::from_secs(5);
/// How many people or groups are remembered.
const REMEMBERED: usize = 4096;
/// A name is not worth a longer wait, and Slack's 3 s for an acknowledgement allow none for a decision.
const PATIENCE: Duration = Duration::from_millis(1200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// May prompt, stop and answer questions.
    User,
    Approver,
}

#[derive(Default)]
pub(super) struct People {
    users: Cache<UserId, User>,
    groups: Cache<String, Arc<[UserId]>>,
}

impl Slack {
    /// What colleagues call the person, or their id if Slack won't say. An old name will do.
    pub async fn name(&self, user: &UserId) -> String {
        let found = self.people.users.get(user, Duration::from_hours(24), self.look_up(user)).await;
        found.map_or_else(|_| user.to_string(), |user| user.name)
    }

    /// An error means that it can't be told just now.
    pub async fn may(&self, config: &Config, channel: &ChannelId, user: &UserId, role: Role) -> Result<bool, Failure> {
        let id = channel.as_str();
        let listed = config.allowed_channels.as_ref().is_none_or(|channels| channels.iter().any(|it| it == id));
        if !(listed || id.starts_with('D') || config.channels.contains_key(id)) {
            return Ok(false);
        }
        let access = &config.channel(id).access;
        let named: Vec<&String> = match (role, &access.approvers) {
            (Role::Approver, Some(approvers)) => approvers.iter().collect(),
            _ => access.users.iter().chain(&access.groups).collect(),
        };
        if named.iter().any(|name| *name == user.as_str()) {
            return Ok(true);
        }
        for group in named.into_iter().filter(|name| name.starts_with('S')) {
            if unless_refused(self.is_colleague_in(group, user).await)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Guests and people from other organisations are out unless they are named.
    async fn is_colleague_in(&self, group: &String, user: &UserId) -> Result<bool, Failure> {
        let members = self.pacer.call(Method::Groups, Priority::Urgent, || self.api.group_members(group));
        let members = self.people.groups.get(group, FRESH_FOR, async { members.await.map(Arc::from) }).await?;
        if !members.contains(user) {
            return Ok(false);
        }
        let user = self.people.users.get(user, FRESH_FOR, self.look_up(user)).await?;
        Ok(user.belongs_to(&self.identity) && !user.guest && !user.bot && !user.deleted)
    }

    async fn look_up(&self, user: &UserId) -> Result<User, Failure> {
        Box::pin(self.pacer.call(Method::Users, Priority::Urgent, || self.api.user(user))).await
    }
}

/// What Slack will never tell lets nobody in.
fn unless_refused(outcome: Result<bool, Failure>) -> Result<bool, Failure> {
    match outcome {
        Err(Failure::Retry { .. } | Failure::Uncertain(_)) => outcome,
        outcome => Ok(outcome.unwrap_or(false)),
    }
}

type Lookup<V> = Arc<OnceCell<(Time, Result<V, Failure>)>>;

/// Callers that ask at the same time share one call, and get its result in the order in which they asked.
struct Cache<K, V>(Mutex<HashMap<K, Lookup<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash + std::fmt::Display, V: Clone> Cache<K, V> {
    async fn get(
        &self,
        key: &K,
        fresh_for: Duration,
        fetch: impl Future<Output = Result<V, Failure>>,
    ) -> Result<V, Failure> {
        let fetch = || async {
            let too_slow = |_| Failure::Uncertain("no reply in time".into());
            let outcome = tokio::time::timeout(PATIENCE, fetch).await.map_err(too_slow).flatten();
            (now(), outcome.inspect_err(|failure| warn!("Slack did not say who {key} is: {failure}")))
        };
        self.lookup(key, fresh_for).get_or_init(fetch).await.1.clone()
    }

    fn lookup(&self, key: &K, fresh_for: Duration) -> Lookup<V> {
        let mut lookups = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if lookups.len() >= REMEMBERED && !lookups.contains_key(key) {
            lookups.clear();
        }
        let lookup = lookups.entry(key.clone()).or_default();
        if lookup
            .get()
            .is_some_and(|(at, outcome)| now().since(*at) > if outcome.is_ok() { fresh_for } else { FAILURE_FOR })
        {
            *lookup = Lookup::default();
        }
        lookup.clone()
    }
}
