//! Whether each thread tells the truth meanwhile. The world looks every few seconds, as a person might.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::outcomes::{ShownMessage, UNFORMATTED};
use super::{Checker, Rule};
use crate::conversation::{MessageState, PostId, ThreadId, Time};
use crate::runtime::simulation::world::World;

/// How long a false claim may stand with nothing to explain it. An agent's idleness alone takes 8 s to count.
const MAX_FALSE_FOR: Duration = Duration::from_secs(14);
/// How long after a fault is over the bot may still be backing off from it.
const BACK_OFF: Duration = Duration::from_secs(35);

/// A share of one of Slack's limits. Once the bot has used it, a placeholder may have to wait.
struct RateShare {
    method: &'static str,
    calls: usize,
    within: Duration,
}

const SHARES: [RateShare; 3] = [
    RateShare { method: "chat.postMessage", calls: 3, within: Duration::from_secs(6) },
    RateShare { method: "chat.update", calls: 24, within: Duration::from_secs(61) },
    RateShare { method: "chat.delete", calls: 49, within: Duration::from_secs(61) },
];

/// Something untrue that a thread shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum FalseClaim {
    /// "Working on it" is shown, and nothing is at work or about to be.
    WorkWithoutWork(PostId),
    /// "Working on it" is shown, and the agent waits for a person.
    WorkWhileAsking(PostId),
    WaitWithoutQuestion(PostId),
    /// It says that it waits for a free agent, and has one.
    WaitWithAgent(PostId),
    /// It says that the agent can't be reached, and it can.
    OutOfContactInReach(PostId),
    /// Its count of minutes has fallen behind.
    StaleMinutes(PostId),
    /// A run is open, and no placeholder shows it.
    NoPlaceholder,
}

/// What the rules remember of the placeholders from one look to the next.
#[derive(Default)]
pub struct PlaceholderWatch {
    /// Faults explain any delay until then.
    excused_until: Time,
    /// The times of the latest calls, for each of the [`SHARES`].
    calls: [VecDeque<Time>; 3],
    /// Since when each false claim has stood with no excuse.
    false_claims: BTreeMap<(ThreadId, FalseClaim), Time>,
    /// When each placeholder was first seen.
    first_seen: BTreeMap<(ThreadId, PostId), Time>,
    /// Each thread's placeholders, as of this revision of the workspace.
    seen: BTreeMap<ThreadId, Vec<ShownMessage>>,
    revision: u64,
}

impl Checker {
    /// A fault goes on until then.
    pub fn allow_delays(&mut self, until: Time) {
        let watch = &mut self.placeholders;
        watch.excused_until = watch.excused_until.max(until + BACK_OFF);
    }

    pub(super) fn had_fault_since(&self, since: Time) -> bool {
        since < self.placeholders.excused_until
    }

    pub fn saw_call(&mut self, method: &str, now: Time) {
        if let Some(index) = SHARES.iter().position(|share| share.method == method) {
            let calls = &mut self.placeholders.calls[index];
            calls.push_front(now);
            calls.truncate(SHARES[index].calls);
        }
    }
}

impl PlaceholderWatch {
    fn is_excused(&self, now: Time) -> bool {
        let is_used = |(share, calls): (&RateShare, &VecDeque<Time>)| {
            calls.get(share.calls - 1).is_some_and(|oldest| now.since(*oldest) < share.within)
        };
        now < self.excused_until || SHARES.iter().zip(&self.calls).any(is_used)
    }
}

fn is_placeholder(message: &ShownMessage) -> bool {
    ["Working on it", "Waiting for a", "Checking how far", "Trying to reach", "Stopping…"]
        .iter()
        .any(|it| message.text.starts_with(it))
        || message.text.contains(UNFORMATTED)
}

/// The "4" of "Working on it… (4m)".
fn minutes_shown(text: &str) -> u64 {
    let count = text.lines().next().and_then(|line| line.split_once("… (")?.1.split_once("m)")?.0.parse().ok());
    count.unwrap_or(0)
}

impl World {
    pub fn check_placeholders(&mut self) {
        let now = self.now;
        if self.checker.placeholders.is_excused(now) {
            return self.checker.placeholders.false_claims.clear();
        }
        self.read_placeholders();
        let mut standing = BTreeMap::new();
        for (thread, placeholders) in
            self.checker.placeholders.seen.iter().filter(|it| !self.has_reply_without_root(it.0))
        {
            for claim in self.false_claims(thread, placeholders) {
                let key = (thread.clone(), claim);
                let since = self.checker.placeholders.false_claims.get(&key).copied().unwrap_or(now);
                standing.insert(key, since);
            }
        }
        for ((thread, claim), since) in standing.extract_if(.., |_, since| now.since(*since) > MAX_FALSE_FOR) {
            self.checker.broke(Rule::TellsTheTruth, format!("{thread} has had {claim:?} since {}", since.0));
        }
        self.checker.placeholders.false_claims = standing;
    }

    fn read_placeholders(&mut self) {
        let revision = self.slack.read(|workspace| workspace.revision());
        if std::mem::replace(&mut self.checker.placeholders.revision, revision) == revision {
            return;
        }
        for thread in Vec::from_iter(self.checker.threads.keys().cloned()) {
            let mut shown = self.shown_in(&thread);
            shown.retain(is_placeholder);
            let watch = &mut self.checker.placeholders;
            for post in shown.iter().filter_map(ShownMessage::post) {
                watch.first_seen.entry((thread.clone(), post)).or_insert(self.now);
            }
            watch.seen.insert(thread, shown);
        }
    }

    fn false_claims(&self, thread: &ThreadId, placeholders: &[ShownMessage]) -> Vec<FalseClaim> {
        let agent = self.agents.get(thread);
        let is_asking = agent.is_some_and(|agent| agent.is_asking());
        // An agent that has frozen can't be told from one that works or asks.
        let is_frozen = agent.is_some_and(|agent| agent.is_alive() && agent.has_frozen());
        let is_preparing = self.hosts.get(thread).is_some_and(|host| host.is_preparing());
        let has_work = agent.is_some_and(|agent| agent.is_at_work())
            || is_frozen
            || is_preparing
            || self.has_waiting_requests(thread);
        let mut false_claims = Vec::new();
        if placeholders.is_empty() && self.known_healthy_run(thread).is_some() {
            false_claims.push(FalseClaim::NoPlaceholder);
        }
        for message in placeholders {
            let Some(post) = message.post() else { continue };
            let age = self.now.since(self.checker.placeholders.first_seen[&(thread.clone(), post)]);
            let says = |words: &str| message.text.starts_with(words);
            if says("Working on it") && !has_work {
                false_claims.push(FalseClaim::WorkWithoutWork(post));
            } else if says("Working on it") && is_asking && !is_frozen {
                false_claims.push(FalseClaim::WorkWhileAsking(post));
            } else if says("Working on it") && minutes_shown(&message.text) < age.as_secs() / 60 {
                false_claims.push(FalseClaim::StaleMinutes(post));
            } else if says("Waiting for an approval") && !is_asking {
                false_claims.push(FalseClaim::WaitWithoutQuestion(post));
            } else if says("Trying to reach") && self.can_reach_hosts() {
                false_claims.push(FalseClaim::OutOfContactInReach(post));
            } else if says("Waiting for a free agent") && agent.is_some_and(|agent| agent.is_alive()) {
                false_claims.push(FalseClaim::WaitWithAgent(post));
            }
        }
        false_claims
    }

    /// Whether the bot has accepted a request that no agent has taken yet.
    fn has_waiting_requests(&self, thread: &ThreadId) -> bool {
        self.checker
            .requests
            .values()
            .filter_map(|request| request.state.as_ref())
            .any(|(own, state)| own == thread && matches!(state, MessageState::Queued | MessageState::InDoubt))
    }
}
