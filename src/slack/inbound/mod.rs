//! What Slack sends, parsed into what the bot cares about.

mod blocks;
mod content;
mod file;
mod message;
#[cfg(test)]
mod tests;
mod text;

use serde_json::Value;
use url::Url;

pub use self::content::{MessageContent, QuotedContent};
pub use self::file::SlackFile;
pub(super) use self::message::{POST_EVENT_TYPE, POST_ID_KEY};
pub use self::message::{PostedVia, SlackMessage};
pub use self::text::{decode, linked_threads, parse_channel, parse_permalink, permalink};
pub(super) use self::text::{distinct, named_users, unnamed_channels, without_mention};
use super::json::Fields;
use crate::conversation::{ChannelId, ThreadId, Ts, UserId};

/// What an envelope from Slack holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Inbound {
    /// A new message, or the same one again.
    Message(Box<SlackMessage>),
    /// The other event of a message that mentions the bot. It can lack the files and attachments, and comes once more
    /// after each edit.
    Mention(Box<SlackMessage>),
    Edit(MessageChange),
    /// Slack has added the preview of a link to a message.
    Preview(MessageChange),
    Deletion(Deletion),
    Reaction(Reaction),
    Click(ButtonClick),
    Shortcut(Shortcut),
    Command(SlashCommand),
    SessionStopped(SessionStopped),
    HomeOpened(UserId),
    /// The envelope is understood, and of no concern to the bot.
    Ignored,
}

/// A message that has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MessageChange {
    /// The message as it is after the change.
    pub message: Box<SlackMessage>,
    pub at: Ts,
}

/// A message is gone, or only its tombstone is left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub channel: ChannelId,
    pub ts: Ts,
    /// The root of its thread. This equals `ts` for a root that had replies.
    pub thread_ts: Option<Ts>,
    pub at: Ts,
}

/// A reaction was added. Slack does not say which thread the message is in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reaction {
    pub channel: ChannelId,
    /// The message that it is on.
    pub ts: Ts,
    pub user: UserId,
    /// The name of the emoji, without colons or skin tone.
    pub name: String,
    pub at: Ts,
}

/// A button was pressed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ButtonClick {
    pub user: UserId,
    /// What [`Button::value`](super::button::Button::value) gave.
    pub value: String,
    /// Slack's `action_ts`.
    pub at: Ts,
    /// Where the button is. A button in the App Home has no channel, and none of the next three.
    pub channel: Option<ChannelId>,
    pub message_ts: Option<Ts>,
    pub thread_ts: Option<Ts>,
    pub response_url: Option<Url>,
    /// Whether the button is on a message that only this person sees.
    pub ephemeral: bool,
}

/// A shortcut was chosen from a message's menu.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortcut {
    pub user: UserId,
    pub callback_id: String,
    /// The thread that the message is in, or would start.
    pub thread: ThreadId,
    pub message_ts: Ts,
    pub at: Ts,
    pub response_url: Option<Url>,
}

/// A slash command. It has no timestamp and no thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlashCommand {
    pub user: UserId,
    pub channel: ChannelId,
    /// Its name, with the slash.
    pub name: String,
    /// What follows the name, in Slack's own spelling.
    pub text: String,
    pub trigger_id: String,
    pub response_url: Option<Url>,
}

/// What follows the name of the slash command that stops threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopArgument {
    Nothing,
    All,
    /// A link to a message in this thread.
    Link(ThreadId),
    Unknown,
}

impl SlashCommand {
    pub fn stop_argument(&self) -> StopArgument {
        if let Some(thread) = parse_permalink(&self.text) {
            return StopArgument::Link(thread);
        }
        match self.text.trim().to_lowercase().as_str() {
            "" => StopArgument::Nothing,
            "all" => StopArgument::All,
            _ => StopArgument::Unknown,
        }
    }
}

/// Slack's own stop button was pressed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionStopped {
    pub user: UserId,
    pub thread: ThreadId,
    pub at: Ts,
}

/// A payload that the bot would act on, had it the fields for that. Names its kind, and none of its content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a payload of type {0:?} is unknown or lacks a field")]
pub struct Malformed(String);

impl Inbound {
    /// When it happened on Slack's clock, if Slack says.
    pub fn at(&self) -> Option<Ts> {
        match self {
            Self::Message(message) | Self::Mention(message) => Some(message.ts),
            Self::Edit(MessageChange { at, .. })
            | Self::Preview(MessageChange { at, .. })
            | Self::Deletion(Deletion { at, .. })
            | Self::Reaction(Reaction { at, .. })
            | Self::Click(ButtonClick { at, .. })
            | Self::Shortcut(Shortcut { at, .. })
            | Self::SessionStopped(SessionStopped { at, .. }) => Some(*at),
            Self::Command(_) | Self::HomeOpened(_) | Self::Ignored => None,
        }
    }

    /// Whether Slack delivers it again if it is not acknowledged. Otherwise it fails in front of the person.
    pub fn is_retried(&self) -> bool {
        !matches!(self, Self::Click(_) | Self::Shortcut(_) | Self::Command(_))
    }

    /// Parses a Socket Mode envelope.
    pub fn parse(envelope: &Value) -> Result<Self, Malformed> {
        let payload = &envelope["payload"];
        let parsed = match envelope.text("type") {
            Some("events_api") => parse_event(payload),
            Some("interactive") => parse_interaction(payload),
            Some("slash_commands") => parse_command(payload),
            _ => None,
        };
        parsed.ok_or_else(|| {
            let kind = [&payload["event"], payload, envelope].into_iter().find_map(|part| part.text("type"));
            Malformed(format!("{:.60}", kind.unwrap_or_default()))
        })
    }
}

fn parse_event(payload: &Value) -> Option<Inbound> {
    let event = &payload["event"];
    Some(match event.text("type").or_else(|| payload.text("type").filter(|kind| *kind != "event_callback"))? {
        "message" | "app_mention" => parse_message_event(event)?,
        "reaction_added" if event["item"].text("type").is_none_or(|kind| kind == "message") => {
            Inbound::Reaction(Reaction {
                channel: event["item"].id("channel")?,
                ts: event["item"].parsed("ts")?,
                user: event.id("user")?,
                name: without_skin_tone(event.text("reaction")?),
                at: event.parsed("event_ts")?,
            })
        }
        "agent_session_stopped" => Inbound::SessionStopped(SessionStopped {
            user: event.id("user")?,
            thread: ThreadId { channel: event.id("channel")?, root: event.parsed("thread_ts")? },
            at: event.parsed("event_ts")?,
        }),
        "app_home_opened" if event.text("tab").is_none_or(|tab| tab == "home") => {
            Inbound::HomeOpened(event.id("user")?)
        }
        _ => Inbound::Ignored,
    })
}

fn parse_message_event(event: &Value) -> Option<Inbound> {
    let channel: ChannelId = event.id("channel")?;
    let at = event.parsed("event_ts").or_else(|| event.parsed("ts"))?;
    let previous = &event["previous_message"];
    let deletion = |ts, thread_ts| Inbound::Deletion(Deletion { channel: channel.clone(), ts, thread_ts, at });
    if event["subtype"] == "message_deleted" {
        return Some(deletion(event.parsed("deleted_ts")?, previous.parsed("thread_ts")));
    }

    let changed = event["subtype"] == "message_changed";
    let body = if changed { &event["message"] } else { event };
    if !message::is_written_message(body) {
        return Some(Inbound::Ignored);
    }
    let mut message = Box::new(SlackMessage::parse(&channel, body)?);
    message.direct |= event["channel_type"] == "im";
    let old = SlackMessage::parse(&channel, previous);
    if message.tombstone {
        let was_deleted_before = old.is_some_and(|old| old.tombstone);
        return Some(if was_deleted_before { Inbound::Ignored } else { deletion(message.ts, message.thread_ts) });
    }
    Some(match old {
        _ if message.via == PostedVia::Slack => Inbound::Ignored,
        _ if event["type"] == "app_mention" => Inbound::Mention(message),
        _ if !changed => Inbound::Message(message),
        Some(old) if old.says_the_same_as(&message) => {
            // Slack also reports a new reply as a change.
            if old.content.quotes == message.content.quotes {
                Inbound::Ignored
            } else {
                Inbound::Preview(MessageChange { message, at })
            }
        }
        _ => Inbound::Edit(MessageChange { message, at }),
    })
}

fn parse_interaction(payload: &Value) -> Option<Inbound> {
    let container = &payload["container"];
    let message = &payload["message"];
    let channel = payload["channel"].id("id").or_else(|| container.id("channel_id"));
    let thread_ts = message.parsed("thread_ts").or_else(|| container.parsed("thread_ts"));
    let message_ts = [(container, "message_ts"), (payload, "message_ts"), (message, "ts")];
    let message_ts = message_ts.into_iter().find_map(|(part, key)| part.parsed(key));
    let response_url = payload.parsed("response_url");
    Some(match payload.text("type")? {
        "block_actions" => {
            let action = &payload["actions"][0];
            Inbound::Click(ButtonClick {
                user: payload["user"].id("id")?,
                value: action.string("value").unwrap_or_default(),
                at: action.parsed("action_ts")?,
                channel,
                message_ts,
                thread_ts,
                response_url,
                ephemeral: container.flag("is_ephemeral"),
            })
        }
        "message_action" => Inbound::Shortcut(Shortcut {
            user: payload["user"].id("id")?,
            callback_id: payload.id("callback_id")?,
            thread: ThreadId { channel: channel?, root: thread_ts.or(message_ts)? },
            message_ts: message_ts?,
            at: payload.parsed("action_ts")?,
            response_url,
        }),
        _ => Inbound::Ignored,
    })
}

fn parse_command(payload: &Value) -> Option<Inbound> {
    Some(Inbound::Command(SlashCommand {
        user: payload.id("user_id")?,
        channel: payload.id("channel_id")?,
        name: payload.string("command")?,
        text: payload.string("text").unwrap_or_default(),
        trigger_id: payload.id("trigger_id")?,
        response_url: payload.parsed("response_url"),
    }))
}

fn without_skin_tone(name: &str) -> String {
    name.split_once("::").map_or(name, |(name, _)| name).to_owned()
}
