//! Saves what Slack calls the people and channels that have turns, for the operator's commands.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::now;
use crate::conversation::{ChannelId, Time, UserId};
use crate::slack::Slack;
use crate::store::{Change, Names, Store};

/// How long a saved name counts as current.
const FRESH_FOR: Duration = Duration::from_hours(24);
/// How many ids are remembered as saved.
const MAX_REMEMBERED: usize = 4096;

/// Copies each name from Slack to the database once a day, in the background. It holds no names itself.
pub struct NameRecorder {
    slack: Slack,
    store: Store,
    /// When each id's name was last copied. This spares most turns two commits.
    copied_at: Mutex<BTreeMap<String, Time>>,
}

impl NameRecorder {
    pub fn new(slack: Slack, store: Store) -> Self {
        if let Some(address) = &slack.identity.url {
            store.commit_unawaited(Change::Name { id: Names::WORKSPACE.to_owned(), name: address.to_string() });
        }
        Self { slack, store, copied_at: Mutex::default() }
    }

    /// Saves the names of a turn's channel and person, unless that was done lately.
    pub fn record(&self, channel: &ChannelId, person: Option<&UserId>) {
        if let Some(person) = person
            && self.take_due(person.as_str())
        {
            let (slack, person) = (self.slack.clone(), person.clone());
            self.save(person.to_string(), async move { Some(slack.name(&person).await) });
        }
        if !channel.is_direct() && self.take_due(channel.as_str()) {
            let (slack, channel) = (self.slack.clone(), channel.clone());
            self.save(channel.to_string(), async move { slack.channel_name(&channel).await });
        }
    }

    /// Says whether a copy is due. If so, it counts as made.
    fn take_due(&self, id: &str) -> bool {
        let mut copied_at = self.copied_at.lock();
        if copied_at.get(id).is_some_and(|at| now().since(*at) < FRESH_FOR) {
            return false;
        }
        if copied_at.len() >= MAX_REMEMBERED {
            copied_at.clear();
        }
        copied_at.insert(id.to_owned(), now());
        true
    }

    fn save(&self, id: String, name: impl Future<Output = Option<String>> + Send + 'static) {
        let store = self.store.clone();
        tokio::spawn(async move {
            // A person whom Slack would not describe has their id for a name.
            if let Some(name) = name.await.filter(|name| *name != id) {
                store.commit_unawaited(Change::Name { id, name });
            }
        });
    }
}
