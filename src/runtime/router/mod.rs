//! Takes each envelope to its thread, and acknowledges it once that has committed.

mod channel_stop;
mod clicks;
mod home;
mod messages;
mod outcome;
mod reactions;

use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use tracing::warn;

pub use self::channel_stop::ChannelStopper;
pub use self::home::Homes;
use self::outcome::EnvelopeOutcome;
use super::access::AccessControl;
use super::rules::{Scheduler, Triggers};
use super::settings::CurrentSettings;
use super::threads::Threads;
use crate::conversation::notice::Hint;
use crate::conversation::{Input, Stop, StopSource, StopTarget, ThreadId, UserId};
use crate::process::KeyedMutex;
use crate::slack::duplicates::RecentSends;
use crate::slack::inbound::{ButtonClick, Inbound, SessionStopped, Shortcut};
use crate::slack::mentions::{MentionPairs, MessageEvent};
use crate::slack::outbox::OutboxLoad;
use crate::slack::private::{PrivateNotices, Recipient};
use crate::slack::socket::Ack;
use crate::slack::{LookupError, PrivateNotice, Slack};
use crate::store::Store;

/// The manifest's name for the message shortcut.
const STOP_SHORTCUT: &str = "stop_thread";

/// What becomes of an envelope, or why that could not be decided.
type RouteResult = Result<EnvelopeOutcome, LookupError>;

/// Finds each envelope's thread, and checks the access of whoever caused it.
pub struct Router {
    slack: Slack,
    store: Store,
    settings: CurrentSettings,
    access: AccessControl,
    threads: Threads,
    parts: RouterParts,
    mentions: MentionPairs,
    recent_sends: RecentSends,
    /// Keeps a thread's messages in order while Slack is asked who wrote them.
    message_order: KeyedMutex<ThreadId>,
    /// Makes each schedule count against the limits before the next is confirmed.
    confirming: Mutex<()>,
}

/// The parts of the bot, other than its threads, that the router works with.
pub struct RouterParts {
    pub stopper: ChannelStopper,
    pub triggers: Triggers,
    pub scheduler: Arc<Scheduler>,
    pub homes: Homes,
    pub notices: Arc<PrivateNotices>,
    pub outbox_load: watch::Receiver<OutboxLoad>,
}

impl Router {
    pub fn new(
        slack: Slack,
        store: Store,
        settings: CurrentSettings,
        access: AccessControl,
        threads: Threads,
        parts: RouterParts,
    ) -> Self {
        Self {
            parts,
            confirming: Mutex::default(),
            mentions: MentionPairs::new(slack.clone()),
            recent_sends: RecentSends::default(),
            message_order: KeyedMutex::default(),
            slack,
            store,
            settings,
            access,
            threads,
        }
    }

    /// Delivers one envelope, and answers Slack and the person.
    pub async fn route(&self, inbound: Inbound, ack: Ack) {
        let mut recipient = Recipient::of(&inbound);
        let outcome = self.deliver(&inbound, &mut recipient).await.unwrap_or_else(|error| {
            warn!("an envelope could not be taken: {error}");
            match error {
                _ if inbound.is_retried() => EnvelopeOutcome::Redeliver,
                LookupError::Slack(_) => EnvelopeOutcome::Reply(PrivateNotice::AccessUnknown),
                LookupError::Store(_) => EnvelopeOutcome::Reply(PrivateNotice::StopNotSaved { agent_title: None }),
            }
        });
        let home_page = if let EnvelopeOutcome::ShowHomePage(page) = outcome { page } else { 0 };
        match outcome {
            EnvelopeOutcome::Redeliver => {}
            EnvelopeOutcome::Acknowledge | EnvelopeOutcome::ShowHomePage(_) => ack.send(),
            EnvelopeOutcome::Reply(notice) if matches!(inbound, Inbound::Command(_)) => {
                ack.send_with(&self.slack.render_private(&notice));
            }
            EnvelopeOutcome::Reply(notice) => {
                ack.send();
                if let Some(recipient) = recipient {
                    self.parts.notices.send(recipient, notice);
                }
            }
        }
        // A click with no channel is in the App Home.
        if let Inbound::HomeOpened(user) | Inbound::Click(ButtonClick { user, channel: None, .. }) = &inbound {
            self.parts.notices.publish_home(user.clone(), self.parts.homes.clone().gather(user.clone(), home_page));
        }
    }

    /// Waits for the private notices that are on their way.
    pub async fn flush(&self) {
        self.parts.notices.flush().await;
    }

    /// Hands the envelope on by its kind. `recipient` is corrected once the thread of a reaction or a click is known.
    ///
    /// Whatever may call Slack is boxed, so that an envelope holds little memory while it waits for its commit.
    async fn deliver(&self, inbound: &Inbound, recipient: &mut Option<Recipient>) -> RouteResult {
        match inbound {
            Inbound::Message(message) => self.message(message, MessageEvent::Message).await,
            Inbound::Mention(message) => self.message(message, MessageEvent::Mention).await,
            Inbound::Edit(change) => self.message(&change.message, MessageEvent::Edit(change.at)).await,
            Inbound::Preview(change) => self.message(&change.message, MessageEvent::Preview(change.at)).await,
            Inbound::Deletion(deletion) => Box::pin(self.deletion(deletion)).await,
            Inbound::Reaction(reaction) => Box::pin(self.reaction(reaction, recipient)).await,
            Inbound::Click(click) => Box::pin(self.click(click, recipient)).await,
            Inbound::Shortcut(Shortcut { callback_id, user, thread, message_ts, at, .. })
                if callback_id == STOP_SHORTCUT =>
            {
                let stop = Stop::new(StopSource::Shortcut, user, *message_ts, Some(*at), StopTarget::Thread(*at));
                self.stop_if_allowed(thread, user, stop).await
            }
            Inbound::SessionStopped(SessionStopped { user, thread, at }) => {
                let stop = Stop::new(StopSource::SlackButton, user, thread.root, Some(*at), StopTarget::Thread(*at));
                self.stop_if_allowed(thread, user, stop).await
            }
            Inbound::Command(command) => Box::pin(self.parts.stopper.slash_command(command)).await,
            Inbound::Shortcut(_) | Inbound::HomeOpened(_) | Inbound::Ignored => Ok(EnvelopeOutcome::Acknowledge),
        }
    }

    async fn stop_if_allowed(&self, thread: &ThreadId, user: &UserId, stop: Stop) -> RouteResult {
        if !Box::pin(self.access.may_stop_in(&thread.channel, user)).await? {
            return Ok(Hint::NotAllowed.into());
        }
        Ok(self.threads.submit(thread, Input::Stop(stop)).await.into())
    }
}
