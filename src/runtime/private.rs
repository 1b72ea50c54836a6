//! Shows one person something that nobody else sees: a private notice, or the App Home.
//!
//! It does not go through the outbox, since it must work when nothing can be saved and is worthless later. Nor does
//! anyone wait for it, so that no flood of refusals can hold up the envelopes behind it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::task::JoinSet;
use tracing::{debug, warn};
use url::Url;

use super::bot::Bot;
use crate::clock::now;
use crate::conversation::notice::Hint;
use crate::conversation::{ChannelId, Time, Ts, UserId};
use crate::slack::Private;
use crate::slack::rates::{ApiMethod, Priority};

/// One person is told this many times in this long that they have no access. Further attempts get no reply.
const MAX_REFUSALS: u32 = 5;
const REFUSAL_SPAN: Duration = Duration::from_mins(5);
/// How many refused people are remembered. Any others get no reply until the span has passed.
const MAX_REFUSED_PEOPLE: usize = 1000;
/// How many notices can be on their way, and for how long.
const MAX_PENDING: usize = 256;
const DEADLINE: Duration = Duration::from_secs(90);

/// Where a private notice goes.
pub struct Recipient {
    pub user: UserId,
    pub channel: ChannelId,
    /// Slack shows a private message only in a thread that has replies.
    pub root: Option<Ts>,
    pub response_url: Option<Url>,
}

pub struct PrivateNotices {
    bot: Arc<Bot>,
    pending: Mutex<JoinSet<()>>,
    refusals: Mutex<Refusals>,
}

impl PrivateNotices {
    pub fn new(bot: Arc<Bot>) -> Self {
        Self { bot, pending: Mutex::default(), refusals: Mutex::default() }
    }

    pub fn tell(&self, recipient: Recipient, private: Private) {
        let is_refusal = matches!(private, Private::Hint(Hint::NotAllowed));
        if is_refusal && !self.refusals.lock().unwrap_or_else(PoisonError::into_inner).admit(&recipient.user, now()) {
            return debug!(user = %recipient.user, "a refusal is left unsaid, since it has just been said");
        }
        // Refusals leave room for the notices of those who have access.
        let priority = if is_refusal { Priority::Background } else { Priority::Urgent };
        let room = if is_refusal { MAX_PENDING / 2 } else { MAX_PENDING };
        self.spawn(room, post(self.bot.clone(), recipient, private, priority));
    }

    /// Whether this person has lately been told as often as they will be that they have no access.
    pub fn has_refused_enough(&self, user: &UserId) -> bool {
        self.refusals.lock().unwrap_or_else(PoisonError::into_inner).is_exhausted(user, now())
    }

    pub fn publish_home(&self, user: UserId) {
        self.spawn(MAX_PENDING / 2, publish_home(self.bot.clone(), user));
    }

    /// Waits for the notices that are on their way.
    pub async fn flush(&self) {
        let mut pending = std::mem::take(&mut *self.pending.lock().unwrap_or_else(PoisonError::into_inner));
        while pending.join_next().await.is_some() {}
    }

    fn spawn(&self, room: usize, delivery: impl Future<Output = ()> + Send + 'static) {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        while pending.try_join_next().is_some() {}
        if pending.len() >= room {
            return warn!("a private notice is dropped, since {room} are waiting for Slack");
        }
        pending.spawn(async {
            if tokio::time::timeout(DEADLINE, delivery).await.is_err() {
                warn!("a private notice is dropped, since Slack did not take it in time");
            }
        });
    }
}

async fn post(bot: Arc<Bot>, recipient: Recipient, private: Private, priority: Priority) {
    let Recipient { user, channel, root, response_url } = recipient;
    let slack = &bot.slack;
    let content = slack.private(&private);
    let post = || slack.api.post_ephemeral(&channel, root, &user, &content);
    let outcome = match (slack.pacer.call(ApiMethod::Ephemeral, priority, post).await, response_url) {
        (Err(_), Some(url)) => slack.api.respond(&url, root, &content, false).await,
        (outcome, _) => outcome,
    };
    if let Err(failure) = outcome {
        warn!(%channel, %user, "a private notice was not delivered: {failure}");
    }
}

async fn publish_home(bot: Arc<Bot>, user: UserId) {
    let slack = &bot.slack;
    let mut threads = bot.threads.running(|_| true).await;
    threads.retain(|(_, overview)| overview.people.contains(&user));
    let blocks = slack.private(&Private::Home(threads, now())).blocks;
    let publish = || slack.api.publish_home(&user, &blocks);
    if let Err(failure) = slack.pacer.call(ApiMethod::Home, Priority::Urgent, publish).await {
        warn!(%user, "the App Home was not published: {failure}");
    }
}

/// For each person, when they were first refused lately and how often since.
#[derive(Default)]
struct Refusals(BTreeMap<UserId, (Time, u32)>);

impl Refusals {
    fn is_exhausted(&self, user: &UserId, now: Time) -> bool {
        self.0.get(user).is_some_and(|(first, count)| *count >= MAX_REFUSALS && now.since(*first) < REFUSAL_SPAN)
    }

    /// Counts a refusal, and says whether the person is to be told of it.
    fn admit(&mut self, user: &UserId, now: Time) -> bool {
        self.0.retain(|_, (first, _)| now.since(*first) < REFUSAL_SPAN);
        if self.0.len() >= MAX_REFUSED_PEOPLE && !self.0.contains_key(user) {
            return false;
        }
        let (_, count) = self.0.entry(user.clone()).or_insert((now, 0));
        *count = count.saturating_add(1);
        *count <= MAX_REFUSALS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_is_refused_a_few_times_and_again_after_a_while() {
        let mut refusals = Refusals::default();
        let mut told = |user: &str, at| (0..1300).filter(|_| refusals.admit(&user.into(), Time(at))).count();
        assert_eq!([told("eve", 0), told("eve", 299_000), told("mal", 299_000), told("eve", 300_000)], [5, 0, 5, 5]);
        let is_exhausted = |at| refusals.is_exhausted(&"eve".into(), Time(at));
        assert_eq!([is_exhausted(599_000), is_exhausted(600_000)], [true, false]);
    }
}
