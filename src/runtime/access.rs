//! Checks again that the people whose work waits or runs in a thread may still use the bot there.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::bot::{Bot, BotSettings};
use crate::clock::now;
use crate::conversation::{AccessLoss, ChannelId, Input, Time, UserId};
use crate::slack::{AccessRole, is_open};

/// How often a thread with work checks, since a user group changes with no reload.
const CHECK_EVERY: Duration = Duration::from_mins(1);
/// How long a request that is about to run waits for Slack to say who is in a group, and how often it asks.
const PATIENCE: Duration = Duration::from_mins(1);
const ASK_AGAIN: Duration = Duration::from_secs(1);

/// When one thread's access was last checked, and by which settings.
#[derive(Default)]
pub struct AccessChecks {
    last: Option<(Time, Arc<BotSettings>)>,
}

impl AccessChecks {
    pub fn next_at(&self) -> Option<Time> {
        self.last.as_ref().map(|(at, _)| *at + CHECK_EVERY)
    }

    /// Whether a check is due. If so, it counts as made.
    pub fn take_due(&mut self, settings: Arc<BotSettings>) -> bool {
        let same_settings = self.last.as_ref().is_some_and(|(_, checked)| Arc::ptr_eq(checked, &settings));
        let is_due = !same_settings || self.next_at() <= Some(now());
        if is_due {
            self.last = Some((now(), settings));
        }
        is_due
    }
}

/// Finds out who of these people has lost access. Whoever Slack won't tell of just now keeps it until the next check.
pub async fn check(bot: Arc<Bot>, channel: ChannelId, people: Vec<UserId>) -> Input {
    let mut losses = Vec::new();
    for user in &people {
        if let Some(Err(loss)) = ask(&bot, &channel, user).await
            && !losses.contains(&loss)
        {
            losses.push(loss);
        }
    }
    Input::AccessLost(losses)
}

/// Whether a request of this person's may run now. Nothing if Slack would not say in time.
pub async fn admit(bot: &Bot, channel: &ChannelId, user: &UserId) -> Option<Result<(), AccessLoss>> {
    let asking = async {
        loop {
            if let Some(verdict) = ask(bot, channel, user).await {
                return verdict;
            }
            sleep(ASK_AGAIN).await;
        }
    };
    timeout(PATIENCE, asking).await.ok()
}

async fn ask(bot: &Bot, channel: &ChannelId, user: &UserId) -> Option<Result<(), AccessLoss>> {
    let settings = bot.settings();
    if !is_open(&settings.config, channel) {
        return Some(Err(AccessLoss::Channel));
    }
    let is_allowed = Box::pin(bot.slack.may(&settings.config, channel, user, AccessRole::User)).await.ok()?;
    Some(if is_allowed { Ok(()) } else { Err(AccessLoss::Person(user.clone())) })
}
