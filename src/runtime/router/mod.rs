//! Takes each envelope to its thread, and acknowledges it once that has committed.

mod channel_stop;
mod home;
mod outcome;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::timeout;
use tracing::warn;

pub use self::channel_stop::ChannelStopper;
pub use self::home::Homes;
use self::outcome::EnvelopeOutcome;
use super::access::AccessControl;
use super::rules::{Scheduler, Triggers};
use super::settings::CurrentSettings;
use super::threads::{Arrival, Mail, Threads};
use crate::config::SHORTEST_RETENTION;
use crate::conversation::notice::Hint;
use crate::conversation::{
    Author, ChannelId, Choice, Click, Input, Message, PostId, Stop, StopSource, StopTarget, ThreadId, Ts, TurnId,
    UserId,
};
use crate::process::KeyedMutex;
use crate::slack::button::{Action, Button, ScheduleButton};
use crate::slack::duplicates::RecentSends;
use crate::slack::inbound::{ButtonClick, Deletion, Inbound, Reaction, SessionStopped, Shortcut, SlackMessage};
use crate::slack::mentions::{MentionPairs, MessageEvent};
use crate::slack::outbox::OutboxLoad;
use crate::slack::private::{PrivateNotices, Recipient};
use crate::slack::socket::Ack;
use crate::slack::{AccessRole, LookupError, PrivateNotice, Slack};
use crate::store::{self, Store};

/// The manifest's name for the message shortcut.
const STOP_SHORTCUT: &str = "stop_thread";
/// How long a typed Stop waits behind the messages before it in its thread.
const STOP_WAIT: Duration = Duration::from_millis(600);
/// A preview that comes this soon after its message may have overtaken it.
const PREVIEW_MAY_OVERTAKE: Duration = Duration::from_mins(1);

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

/// Where the router takes what is for no one thread.
pub struct RouterParts {
    pub stopper: ChannelStopper,
    pub triggers: Triggers,
    pub scheduler: Arc<Scheduler>,
    pub homes: Homes,
    pub notices: Arc<PrivateNotices>,
    pub outbox_load: watch::Receiver<OutboxLoad>,
}

impl Router {
    pub fn new(slack: Slack, store: Store, settings: CurrentSettings, threads: Threads, parts: RouterParts) -> Self {
        Self {
            parts,
            confirming: Mutex::default(),
            mentions: MentionPairs::new(slack.clone()),
            recent_sends: RecentSends::default(),
            message_order: KeyedMutex::default(),
            access: AccessControl::new(slack.clone(), settings.clone()),
            slack,
            store,
            settings,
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
        match outcome {
            EnvelopeOutcome::Redeliver => {}
            EnvelopeOutcome::Acknowledge => ack.send(),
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
            let page = match &inbound {
                Inbound::Click(click) if let Ok(Button::HomePage(page)) = Button::parse(&click.value) => page,
                _ => 0,
            };
            self.parts.notices.publish_home(user.clone(), self.parts.homes.clone().of(user.clone(), page));
        }
    }

    /// Waits for the private notices that are on their way.
    pub async fn flush(&self) {
        self.parts.notices.flush().await;
    }

    /// `recipient` is corrected once the thread of a reaction or a click is known.
    async fn deliver(&self, inbound: &Inbound, recipient: &mut Option<Recipient>) -> RouteResult {
        match inbound {
            Inbound::Message(message) => self.message(message, MessageEvent::Message).await,
            Inbound::Mention(message) => self.message(message, MessageEvent::Mention).await,
            Inbound::Edit(change) => self.message(&change.message, MessageEvent::Edit(change.at)).await,
            Inbound::Preview(change) => self.message(&change.message, MessageEvent::Preview(change.at)).await,
            Inbound::Deletion(deletion) => self.deletion(deletion).await,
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

    async fn message(&self, message: &SlackMessage, event: MessageEvent) -> RouteResult {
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

        let mut translated = self.access.translate(message).await?;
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
            self.mentions.complete(&mut translated, message, pairing).await;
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

    async fn deletion(&self, deletion: &Deletion) -> RouteResult {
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

    async fn reaction(&self, reaction: &Reaction, recipient: &mut Option<Recipient>) -> RouteResult {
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

    async fn click(&self, click: &ButtonClick, recipient: &mut Option<Recipient>) -> RouteResult {
        let (thread, action) = match Button::parse(&click.value) {
            Ok(Button::Thread(thread, action)) => (thread, action),
            Ok(Button::Schedule(button)) => return self.press_schedule_button(*button, click).await,
            Ok(Button::Lift(budget)) => {
                if self.access.is_admin(&click.user).await? {
                    self.parts.homes.lift(budget, &click.user).await?;
                }
                return Ok(EnvelopeOutcome::Acknowledge);
            }
            Ok(Button::HomePage(_)) => return Ok(EnvelopeOutcome::Acknowledge),
            Err(error) => {
                warn!("a button's value can't be understood: {error}");
                return Ok(Hint::OfferGone.into());
            }
        };
        *recipient = Some(Recipient {
            user: click.user.clone(),
            channel: thread.channel.clone(),
            root: if click.ephemeral { None } else { Some(thread.root) },
            response_url: click.response_url.clone(),
        });
        let target = match action {
            Action::StopTurn(turn) => StopTarget::Turn { turn, at: Some(click.at) },
            Action::StopUpTo(ts) => StopTarget::Thread(ts),
            Action::StopTask(row) => StopTarget::Task(row),
            Action::Choose(post, choice) => return self.choose(&thread, click, post, choice).await,
        };
        let stop =
            Stop::new(StopSource::Button, &click.user, click.message_ts.unwrap_or_default(), Some(click.at), target);
        Ok(match self.stop_if_allowed(&thread, &click.user, stop).await? {
            // The list of `/stop` is outside the thread, and can't be edited.
            EnvelopeOutcome::Acknowledge if click.ephemeral => {
                EnvelopeOutcome::Reply(PrivateNotice::StoppingChosen(thread))
            }
            outcome => outcome,
        })
    }

    async fn press_schedule_button(&self, button: ScheduleButton, click: &ButtonClick) -> RouteResult {
        let ScheduleButton { schedule, action, thread, list, filter } = button;
        if !self.may_stop_in(&thread.channel, &click.user).await? {
            return Ok(Hint::NotAllowed.into());
        }
        let pressing = self.parts.scheduler.press(&schedule, &thread.channel, action, &click.user, click.at);
        let Ok(reply) = pressing.await else { return Ok(EnvelopeOutcome::Reply(PrivateNotice::AnswerNotSaved)) };
        if !self.is_on_pruned_post(&thread, click)? {
            self.threads.send(&thread, Mail::Input(Input::SchedulesChanged { list, filter }));
        }
        Ok(EnvelopeOutcome::Reply(PrivateNotice::Schedule(reply)))
    }

    /// Delivers a click on a card or an offer.
    async fn choose(&self, thread: &ThreadId, click: &ButtonClick, post: PostId, choice: Choice) -> RouteResult {
        if self.is_on_pruned_post(thread, click)? {
            return Ok(Hint::OfferGone.into());
        }
        let (role, refusal) = match choice {
            Choice::Option { .. } | Choice::Accept | Choice::Confirm | Choice::Cancel => {
                (AccessRole::User, Hint::NotAllowed)
            }
            Choice::Allow
            | Choice::AllowForThread
            | Choice::AllowClass
            | Choice::AllowInsteadOf(_)
            | Choice::AskOption(_)
            | Choice::Deny
            | Choice::DenyAndSend(_) => (AccessRole::Approver, Hint::NotAnApprover),
        };
        if !self.access.allows(&thread.channel, &click.user, role).await? {
            return Ok(refusal.into());
        }
        let _guard = if choice == Choice::Confirm { Some(self.confirming.lock().await) } else { None };
        let click = Click { by: click.user.clone(), at: click.at, post, choice };
        Ok(self.threads.submit(thread, Input::Click(click)).await.into())
    }

    /// Whether a button is on a post that retention has removed. Its id may since have been given to another.
    fn is_on_pruned_post(&self, thread: &ThreadId, click: &ButtonClick) -> store::Result<bool> {
        let Some(ts) = click.message_ts else { return Ok(false) };
        Ok(ts + SHORTEST_RETENTION < click.at && self.store.read().locate(&thread.channel, ts)?.is_none())
    }

    async fn stop_if_allowed(&self, thread: &ThreadId, user: &UserId, stop: Stop) -> RouteResult {
        if !self.may_stop_in(&thread.channel, user).await? {
            return Ok(Hint::NotAllowed.into());
        }
        Ok(self.threads.submit(thread, Input::Stop(stop)).await.into())
    }

    /// Whether the person may press the buttons that end work in the channel. An admin may anywhere.
    async fn may_stop_in(&self, channel: &ChannelId, user: &UserId) -> Result<bool, LookupError> {
        Ok(self.access.allows(channel, user, AccessRole::User).await? || self.access.is_admin(user).await?)
    }
}
