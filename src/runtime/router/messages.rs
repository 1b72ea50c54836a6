//! Routes messages, with their edits and deletions.

use std::time::Duration;

use tokio::time::timeout;

use super::outcome::EnvelopeOutcome;
use super::{RouteResult, Router};
use crate::conversation::{Author, Input, Message, ThreadId};
use crate::runtime::threads::Arrival;
use crate::slack::LookupError;
use crate::slack::inbound::{Deletion, SlackMessage};
use crate::slack::mentions::MessageEvent;

/// How long a typed Stop waits behind the messages before it in its thread.
const STOP_WAIT: Duration = Duration::from_millis(600);
/// A preview that comes this soon after its message may have overtaken it.
const PREVIEW_MAY_OVERTAKE: Duration = Duration::from_mins(1);

impl Router {
    pub(super) async fn message(&self, message: &SlackMessage, event: MessageEvent) -> RouteResult {
        if self.parts.triggers.listens_to(message)
            && let Some(outcome) = Box::pin(self.alert(message, event)).await?
        {
            return Ok(outcome);
        }
        let thread = message.thread();
        let is_for_bot = self.slack.is_for_bot(message);
        let is_change = matches!(event, MessageEvent::Edit(_) | MessageEvent::Preview(_));
        if self.slack.is_own(message) || !(is_for_bot || message.is_reply() || is_change) {
            return Ok(EnvelopeOutcome::Acknowledge);
        }
        let pairing = self.mentions.pair(message, event);

        // Until the mention before it has got through, a reply would pass for talk in a thread that is not ours.
        let locking = self.message_order.lock(thread.clone());
        let says_stop = self.slack.says_stop(message);
        // A Stop may overtake, since its timestamp covers the messages before it whenever they get through.
        let order_guard = if says_stop { timeout(STOP_WAIT, locking).await.ok() } else { Some(locking.await) };
        let is_known = self.threads.is_known(&thread)?;
        let concerns_bot = is_for_bot || is_known || (says_stop && message.is_reply());
        if !concerns_bot || self.recent_sends.is_second_copy(message) {
            return Ok(EnvelopeOutcome::Acknowledge);
        }

        let mut translated = Box::pin(self.access.translate(message)).await?;
        let is_allowed = translated.allowed;
        match &translated.author {
            Author::Person(user) if says_stop && is_for_bot && is_allowed && !message.is_reply() => {
                return Box::pin(self.parts.stopper.typed(&message.channel, user, message.ts)).await;
            }
            Author::App(_) if !is_known => return Ok(EnvelopeOutcome::Acknowledge),
            // A flood from someone without access must cost no thread and no commit.
            Author::Person(user) if !is_allowed && !is_known && self.parts.notices.has_refused_enough(user) => {
                return Ok(EnvelopeOutcome::Acknowledge);
            }
            _ => {}
        }
        if is_allowed && !says_stop {
            Box::pin(self.mentions.complete(&mut translated, message, pairing)).await;
        }

        let input = match event {
            // An old message must never run because Slack has touched it.
            MessageEvent::Preview(at) if at > message.ts + PREVIEW_MAY_OVERTAKE => Input::Copy(translated),
            MessageEvent::Edit(at) => Input::Message(Message { revised: translated.revised.max(at), ..translated }),
            _ => Input::Message(translated),
        };
        let reception = self.threads.submit(&thread, input);
        drop(order_guard);
        Ok(reception.await.into())
    }

    /// Offers the triggers a message of an app that they listen to. Gives nothing if it is no new alert.
    async fn alert(&self, message: &SlackMessage, event: MessageEvent) -> Result<Option<EnvelopeOutcome>, LookupError> {
        if let MessageEvent::Edit(at) | MessageEvent::Preview(at) = event
            && at > message.ts + self.settings.get().config.limits.stale_message
        {
            // An old message must never fire because its app has touched it.
            return Ok(None);
        }
        let whole = self.mentions.other_event(message, self.mentions.pair(message, event)).await;
        // The alert's first replies, such as its graphs, wait until its thread is known.
        let _order_guard = self.message_order.lock(message.thread()).await;
        let reception = self.parts.triggers.consider(whole.as_ref().unwrap_or(message), Arrival::Live, &self.threads);
        Ok(reception.await?.map(EnvelopeOutcome::from))
    }

    pub(super) async fn deletion(&self, deletion: &Deletion) -> RouteResult {
        let Deletion { channel, ts, thread_ts, at } = deletion;
        let stored = self.store.read().locate(channel, *ts)?;
        let thread = match stored {
            // The message with which a schedule opens a thread is that thread's root, as anyone's would be.
            Some((thread, Some(_own_post))) if thread.root != *ts => return Ok(EnvelopeOutcome::Acknowledge),
            Some((thread, _)) => thread,
            None => ThreadId { channel: channel.clone(), root: thread_ts.unwrap_or(*ts) },
        };
        if !self.threads.is_known(&thread)? {
            return Ok(EnvelopeOutcome::Acknowledge);
        }
        Ok(self.threads.submit(&thread, Input::Deleted { message: *ts, at: Some(*at) }).await.into())
    }
}
