//! Calls that change what people see.

use serde::{Deserialize, Serialize};
use serde_json::json;
use slack_morphism::blocks::SlackBlock;
use url::Url;

use super::{Api, ApiError, FormFields, missing_field};
use crate::clock::now;
use crate::conversation::{ChannelId, SessionStatus, ThreadId, Ts, UserId};
use crate::slack::inbound::{POST_EVENT_TYPE, POST_ID_KEY};
use crate::slack::json::Fields;

/// What a message says. Serialized, it is also the payload that answers a slash command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PostContent {
    /// Escaped mrkdwn: the notification where there are blocks, else the message itself.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<SlackBlock>,
}

impl PostContent {
    fn form(&self, channel: &ChannelId) -> FormFields<'static> {
        let mut form = vec![("channel", channel.to_string()), ("text", self.text.clone())];
        if !self.blocks.is_empty() {
            form.push(("blocks", json!(self.blocks).to_string()));
        }
        form
    }
}

/// Where a new message has landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Posted {
    pub ts: Ts,
    /// Whether it is in its thread. A reply to a deleted message succeeds, but lands at the top of the channel.
    pub in_thread: bool,
}

impl Api {
    /// `chat.postMessage`. `post_id` comes back as [`crate::slack::inbound::SlackMessage::post_id`], which is how a
    /// post with an uncertain outcome is found.
    pub async fn post(&self, thread: &ThreadId, content: &PostContent, post_id: &str) -> Result<Posted, ApiError> {
        self.post_under(&thread.channel, Some(thread.root), content, post_id).await
    }

    /// `chat.postMessage`, in the thread under `root`, or at the top of the channel.
    pub async fn post_under(
        &self,
        channel: &ChannelId,
        root: Option<Ts>,
        content: &PostContent,
        post_id: &str,
    ) -> Result<Posted, ApiError> {
        let mut form = content.form(channel);
        form.extend(root.map(|root| ("thread_ts", root.to_string())));
        form.extend([
            ("metadata", metadata(post_id)),
            ("unfurl_links", "false".into()),
            ("unfurl_media", "false".into()),
        ]);
        let sent = now();
        let reply = self.call("chat.postMessage", form).await?;
        let ts = reply.parsed("ts").ok_or_else(|| missing_field("ts"))?;
        self.clock().observe_own_post(ts, sent);
        let message = &reply["message"];
        // Only a message that is shown to have no thread counts as outside it.
        let in_thread = !message.is_object() || message.text("thread_ts").is_some();
        Ok(Posted { ts, in_thread })
    }

    /// `chat.update`. The message keeps its post id, and loses its blocks if `content` has none.
    pub async fn update(&self, channel: &ChannelId, ts: Ts, content: &PostContent) -> Result<(), ApiError> {
        let mut form = content.form(channel);
        form.extend([("ts", ts.to_string()), ("parse", "none".into())]);
        if content.blocks.is_empty() {
            form.push(("blocks", "[]".into()));
        }
        self.call("chat.update", form).await.map(drop)
    }

    /// `chat.delete`. A message that is gone already is a success.
    pub async fn delete(&self, channel: &ChannelId, ts: Ts) -> Result<(), ApiError> {
        let form = vec![("channel", channel.to_string()), ("ts", ts.to_string())];
        self.call_idempotent("chat.delete", form, "message_not_found").await
    }

    /// `chat.postEphemeral`, in the thread under `root` or at the top of the channel.
    pub async fn post_ephemeral(
        &self,
        channel: &ChannelId,
        root: Option<Ts>,
        user: &UserId,
        content: &PostContent,
    ) -> Result<(), ApiError> {
        let mut form = content.form(channel);
        form.push(("user", user.to_string()));
        form.extend(root.map(|root| ("thread_ts", root.to_string())));
        self.call("chat.postEphemeral", form).await.map(drop)
    }

    /// Answers a command, click or shortcut privately through its `response_url`.
    pub async fn respond(&self, url: &Url, root: Option<Ts>, content: &PostContent) -> Result<(), ApiError> {
        self.require_secure(url)?;
        let mut body = json!(content);
        body["response_type"] = "ephemeral".into();
        body["replace_original"] = false.into();
        if let Some(root) = root {
            body["thread_ts"] = root.to_string().into();
        }
        self.send(self.request(reqwest::Method::POST, url.clone()).json(&body)).await.map(drop)
    }

    /// `reactions.add`. A reaction that is there already is a success.
    pub async fn add_reaction(&self, channel: &ChannelId, ts: Ts, name: &str) -> Result<(), ApiError> {
        self.call_idempotent("reactions.add", reaction_fields(channel, ts, name), "already_reacted").await
    }

    /// `reactions.remove`. A reaction that is gone already is a success.
    pub async fn remove_reaction(&self, channel: &ChannelId, ts: Ts, name: &str) -> Result<(), ApiError> {
        self.call_idempotent("reactions.remove", reaction_fields(channel, ts, name), "no_reaction").await
    }

    /// `views.publish`: what `user` sees in the App Home.
    pub async fn publish_home(&self, user: &UserId, blocks: &[SlackBlock]) -> Result<(), ApiError> {
        let view = json!({ "type": "home", "blocks": blocks });
        self.call("views.publish", vec![("user_id", user.to_string()), ("view", view.to_string())]).await.map(drop)
    }

    /// `agents.sessions.setStatus`. Only an app that is declared an agent may call it.
    pub async fn set_status(&self, thread: &ThreadId, status: SessionStatus) -> Result<(), ApiError> {
        let status = match status {
            SessionStatus::Working => "processing",
            SessionStatus::WaitingForPerson => "suspended",
            SessionStatus::Idle => "active",
        };
        let mut form = thread_fields(thread);
        form.push(("status", status.into()));
        self.call("agents.sessions.setStatus", form).await.map(drop)
    }
}

/// The fields by which the newer methods name a thread.
pub(super) fn thread_fields(thread: &ThreadId) -> FormFields<'static> {
    vec![("channel_id", thread.channel.to_string()), ("thread_ts", thread.root.to_string())]
}

fn reaction_fields(channel: &ChannelId, ts: Ts, name: &str) -> FormFields<'static> {
    vec![("channel", channel.to_string()), ("timestamp", ts.to_string()), ("name", name.into())]
}

fn metadata(post_id: &str) -> String {
    json!({ "event_type": POST_EVENT_TYPE, "event_payload": { POST_ID_KEY: post_id } }).to_string()
}
