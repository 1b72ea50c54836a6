//! Remembers Slack's answers, and keeps callers from waiting long for them.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tracing::warn;

use crate::clock::now;
use crate::conversation::Time;
use crate::slack::api::ApiError;

/// How long a failed lookup is not made again.
const ERROR_KEPT_FOR: Duration = Duration::from_secs(5);
/// How many people, groups or channels are remembered.
const MAX_REMEMBERED: usize = 4096;
/// How long a caller waits for a lookup. A name is not worth more, and Slack's 3 s for an acknowledgement allow no more
/// for a decision.
const CALLER_WAIT: Duration = Duration::from_millis(1200);
/// How long a lookup goes on after its callers have given up.
const LONGEST_LOOKUP: Duration = Duration::from_secs(15);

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
pub struct Cache<K, V>(Mutex<HashMap<K, Lookup<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash + Display, V: Clone + Send + Sync + 'static> Cache<K, V> {
    /// The value for a key. It is fetched unless the last lookup is under way, or no older than `fresh_for`.
    pub async fn get<F>(&self, key: &K, fresh_for: Duration, fetch: impl FnOnce() -> F) -> Result<V, ApiError>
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
