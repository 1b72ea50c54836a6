//! The events that a change to the workspace raises.

use serde_json::{Value, json};

use super::socket::{EnvelopeKind, SocketEnvelope};
use super::{APP, BOT_USER, ChatMessage, Membership, MessageId, OTHER_TEAM, SlackWorkspace, TEAM, secret};
use crate::conversation::{ChannelId, UserId};

impl SlackWorkspace {
    /// Raises the events of a new message.
    pub(super) fn raise_posted(&mut self, id: &MessageId) {
        let mut event = self.message_json(id);
        event["event_ts"] = event["ts"].clone();
        // Slack promises no order for the two events of a mention, so the bot gets to see both.
        let mention_first = id.ts.0 % 2 == 0;
        if mention_first {
            self.raise_mention(id);
        }
        self.raise_message(id, event);
        if !mention_first {
            self.raise_mention(id);
        }
    }

    /// Raises the events of an edit.
    pub(super) fn raise_edited(&mut self, id: &MessageId, previous: Value) {
        self.raise_changed(id, previous);
        self.raise_mention(id);
    }

    /// Raises `message_changed` alone, as for a change that is no edit.
    pub(super) fn raise_changed(&mut self, id: &MessageId, previous: Value) {
        let message = self.message_json(id);
        self.raise_hidden(id, json!({"subtype": "message_changed", "message": message, "previous_message": previous}));
    }

    pub(super) fn raise_deleted(&mut self, id: &MessageId, previous: Value) {
        let deleted = id.ts.to_string();
        self.raise_hidden(
            id,
            json!({"subtype": "message_deleted", "deleted_ts": deleted, "previous_message": previous}),
        );
    }

    pub(super) fn raise_reaction(&mut self, id: &MessageId, user: &UserId, name: &str) {
        let now = self.now().to_string();
        let event = json!({
            "type": "reaction_added", "user": user, "reaction": name, "event_ts": now,
            "item": {"type": "message", "channel": id.channel, "ts": id.ts.to_string()},
            "item_user": self.message(id).map(|message| &message.author),
        });
        self.raise(&id.channel, event);
    }

    /// Raises `app_mention`, if the message mentions the bot in a channel.
    fn raise_mention(&mut self, id: &MessageId) {
        let mentions = self.public_message(id).is_some_and(ChatMessage::mentions_bot);
        if mentions && !id.channel.is_direct() {
            let mut event = self.message_json(id);
            // Slack sometimes leaves these out of this event, so the stand-in always does.
            if let Some(fields) = event.as_object_mut() {
                fields.retain(|name, _| name != "files" && name != "attachments");
            }
            event["type"] = "app_mention".into();
            event["channel"] = json!(id.channel);
            event["event_ts"] = event["ts"].clone();
            self.raise(&id.channel, event);
        }
    }

    /// Raises a `message` event that is about a message and is not one itself.
    fn raise_hidden(&mut self, id: &MessageId, mut event: Value) {
        event["hidden"] = true.into();
        event["ts"] = self.now().to_string().into();
        event["event_ts"] = event["ts"].clone();
        self.raise_message(id, event);
    }

    fn raise_message(&mut self, id: &MessageId, mut event: Value) {
        event["type"] = "message".into();
        event["channel"] = json!(id.channel);
        event["channel_type"] = if id.channel.is_direct() { "im" } else { "channel" }.into();
        if self.message(id).is_some_and(|message| message.only_for.is_none()) {
            self.raise(&id.channel, event);
        }
    }

    /// Queues an event for the bot, if the bot is in the channel.
    pub(super) fn raise(&mut self, channel: &ChannelId, event: Value) {
        if self.channels.get(channel).is_some_and(|channel| channel.membership != Membership::Member) {
            return;
        }
        let shared = event["user_team"] == OTHER_TEAM;
        let payload = json!({
            "type": "event_callback", "api_app_id": APP, "event": event,
            "event_id": format!("Ev{}", secret().to_uppercase()), "event_time": self.now().0 / 1_000_000,
            "team_id": if shared { OTHER_TEAM } else { TEAM }, "is_ext_shared_channel": shared,
            "authorizations": [
                {"enterprise_id": null, "team_id": TEAM, "user_id": BOT_USER, "is_bot": true, "is_enterprise_install": false}
            ],
        });
        self.unsent.push(SocketEnvelope::new(EnvelopeKind::Event, payload));
    }
}
