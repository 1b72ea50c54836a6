//! Routes the reactions that mean Stop.

use super::outcome::EnvelopeOutcome;
use super::{RouteResult, Router};
use crate::conversation::notice::Hint;
use crate::conversation::{ChannelId, Input, PostId, Stop, StopSource, StopTarget, ThreadId, Ts, TurnId};
use crate::slack::AccessRole;
use crate::slack::inbound::Reaction;
use crate::slack::private::Recipient;
use crate::store;

impl Router {
    pub(super) async fn reaction(&self, reaction: &Reaction, recipient: &mut Option<Recipient>) -> RouteResult {
        let Reaction { channel, ts, user, name, at } = reaction;
        let settings = self.settings.get();
        let stops_anywhere = settings.config.slack.stop_reactions.contains(name);
        let stops_on_placeholder = settings.config.slack.placeholder_reactions.contains(name);
        if !(stops_anywhere || stops_on_placeholder) || self.slack.is_bot(user).await {
            return Ok(EnvelopeOutcome::Acknowledge);
        }
        let is_allowed = self.access.allows(channel, user, AccessRole::User).await?;

        // A placeholder is unknown only until its post is confirmed, which is not worth a call for every ❌.
        let is_worth_a_call = is_allowed && (stops_anywhere || self.parts.outbox_load.borrow().owes_messages);
        let mut location = self.locate(channel, *ts)?;
        if location.is_none() && is_worth_a_call {
            let message = self.slack.reacted_message(channel, *ts).await?;
            location = message.map(|message| (message.thread(), self.slack.own_post(&message)));
        }
        let Some((thread, post)) = location else { return Ok(EnvelopeOutcome::Acknowledge) };

        let target = match post {
            Some(post) if self.store.read().is_turn(&thread, post)? => {
                StopTarget::Turn { turn: TurnId::of_placeholder(post), at: Some(*at) }
            }
            _ if stops_anywhere => StopTarget::Thread(*at),
            _ => return Ok(EnvelopeOutcome::Acknowledge),
        };
        if let Some(recipient) = recipient {
            recipient.root = Some(thread.root);
        }
        if is_allowed {
            let stop = Stop::new(StopSource::Reaction, user, *ts, Some(*at), target);
            Ok(self.threads.submit(&thread, Input::Stop(stop)).await.into())
        } else if self.threads.is_known(&thread)? {
            Ok(Hint::NotAllowed.into())
        } else {
            Ok(EnvelopeOutcome::Acknowledge)
        }
    }

    /// The thread that a message is in and which of the bot's posts it is, as far as the bot knows without Slack.
    fn locate(&self, channel: &ChannelId, ts: Ts) -> store::Result<Option<(ThreadId, Option<PostId>)>> {
        if let Some(stored) = self.store.read().locate(channel, ts)? {
            return Ok(Some(stored));
        }
        let as_root = ThreadId { channel: channel.clone(), root: ts };
        if self.threads.is_known(&as_root)? { Ok(Some((as_root, None))) } else { Ok(None) }
    }
}
