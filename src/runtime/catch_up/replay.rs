//! One read of one thread, which tells it of each message, deletion and Stop that it missed.

use std::sync::Arc;

use tracing::warn;

use super::{Gap, saved, stops};
use crate::conversation::{Input, Stop, StopSource, StopTarget, ThreadId, Ts};
use crate::runtime::bot::Bot;
use crate::runtime::router::{LookupError, hear};
use crate::slack::api::{ApiError, HistoryQuery};
use crate::slack::history::Pages;
use crate::slack::inbound::{PostedVia, SlackMessage};
use crate::slack::rates::{ApiMethod, Priority, backoff};
use crate::slack::{AccessRole, post_of};
use crate::store::{self, HistoryEntry, HistoryItem};

pub struct ThreadRead {
    pub bot: Arc<Bot>,
    pub thread: ThreadId,
    pub oldest: Ts,
    pub gap: Gap,
    /// The waiting messages that must be in history, unless they were deleted.
    pub expected: Vec<Ts>,
    /// Whether the thread has unfinished work from before the gap's end.
    pub had_work: bool,
    pub priority: Priority,
}

impl ThreadRead {
    pub async fn run(self, attempts: u32) {
        for failures in 1.. {
            match self.feed().await {
                Ok(()) => return,
                Err(LookupError::Store(_)) => {}
                Err(LookupError::Slack(ApiError::Retry { .. } | ApiError::Uncertain(_))) if failures < attempts => {}
                Err(error) => return warn!("going on without what the thread may have missed: {error}"),
            }
            tokio::time::sleep(backoff(failures)).await;
        }
    }

    async fn feed(&self) -> Result<(), LookupError> {
        let (slack, ThreadId { channel, root }) = (&self.bot.slack, &self.thread);
        let read = |window: HistoryQuery| async move {
            slack.pacer.call(ApiMethod::Replies, self.priority, || slack.api.replies(channel, *root, &window)).await
        };
        let (mut missing, mut pages) = (self.expected.clone(), Pages::forward(self.oldest));
        loop {
            let messages = match pages.next(read).await {
                Err(failure) if failure.is("thread_not_found") && !missing.is_empty() => {
                    // This covers what was waiting, and spares what has been asked for since the gap.
                    let at = missing.into_iter().fold(self.gap.end(&self.bot), Ts::max);
                    return self.tell(Input::Deleted(*root, Some(at))).await;
                }
                Ok(None) => break,
                messages => messages?.unwrap_or_default(),
            };
            for message in messages {
                missing.retain(|ts| *ts != message.ts);
                if message.tombstone && self.had_work && self.is_deletion_news()? {
                    self.tell(Input::Deleted(message.ts, Some(self.gap.end(&self.bot)))).await?;
                } else if message.ts >= self.oldest && !message.tombstone {
                    self.replay(&message).await?;
                }
            }
        }
        for ts in missing.into_iter().filter(|_| pages.is_complete()) {
            self.tell(Input::Deleted(ts, Some(self.gap.end(&self.bot)))).await?;
        }
        if channel.is_direct() && !self.bot.threads.running(|thread| *thread == self.thread).await.is_empty() {
            // Work is held up by this read, so it may use the room that the search leaves.
            let priority = if self.had_work { Priority::Urgent } else { self.priority.min(Priority::Timely) };
            stops::apply_in_direct_message(&self.bot, &self.thread, self.gap, self.oldest, priority).await?;
        }
        Ok(())
    }

    /// People can go on in a thread whose root is gone, and an old deletion must not stop what they asked for since.
    fn is_deletion_news(&self) -> store::Result<bool> {
        let database = self.bot.store.read();
        let is_its_stop =
            |entry: &HistoryEntry| matches!(entry.what, HistoryItem::Stop { way: StopSource::Deletion, .. });
        let was_seen = database.thread_of_message(&self.thread.channel, self.thread.root)?.is_some();
        Ok(was_seen && !database.history(&self.thread)?.iter().any(is_its_stop))
    }

    async fn replay(&self, message: &SlackMessage) -> Result<(), LookupError> {
        let (bot, settings) = (&self.bot, self.bot.settings());
        let post = post_of(message).filter(|_| bot.slack.is_own(message));
        if !bot.slack.is_own(message) && message.origin != PostedVia::Slack {
            self.tell(Input::Message(hear(bot, message).await?)).await?;
        }
        // A reaction in history has no time, so it covers only the message that it is on, and that message's turn.
        let (aim, config) =
            (post.map_or(StopTarget::Message(message.ts), |post| StopTarget::Turn(post, None)), &settings.config);
        let stops = |name| {
            config.slack.stop_reactions.contains(name)
                || (post.is_some() && config.slack.placeholder_reactions.contains(name))
        };
        for user in message.reactions.iter().filter(|it| stops(&it.name)).flat_map(|it| &it.users) {
            if bot.slack.may(config, &message.channel, user, AccessRole::User).await? && !bot.slack.is_bot(user).await {
                return self.tell(Input::Stop(Stop::new(StopSource::Reaction, user, message.ts, None, aim))).await;
            }
        }
        Ok(())
    }

    async fn tell(&self, input: Input) -> Result<(), LookupError> {
        saved(self.bot.tell(&self.thread, input, true).await)
    }
}
