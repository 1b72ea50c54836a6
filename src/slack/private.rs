//! Shows one person something that nobody else sees: a private notice, or the App Home.
//!
//! These do not go through the outbox, since they must work when nothing can be saved and are worthless later. Nor
//! does anyone wait for them, so that no flood of refusals can hold up the envelopes behind it.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::{debug, warn};
use url::Url;

use super::inbound::{Inbound, MessageChange};
use super::rates::{ApiMethod, Priority};
use super::{Home, PrivateNotice, Slack};
use crate::clock::now;
use crate::conversation::notice::Hint;
use crate::conversation::{ChannelId, Time, Ts, UserId};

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
    /// The thread to show it in. Slack shows a private message only in a thread that has replies.
    pub root: Option<Ts>,
    /// Another way to answer a click or a shortcut, for a channel that the bot can't post in.
    pub response_url: Option<Url>,
}

impl Recipient {
    /// The person who caused an envelope, at the place where they acted. A slash command is answered in its
    /// acknowledgement, and so has none.
    pub fn of(inbound: &Inbound) -> Option<Self> {
        let new = |user: &UserId, channel: &ChannelId, root, response_url: Option<&Url>| {
            Some(Self { user: user.clone(), channel: channel.clone(), root, response_url: response_url.cloned() })
        };
        match inbound {
            Inbound::Message(message) | Inbound::Mention(message) | Inbound::Edit(MessageChange { message, .. }) => {
                new(message.user.as_ref()?, &message.channel, message.thread_ts, None)
            }
            Inbound::Reaction(reaction) => new(&reaction.user, &reaction.channel, None, None),
            Inbound::Click(click) => {
                new(&click.user, click.channel.as_ref()?, click.thread_ts, click.response_url.as_ref())
            }
            Inbound::Shortcut(shortcut) => {
                let thread = &shortcut.thread;
                new(&shortcut.user, &thread.channel, Some(thread.root), shortcut.response_url.as_ref())
            }
            Inbound::SessionStopped(stop) => new(&stop.user, &stop.thread.channel, Some(stop.thread.root), None),
            Inbound::Preview(_)
            | Inbound::Deletion(_)
            | Inbound::Command(_)
            | Inbound::HomeOpened(_)
            | Inbound::Ignored => None,
        }
    }
}

/// Sends private notices and App Homes in the background.
pub struct PrivateNotices {
    slack: Slack,
    pending: Mutex<JoinSet<()>>,
    refusals: Mutex<RefusedPeople>,
}

impl PrivateNotices {
    pub fn new(slack: Slack) -> Self {
        Self { slack, pending: Mutex::default(), refusals: Mutex::default() }
    }

    /// Sends a notice, unless it is a refusal that the person has had often enough.
    pub fn send(&self, recipient: Recipient, notice: PrivateNotice) {
        let slack = self.slack.clone();
        if !matches!(notice, PrivateNotice::Hint(Hint::NotAllowed)) {
            self.spawn(MAX_PENDING, post(slack, recipient, notice, Priority::Urgent));
        } else if self.refusals.lock().admit(&recipient.user, now()) {
            // Refusals leave room for the notices of those who have access.
            self.spawn(MAX_PENDING / 2, post(slack, recipient, notice, Priority::Background));
        } else {
            debug!(user = %recipient.user, "a refusal is left unsaid, since it has just been said");
        }
    }

    /// Whether this person has lately been told as often as they will be that they have no access.
    pub fn has_refused_enough(&self, user: &UserId) -> bool {
        self.refusals.lock().is_exhausted(user, now())
    }

    /// Shows a person the App Home that `home` gives.
    pub fn publish_home(&self, user: UserId, home: impl Future<Output = Home> + Send + 'static) {
        let slack = self.slack.clone();
        self.spawn(MAX_PENDING / 2, async move {
            let blocks = slack.render_private(&PrivateNotice::Home(Box::new(home.await))).blocks;
            let publish = || slack.api.publish_home(&user, &blocks);
            if let Err(error) = slack.pacer.call(ApiMethod::Home, Priority::Urgent, publish).await {
                warn!(%user, "the App Home was not published: {error}");
            }
        });
    }

    /// Waits for the notices that are on their way.
    pub async fn flush(&self) {
        let mut pending = std::mem::take(&mut *self.pending.lock());
        while pending.join_next().await.is_some() {}
    }

    /// Starts a delivery, unless `max_pending` are on their way already.
    fn spawn(&self, max_pending: usize, delivery: impl Future<Output = ()> + Send + 'static) {
        let mut pending = self.pending.lock();
        while pending.try_join_next().is_some() {}
        if pending.len() >= max_pending {
            return warn!("a private notice is dropped, since {max_pending} are waiting for Slack");
        }
        pending.spawn(async {
            if tokio::time::timeout(DEADLINE, delivery).await.is_err() {
                warn!("a private notice is dropped, since Slack did not take it in time");
            }
        });
    }
}

async fn post(slack: Slack, recipient: Recipient, notice: PrivateNotice, priority: Priority) {
    let Recipient { user, channel, root, response_url } = recipient;
    let content = slack.render_private(&notice);
    let post = || slack.api.post_ephemeral(&channel, root, &user, &content);
    let mut outcome = slack.pacer.call(ApiMethod::Ephemeral, priority, post).await;
    if outcome.is_err()
        && let Some(url) = response_url
    {
        outcome = slack.api.respond(&url, root, &content).await;
    }
    if let Err(error) = outcome {
        warn!(%channel, %user, "a private notice was not delivered: {error}");
    }
}

/// The people who have lately been refused.
#[derive(Default)]
struct RefusedPeople(BTreeMap<UserId, RefusalCount>);

/// How often one person has been refused since some moment.
struct RefusalCount {
    since: Time,
    count: u32,
}

impl RefusedPeople {
    fn is_exhausted(&self, user: &UserId, now: Time) -> bool {
        self.0.get(user).is_some_and(|refused| refused.count >= MAX_REFUSALS && now.since(refused.since) < REFUSAL_SPAN)
    }

    /// Counts a refusal, and says whether the person is to be told of it.
    fn admit(&mut self, user: &UserId, now: Time) -> bool {
        self.0.retain(|_, refused| now.since(refused.since) < REFUSAL_SPAN);
        if self.0.len() >= MAX_REFUSED_PEOPLE && !self.0.contains_key(user) {
            return false;
        }
        let refused = self.0.entry(user.clone()).or_insert(RefusalCount { since: now, count: 0 });
        refused.count = refused.count.saturating_add(1);
        refused.count <= MAX_REFUSALS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_is_refused_a_few_times_and_again_after_a_while() {
        let mut refusals = RefusedPeople::default();
        let mut told = |user: &str, at| (0..1300).filter(|_| refusals.admit(&user.into(), Time(at))).count();
        assert_eq!([told("eve", 0), told("eve", 299_000), told("mal", 299_000), told("eve", 300_000)], [5, 0, 5, 5]);
        let is_exhausted = |at| refusals.is_exhausted(&"eve".into(), Time(at));
        assert_eq!([is_exhausted(599_000), is_exhausted(600_000)], [true, false]);
    }
}
