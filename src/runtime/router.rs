//! Takes each envelope to its thread, and acknowledges it once that has committed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::timeout;
use tracing::{debug, warn};

use super::bot::Bot;
use super::channel_stop;
use super::private::{PrivateNotices, Recipient};
use super::threads::Reception;
use super::uncommitted::OnCommitFailure;
use crate::conversation::notice::Hint;
use crate::conversation::{
    self, Author, ChannelId, Choice, Input, MissingContent, PostId, Stop, StopSource, StopTarget, ThreadId, Ts,
};
use crate::process::KeyedMutex;
use crate::slack::api::{ApiError, HistoryQuery};
use crate::slack::button::{Action, Button};
use crate::slack::inbound::{ButtonClick, Inbound, MessageChange, Reaction, SlackMessage};
use crate::slack::mentions::{MentionPairs, MessageHalf};
use crate::slack::rates::{ApiMethod, Priority};
use crate::slack::socket::Ack;
use crate::slack::{AccessRole, Private, post_of};
use crate::store;

/// The manifest's name for the message shortcut.
const SHORTCUT: &str = "stop_thread";
/// How many sends are remembered, for the moment before their first copy is saved.
const RECENT_SENDS: usize = 256;

/// How long a typed Stop waits behind the messages before it in its thread.
const STOP_WAIT: Duration = Duration::from_millis(600);
/// How long Slack gets to hand over a message whose second event has not come.
const READ_BACK_WAIT: Duration = Duration::from_secs(1);
/// A preview that comes this soon after its message may have overtaken it.
const FRESH: Duration = Duration::from_mins(1);

/// The event in which a message came. A change has its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum MessageEvent {
    Message,
    Mention,
    Edit(Ts),
    Preview(Ts),
}

/// What becomes of an envelope.
#[derive(Debug)]
pub enum EnvelopeOutcome {
    /// It is acknowledged, perhaps with a private word.
    Taken(Option<Private>),
    /// Slack delivers it again.
    Again,
}

/// Why an envelope could not be taken to its thread.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("Slack did not answer: {0}")]
    Slack(#[from] ApiError),
}

const SILENTLY: EnvelopeOutcome = EnvelopeOutcome::Taken(None);
pub const NOT_ALLOWED: EnvelopeOutcome = EnvelopeOutcome::Taken(Some(Private::Hint(Hint::NotAllowed)));

pub struct Router {
    bot: Arc<Bot>,
    recent_sends: Mutex<VecDeque<(String, Ts)>>,
    mentions: MentionPairs,
    pub private: PrivateNotices,
    /// Keep a thread's messages in order while Slack is asked who wrote them.
    turnstiles: KeyedMutex<ThreadId>,
}

impl Router {
    pub fn new(bot: Arc<Bot>) -> Self {
        Self {
            private: PrivateNotices::new(bot.clone()),
            bot,
            recent_sends: Mutex::default(),
            mentions: MentionPairs::default(),
            turnstiles: KeyedMutex::default(),
        }
    }

    pub async fn route(&self, inbound: Inbound, ack: Ack) {
        let mut recipient = recipient(&inbound);
        let comes_again = !matches!(inbound, Inbound::Click(_) | Inbound::Shortcut(_) | Inbound::Command(_));
        let verdict = self.deliver(&inbound, &mut recipient).await.unwrap_or_else(|error| {
            warn!("an envelope could not be taken: {error}");
            match error {
                _ if comes_again => EnvelopeOutcome::Again,
                LookupError::Slack(_) => EnvelopeOutcome::Taken(Some(Private::AccessUnknown)),
                LookupError::Store(_) => EnvelopeOutcome::Taken(Some(Private::StopNotSaved("the agent".into()))),
            }
        });
        match (verdict, &inbound) {
            (EnvelopeOutcome::Again, _) => {}
            (EnvelopeOutcome::Taken(Some(private)), Inbound::Command(_)) => {
                ack.send_with(&self.bot.slack.private(&private))
            }
            (EnvelopeOutcome::Taken(private), _) => {
                ack.send();
                if let (Some(private), Some(recipient)) = (private, recipient) {
                    self.private.tell(recipient, private);
                }
            }
        }
        if let Inbound::HomeOpened(user) | Inbound::Click(ButtonClick { user, channel: None, .. }) = &inbound {
            self.private.publish_home(user.clone());
        }
    }

    async fn deliver(
        &self,
        inbound: &Inbound,
        recipient: &mut Option<Recipient>,
    ) -> Result<EnvelopeOutcome, LookupError> {
        let bot = &self.bot;
        match inbound {
            Inbound::Message(message) => self.message(message, MessageEvent::Message).await,
            Inbound::Mention(message) => self.message(message, MessageEvent::Mention).await,
            Inbound::Edit(edit) => self.message(&edit.message, MessageEvent::Edit(edit.at)).await,
            Inbound::Preview(edit) => self.message(&edit.message, MessageEvent::Preview(edit.at)).await,
            Inbound::Deletion(deletion) => {
                let root = deletion.thread_ts.unwrap_or(deletion.ts);
                let known = bot.store.read().locate(&deletion.channel, deletion.ts)?;
                let (thread, own_post) = known.unwrap_or((ThreadId { channel: deletion.channel.clone(), root }, None));
                if own_post.is_some() || !bot.is_ours(&thread)? {
                    return Ok(SILENTLY);
                }
                Ok(verdict(bot.tell(&thread, Input::Deleted(deletion.ts, Some(deletion.at)), false).await))
            }
            Inbound::Reaction(reaction) => Box::pin(self.reaction(reaction, recipient)).await,
            Inbound::Click(click) => Box::pin(self.click(click, recipient)).await,
            Inbound::Shortcut(it) if it.callback_id == SHORTCUT => {
                self.stop(
                    &it.thread,
                    Stop::new(StopSource::Shortcut, &it.user, it.message_ts, Some(it.at), StopTarget::Thread(it.at)),
                )
                .await
            }
            Inbound::SessionStopped(it) => {
                self.stop(
                    &it.thread,
                    Stop::new(
                        StopSource::SlackButton,
                        &it.user,
                        it.thread.root,
                        Some(it.at),
                        StopTarget::Thread(it.at),
                    ),
                )
                .await
            }
            Inbound::Command(command) => Box::pin(channel_stop::command(bot, command)).await,
            Inbound::Shortcut(_) | Inbound::HomeOpened(_) | Inbound::Ignored => Ok(SILENTLY),
        }
    }

    async fn message(&self, message: &SlackMessage, event: MessageEvent) -> Result<EnvelopeOutcome, LookupError> {
        let (bot, thread) = (&self.bot, message.thread());
        let may_call = bot.slack.may_call(message);
        let is_change = matches!(event, MessageEvent::Edit(_) | MessageEvent::Preview(_));
        if bot.slack.is_own(message) || !(may_call || message.is_reply() || is_change) {
            return Ok(SILENTLY);
        }
        let half = self.pair(message, event);
        // Until the mention before it has got through, a reply would pass for talk in a thread that is not ours.
        let entering = self.turnstiles.lock(thread.clone());
        let says_stop = bot.slack.says_stop(message);
        // A Stop may overtake, since its timestamp covers the messages before it whenever they get through.
        let its_turn = if says_stop { timeout(STOP_WAIT, entering).await.ok() } else { Some(entering.await) };
        let is_ours = bot.is_ours(&thread)?;
        if !(may_call || (says_stop && message.is_reply()) || is_ours) || self.is_second_copy(message) {
            return Ok(SILENTLY);
        }
        let mut heard = hear(bot, message).await?;
        match &heard.author {
            Author::Person(user) if says_stop && may_call && heard.allowed && !message.is_reply() => {
                return Box::pin(channel_stop::typed(bot, &message.channel, user, message.ts)).await;
            }
            Author::App(_) if !is_ours => return Ok(SILENTLY),
            // A flood from someone without access must cost no thread and no commit.
            Author::Person(user) if !heard.allowed && !is_ours && self.private.has_refused_enough(user) => {
                return Ok(SILENTLY);
            }
            _ => {}
        }
        if heard.allowed && !says_stop {
            self.complete(&mut heard, message, event, half).await;
        }
        let input = match event {
            // An old message must never run because Slack has touched it.
            MessageEvent::Preview(at) if at > message.ts + FRESH => Input::Copy(heard),
            MessageEvent::Edit(at) => Input::Message(conversation::Message { revised: heard.revised.max(at), ..heard }),
            _ => Input::Message(heard),
        };
        let reception = bot.tell(&thread, input, false);
        drop(its_turn);
        Ok(verdict(reception.await))
    }

    /// Notes an event of a mention as soon as it comes. For an `app_mention`, gives its twin.
    fn pair(&self, message: &SlackMessage, event: MessageEvent) -> Option<MessageHalf> {
        match event {
            MessageEvent::Mention if message.edited.is_none() => return Some(self.mentions.mention_came(message)),
            MessageEvent::Message if message.mentions.contains(&self.bot.slack.identity.user) => {
                self.mentions.message_came(message);
            }
            _ => {}
        }
        None
    }

    /// Adds to a message what its twin event brings, and notes what it may still lack.
    async fn complete(
        &self,
        heard: &mut conversation::Message,
        message: &SlackMessage,
        event: MessageEvent,
        half: Option<MessageHalf>,
    ) {
        let half = match half {
            Some(half @ MessageHalf::Expected { .. }) => match half.wait().await {
                None => self.read_back(message).await,
                half => half,
            },
            Some(MessageHalf::Ahead) | None => None,
        };
        if let Some(half) = &half {
            heard.body.merge(&self.bot.slack.heard(half, heard.author.clone()).body);
        }
        let lacks_preview =
            message.content.lacks_preview() && half.as_ref().is_none_or(|it| it.content.lacks_preview());
        if lacks_preview {
            heard.lacking = Some(MissingContent::Preview);
        } else if event == MessageEvent::Mention && half.is_none() {
            heard.lacking = Some(MissingContent::Material);
        }
    }

    /// A message as Slack's history has it, for a mention whose twin is late and may never come.
    async fn read_back(&self, message: &SlackMessage) -> Option<SlackMessage> {
        let slack = &self.bot.slack;
        let window =
            HistoryQuery { oldest: Some(message.ts), inclusive: true, limit: Some(2), ..HistoryQuery::default() };
        let read = || slack.api.replies(&message.channel, message.ts, &window);
        let page =
            timeout(READ_BACK_WAIT, slack.pacer.call(ApiMethod::Replies, Priority::Timely, read)).await.ok()?.ok()?;
        page.items.into_iter().find(|found| found.ts == message.ts)
    }

    /// One send can surface under two timestamps, which at the top of a channel would be two threads.
    fn is_second_copy(&self, message: &SlackMessage) -> bool {
        let Some(id) = &message.client_msg_id else { return false };
        let mut recent = self.recent_sends.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, first)) = recent.iter().find(|(seen, _)| seen == id) {
            return *first != message.ts;
        }
        recent.truncate(RECENT_SENDS - 1);
        recent.push_front((id.clone(), message.ts));
        false
    }

    async fn reaction(
        &self,
        reaction: &Reaction,
        recipient: &mut Option<Recipient>,
    ) -> Result<EnvelopeOutcome, LookupError> {
        let (bot, Reaction { channel, ts, user, name, at }) = (&self.bot, reaction);
        let settings = bot.settings();
        let anywhere = settings.config.slack.stop_reactions.contains(name);
        let on_placeholder = settings.config.slack.placeholder_reactions.contains(name);
        if !(anywhere || on_placeholder) || bot.slack.is_bot(user).await {
            return Ok(SILENTLY);
        }
        let allowed = bot.slack.may(&settings.config, channel, user, AccessRole::User).await?;
        // A placeholder is unknown only until its post is confirmed, which is not worth a call for every ❌.
        let worth_asking = allowed && (anywhere || bot.outbox.load().borrow().owes_messages);
        let Some((thread, post)) = self.locate(channel, *ts, worth_asking).await? else { return Ok(SILENTLY) };
        let aim = match post {
            Some(post) if bot.store.read().is_turn(&thread, post)? => StopTarget::Turn(post, Some(*at)),
            _ if anywhere => StopTarget::Thread(*at),
            _ => return Ok(SILENTLY),
        };
        recipient.iter_mut().for_each(|recipient| recipient.root = Some(thread.root));
        if !allowed {
            return Ok(if bot.is_ours(&thread)? { NOT_ALLOWED } else { SILENTLY });
        }
        Ok(verdict(
            bot.tell(&thread, Input::Stop(Stop::new(StopSource::Reaction, user, *ts, Some(*at), aim)), false).await,
        ))
    }

    /// The thread that a message is in, and which of the bot's posts it is.
    async fn locate(
        &self,
        channel: &ChannelId,
        ts: Ts,
        ask_slack: bool,
    ) -> Result<Option<(ThreadId, Option<PostId>)>, LookupError> {
        let (store, slack) = (&self.bot.store, &self.bot.slack);
        let as_root = ThreadId { channel: channel.clone(), root: ts };
        if let Some(known) = store.read().locate(channel, ts)? {
            return Ok(Some(known));
        }
        if self.bot.is_ours(&as_root)? {
            return Ok(Some((as_root, None)));
        }
        if !ask_slack {
            return Ok(None);
        }
        // With `latest` equal to `oldest`, Slack may return nothing.
        let window = HistoryQuery { oldest: Some(ts), limit: Some(10), inclusive: true, ..HistoryQuery::default() };
        match slack.pacer.call(ApiMethod::Replies, Priority::Urgent, || slack.api.replies(channel, ts, &window)).await {
            Ok(page) => {
                let Some(message) = page.items.iter().find(|message| message.ts == ts) else { return Ok(None) };
                Ok(Some((message.thread(), post_of(message).filter(|_| slack.is_own(message)))))
            }
            Err(failure @ (ApiError::Retry { .. } | ApiError::Uncertain(_))) => Err(failure.into()),
            Err(failure) => {
                debug!("a reaction is on a message that can't be read: {failure}");
                Ok(None)
            }
        }
    }

    async fn click(
        &self,
        click: &ButtonClick,
        recipient: &mut Option<Recipient>,
    ) -> Result<EnvelopeOutcome, LookupError> {
        let (bot, ButtonClick { user, at, .. }) = (&self.bot, click);
        let Button { thread, action } = match Button::parse(&click.value) {
            Ok(button) => button,
            Err(error) => {
                warn!("a button's value can't be understood: {error}");
                return Ok(EnvelopeOutcome::Taken(Some(Private::Hint(Hint::OfferGone))));
            }
        };
        let root = (!click.ephemeral).then_some(thread.root);
        *recipient = Some(Recipient {
            user: user.clone(),
            channel: thread.channel.clone(),
            root,
            response_url: click.response_url.clone(),
        });
        let aim = match action {
            Action::StopTurn(turn) => StopTarget::Turn(turn, Some(*at)),
            Action::StopUpTo(ts) => StopTarget::Thread(ts),
            Action::StopTask(row) => StopTarget::Task(row),
            Action::Choose(..) if self.is_forgotten(&thread, click)? => {
                return Ok(EnvelopeOutcome::Taken(Some(Private::Hint(Hint::OfferGone))));
            }
            Action::Choose(post, choice) => {
                let approves = matches!(choice, Choice::Allow | Choice::AllowForThread | Choice::Deny);
                let (role, refusal) = if approves {
                    (AccessRole::Approver, Hint::NotAnApprover)
                } else {
                    (AccessRole::User, Hint::NotAllowed)
                };
                if !bot.slack.may(&bot.settings().config, &thread.channel, user, role).await? {
                    return Ok(EnvelopeOutcome::Taken(Some(Private::Hint(refusal))));
                }
                let click = conversation::Click { by: user.clone(), at: *at, post, choice };
                return Ok(verdict(bot.tell(&thread, Input::Click(click), false).await));
            }
        };
        self.stop(&thread, Stop::new(StopSource::Button, user, click.message_ts.unwrap_or_default(), Some(*at), aim))
            .await
    }

    /// Whether a button is on a post that retention has removed. Its id may since have been given to another.
    fn is_forgotten(&self, thread: &ThreadId, click: &ButtonClick) -> store::Result<bool> {
        let Some(ts) = click.message_ts else { return Ok(false) };
        let age = std::time::Duration::from_micros(click.at.0.saturating_sub(ts.0).try_into().unwrap_or(0));
        Ok(age > crate::config::SHORTEST_RETENTION && self.bot.store.read().locate(&thread.channel, ts)?.is_none())
    }

    async fn stop(&self, thread: &ThreadId, stop: Stop) -> Result<EnvelopeOutcome, LookupError> {
        let (bot, settings) = (&self.bot, self.bot.settings());
        if let Some(user) = &stop.by
            && !bot.slack.may(&settings.config, &thread.channel, user, AccessRole::User).await?
        {
            return Ok(NOT_ALLOWED);
        }
        Ok(verdict(bot.tell(thread, Input::Stop(stop), false).await))
    }
}

/// A message in the core's terms, with its author and their access looked up.
pub async fn hear(bot: &Bot, message: &SlackMessage) -> Result<conversation::Message, ApiError> {
    let mut heard = bot.slack.heard(message, Box::pin(bot.slack.author(message)).await?);
    if let Author::Person(user) = &heard.author {
        heard.allowed =
            Box::pin(bot.slack.may(&bot.settings().config, &message.channel, user, AccessRole::User)).await?;
    }
    Ok(heard)
}

pub async fn is_allowed(bot: &Bot, message: &SlackMessage) -> Result<bool, ApiError> {
    Ok(hear(bot, message).await?.allowed)
}

pub fn verdict(reception: Reception) -> EnvelopeOutcome {
    EnvelopeOutcome::Taken(match reception {
        Reception::Saved(hint) => hint.map(Private::Hint),
        Reception::Repeat => None,
        Reception::Unsaved(OnCommitFailure::RefuseStop, agent) => {
            Some(Private::StopNotSaved(agent.unwrap_or_else(|| "the agent".into())))
        }
        Reception::Unsaved(OnCommitFailure::RefuseAnswer, _) => Some(Private::AnswerNotSaved),
        Reception::Unsaved(OnCommitFailure::Redeliver, _) => return EnvelopeOutcome::Again,
    })
}

fn recipient(inbound: &Inbound) -> Option<Recipient> {
    let (user, channel, root, response_url) = match inbound {
        Inbound::Message(message) | Inbound::Mention(message) | Inbound::Edit(MessageChange { message, .. }) => {
            (message.user.as_ref()?, &message.channel, message.thread_ts, &None)
        }
        Inbound::Reaction(it) => (&it.user, &it.channel, None, &None),
        Inbound::Click(it) => (&it.user, it.channel.as_ref()?, it.thread_ts, &it.response_url),
        Inbound::Shortcut(it) => (&it.user, &it.thread.channel, Some(it.thread.root), &it.response_url),
        Inbound::SessionStopped(it) => (&it.user, &it.thread.channel, Some(it.thread.root), &None),
        Inbound::Preview(_)
        | Inbound::Deletion(_)
        | Inbound::Command(_)
        | Inbound::HomeOpened(_)
        | Inbound::Ignored => return None,
    };
    Some(Recipient { user: user.clone(), channel: channel.clone(), root, response_url: response_url.clone() })
}
