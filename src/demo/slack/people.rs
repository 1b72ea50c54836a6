//! What people do in the workspace.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::methods::Responder;
use super::socket::{EnvelopeKind, SocketEnvelope};
use super::typing::{compose, escape};
use super::workspace::{bot_id, direct_channel};
use super::{
    APP, AckTimes, ChatMessage, MessageId, OTHER_TEAM, Role, SharedFile, ShownButton, SlackWorkspace, StandIn, TEAM,
    fresh_id,
};
use crate::conversation::{ChannelId, ThreadId, Ts, UserId};

/// Someone in the workspace. Each method does one thing that a person can do in Slack.
#[derive(Clone)]
pub struct Person {
    pub id: UserId,
    slack: StandIn,
    delivery: EventDelivery,
    /// How far back their messages are dated.
    ago: Duration,
    through_tool: bool,
}

/// How the bot hears of what someone does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventDelivery {
    Now,
    Twice,
    /// Late, by [`PersonAction::deliver`], or never.
    Withheld,
}

/// A message that is about to be sent.
#[derive(Debug, Default)]
pub struct MessageDraft {
    /// The text as it is typed: `@turnwatch is a < b?`
    pub text: String,
    /// The thread to reply in.
    pub root: Option<Ts>,
    pub files: Vec<SharedFile>,
    /// Also sends a reply to the channel.
    pub broadcast: bool,
    /// What another app might send beside its text.
    pub blocks: Vec<Value>,
    pub attachments: Vec<Value>,
}

/// Something that a person did, and the envelopes that tell the bot of it.
pub struct PersonAction<T = ()> {
    /// What it made, such as a message.
    made: T,
    slack: StandIn,
    envelopes: Vec<Arc<SocketEnvelope>>,
}

impl<T> std::ops::Deref for PersonAction<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.made
    }
}

impl<T> PersonAction<T> {
    /// Delivers it, whether for the first time or once more.
    pub fn deliver(&self) -> PersonAction {
        self.deliver_envelopes(self.envelopes.iter().map(|envelope| envelope.again()).collect())
    }

    /// Delivers only its events of this type, such as `app_mention`.
    pub fn deliver_events(&self, kind: &str) -> PersonAction {
        let events = self.envelopes.iter().filter(|envelope| envelope.payload["event"]["type"] == kind);
        self.deliver_envelopes(events.map(|envelope| envelope.again()).collect())
    }

    /// Delivers it with `value` in the field at this JSON pointer. A payload without that field stays as it is.
    pub fn deliver_with(&self, pointer: &str, value: &Value) -> PersonAction {
        self.deliver_envelopes(self.envelopes.iter().map(|envelope| envelope.with_field(pointer, value)).collect())
    }

    fn deliver_envelopes(&self, envelopes: Vec<Arc<SocketEnvelope>>) -> PersonAction {
        self.slack.change(|workspace| workspace.unsent.extend(envelopes.iter().cloned()));
        PersonAction { made: (), slack: self.slack.clone(), envelopes }
    }

    /// Waits until the bot has acknowledged each of its envelopes.
    pub async fn acknowledged(&self) -> Vec<AckTimes> {
        join_all(self.envelopes.iter().map(|envelope| envelope.ack_times())).await
    }

    pub fn is_acknowledged(&self) -> bool {
        self.envelopes.iter().all(|envelope| envelope.is_acknowledged())
    }
}

impl Person {
    /// The `bot_id` of its messages, if it is an app.
    pub fn bot_id(&self) -> String {
        bot_id(&self.id)
    }

    pub(super) fn new(slack: StandIn, id: UserId) -> Self {
        Self { id, slack, delivery: EventDelivery::Now, ago: Duration::ZERO, through_tool: false }
    }

    /// The same person, whose actions reach the bot in another way.
    pub fn via(&self, delivery: EventDelivery) -> Self {
        Self { delivery, ..self.clone() }
    }

    /// The same person, whose messages are dated this far back.
    pub fn ago(&self, ago: Duration) -> Self {
        Self { ago, ..self.clone() }
    }

    /// The same person, whose messages an app posts with their own token.
    pub fn through_tool(&self) -> Self {
        Self { through_tool: true, ..self.clone() }
    }

    /// Their direct messages with the bot.
    pub fn direct_channel(&self) -> ChannelId {
        direct_channel(&self.id)
    }

    pub fn post(&self, channel: &ChannelId, text: &str) -> PersonAction<ChatMessage> {
        self.send(channel, MessageDraft { text: text.into(), ..MessageDraft::default() })
    }

    pub fn reply(&self, thread: &ThreadId, text: &str) -> PersonAction<ChatMessage> {
        self.send(
            &thread.channel,
            MessageDraft { text: text.into(), root: Some(thread.root), ..MessageDraft::default() },
        )
    }

    pub fn send(&self, channel: &ChannelId, draft: MessageDraft) -> PersonAction<ChatMessage> {
        self.act(|workspace| {
            let ts = Ts(workspace.now().0.saturating_sub_unsigned(self.ago.as_secs().saturating_mul(1_000_000)));
            let mut content = compose(&draft.text, workspace);
            content.blocks.extend(draft.blocks);
            content.attachments = draft.attachments;
            let mut message =
                ChatMessage::new(MessageId { channel: channel.clone(), ts }, draft.root, self.id.clone(), content);
            message.broadcast = draft.broadcast;
            message.through_tool = self.through_tool;
            message.files = draft.files.into_iter().map(Arc::new).collect();
            workspace.files.extend(message.files.iter().map(|file| (file.id.clone(), file.clone())));
            workspace.add(message.clone());
            message
        })
    }

    pub fn edit(&self, message: &MessageId, text: &str) -> PersonAction {
        self.act(|workspace| workspace.rewrite(message, compose(text, workspace), true))
    }

    /// Has Slack add the preview of a link to their message, as it does a moment after the message.
    pub fn get_preview(&self, message: &MessageId, attachment: Value) -> PersonAction {
        self.act(|workspace| workspace.add_preview(message, attachment))
    }

    pub fn delete(&self, message: &MessageId) -> PersonAction {
        self.act(|workspace| workspace.delete(message))
    }

    /// Adds a reaction. The emoji is named without colons: `octagonal_sign`.
    pub fn react(&self, message: &MessageId, emoji: &str) -> PersonAction {
        self.act(|workspace| _ = workspace.react(message, &self.id, emoji))
    }

    pub fn unreact(&self, message: &MessageId, emoji: &str) -> PersonAction {
        self.act(|workspace| _ = workspace.unreact(message, &self.id, emoji))
    }

    pub fn click(&self, button: &ShownButton) -> PersonAction {
        self.act(|workspace| {
            let mut payload = self.interaction(workspace, "block_actions", button.message.as_ref());
            payload["actions"] = json!([button.action]);
            payload["actions"][0]["action_ts"] = workspace.now().to_string().into();
            if let Some(message) = button.message.as_ref().and_then(|id| workspace.message(id)) {
                payload["container"] = json!({
                    "type": "message", "message_ts": message.id.ts.to_string(), "channel_id": message.id.channel,
                    "is_ephemeral": message.only_for.is_some(),
                });
            } else {
                let blocks = workspace.home(&self.id).map(|home| &home.blocks);
                payload["container"] = json!({"type": "view", "view_id": "V0HOME"});
                payload["view"] = json!({"id": "V0HOME", "type": "home", "blocks": blocks});
            }
            workspace.unsent.push(SocketEnvelope::new(EnvelopeKind::Interactive, payload));
        })
    }

    /// Chooses the app's shortcut from a message's menu.
    pub fn use_stop_shortcut(&self, message: &MessageId) -> PersonAction {
        self.act(|workspace| {
            let mut payload = self.interaction(workspace, "message_action", Some(message));
            payload["callback_id"] = "stop_thread".into();
            payload["message_ts"] = message.ts.to_string().into();
            payload["action_ts"] = workspace.now().to_string().into();
            workspace.unsent.push(SocketEnvelope::new(EnvelopeKind::Interactive, payload));
        })
    }

    /// Runs a slash command, such as `/stop all`. Slack allows none in a thread.
    pub fn command(&self, channel: &ChannelId, line: &str) -> PersonAction {
        let (command, text) = line.split_once(' ').unwrap_or((line, ""));
        self.act(|workspace| {
            let response_url = workspace.response_url(Responder::new(channel.clone(), self.id.clone(), None));
            let payload = json!({
                "command": command, "text": escape(text.trim()), "team_id": TEAM, "api_app_id": APP,
                "channel_id": channel, "user_id": self.id, "user_name": workspace.name(&self.id),
                "is_enterprise_install": "false", "trigger_id": fresh_id(), "response_url": response_url,
            });
            workspace
                .unsent
                .push(SocketEnvelope::new(EnvelopeKind::Command(channel.clone(), self.id.clone()), payload));
        })
    }

    /// Presses the stop button that Slack itself shows in an agent's thread.
    pub fn press_slacks_stop(&self, thread: &ThreadId) -> PersonAction {
        self.act(|workspace| {
            let event = json!({
                "type": "agent_session_stopped", "channel": thread.channel, "thread_ts": thread.root.to_string(),
                "user": self.id, "streaming_message_ts": [], "event_ts": workspace.now().to_string(),
            });
            workspace.raise(&thread.channel, event);
        })
    }

    pub fn open_home(&self) -> PersonAction {
        self.act(|workspace| {
            let event = json!({
                "type": "app_home_opened", "user": self.id, "channel": self.direct_channel(), "tab": "home",
                "event_ts": workspace.now().to_string(),
            });
            workspace.raise(&self.direct_channel(), event);
        })
    }

    /// What a click and a shortcut have in common.
    fn interaction(&self, workspace: &mut SlackWorkspace, kind: &str, on: Option<&MessageId>) -> Value {
        let team = if workspace.role(&self.id) == Role::Outsider { OTHER_TEAM } else { TEAM };
        let mut payload = json!({
            "type": kind, "api_app_id": APP, "trigger_id": fresh_id(), "team": {"id": TEAM}, "enterprise": null,
            "is_enterprise_install": false, "user": {"id": self.id, "name": workspace.name(&self.id), "team_id": team},
        });
        if let Some(id) = on {
            let original = if kind == "block_actions" { Some(id.clone()) } else { None };
            let responder = Responder::new(id.channel.clone(), self.id.clone(), original);
            payload["response_url"] = workspace.response_url(responder).into();
            payload["channel"] = json!({"id": id.channel});
            // Slack keeps no copy of an ephemeral message.
            if workspace.message(id).is_some_and(|message| message.only_for.is_none()) {
                payload["message"] = workspace.message_json(id);
            }
        }
        payload
    }

    /// Makes a change, and delivers its envelopes as this person's `delivery` says.
    fn act<T>(&self, act: impl FnOnce(&mut SlackWorkspace) -> T) -> PersonAction<T> {
        self.slack.change(|workspace| {
            let made = act(workspace);
            if self.delivery == EventDelivery::Twice {
                let copies: Vec<_> = workspace.unsent.iter().map(|envelope| envelope.again()).collect();
                workspace.unsent.extend(copies);
            }
            let envelopes = match self.delivery {
                EventDelivery::Withheld => std::mem::take(&mut workspace.unsent),
                EventDelivery::Now | EventDelivery::Twice => workspace.unsent.clone(),
            };
            PersonAction { made, slack: self.slack.clone(), envelopes }
        })
    }
}
