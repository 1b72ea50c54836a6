//! Applies a missed `stop` that was said at the top of a channel or direct message.
//!
//! Each such Stop has one way in. In a direct message, each thread with work looks for it before anything runs. In a
//! channel, where that would make every thread wait for the channel's history, the search applies it.

use std::sync::Arc;

use super::{Gap, saved};
use crate::conversation::{Input, Stop, ThreadId, Ts};
use crate::runtime::bot::Bot;
use crate::runtime::channel_stop;
use crate::runtime::router::{LookupError, is_allowed};
use crate::slack::api::HistoryQuery;
use crate::slack::history::Pages;
use crate::slack::inbound::SlackMessage;
use crate::slack::rates::{ApiMethod, Priority};

/// The Stop that the message is, if it says only "stop" and is in no thread. Its author may lack access.
pub fn at_top(bot: &Bot, message: &SlackMessage) -> Option<Stop> {
    if message.is_reply() || !bot.slack.says_stop(message) {
        return None;
    }
    Some(Stop::typed(message.user.as_ref()?, message.ts))
}

/// The Stops that the search has met in one channel. It reads newest first, so it meets each before what it covers.
#[derive(Clone, Default)]
pub struct ChannelStops(Vec<Stop>);

impl ChannelStops {
    /// Stops what runs now, as the message would have if it had been delivered.
    pub async fn apply(&mut self, bot: &Arc<Bot>, message: &SlackMessage, stop: Stop) -> Result<(), LookupError> {
        if message.channel.is_direct() || !is_allowed(bot, message).await? {
            return Ok(());
        }
        if let Some(user) = &stop.by {
            channel_stop::typed(bot, &message.channel, user, message.ts).await?;
        }
        self.0.push(stop);
        Ok(())
    }

    /// Withdraws a missed request for a new thread, if its author said `stop` after it.
    pub async fn cover(&self, bot: &Arc<Bot>, request: &SlackMessage) -> Result<(), LookupError> {
        match self.0.iter().find(|stop| stop.by == request.user) {
            Some(stop) if !request.is_reply() => {
                saved(bot.tell(&request.thread(), Input::Stop(stop.clone()), true).await)
            }
            _ => Ok(()),
        }
    }
}

/// Applies to one thread of a direct message the Stops that were missed since `oldest`.
///
/// Nobody can be asked any more which thread such a Stop meant, so it covers the older work in each.
pub async fn apply_in_direct_message(
    bot: &Arc<Bot>,
    thread: &ThreadId,
    gap: Gap,
    oldest: Ts,
    priority: Priority,
) -> Result<(), LookupError> {
    let slack = &bot.slack;
    let read = |window: HistoryQuery| async move {
        slack.pacer.call(ApiMethod::History, priority, || slack.api.history(&thread.channel, &window)).await
    };
    let mut pages = Pages::forward(oldest.max(thread.root));
    while let Some(messages) = pages.next(read).await? {
        for message in &messages {
            let Some(stop) = at_top(bot, message) else { continue };
            // A Stop from within the gap may have its receipt from another thread's read.
            let receipt = bot.store.read().first_receipt(&stop.key)?;
            let was_heard = receipt.is_some_and(|at| at < gap.ended || message.ts >= gap.end(bot));
            if !was_heard && is_allowed(bot, message).await? {
                saved(bot.tell(thread, Input::Stop(stop), true).await)?;
            }
        }
    }
    Ok(())
}
