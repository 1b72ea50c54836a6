//! The Web API's methods, and how they read their arguments.

mod chat;
mod files;
mod reading;
mod responses;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub(super) use files::PendingUpload;
pub(super) use responses::Responder;

use super::block_limits::{self, Surface};
use super::{BOT, BOT_NAME, BOT_USER, ChatContent, Membership, MessageId, SlackWorkspace, TEAM};
use crate::conversation::{ChannelId, ThreadId, Ts};

/// Slack's name for an error.
pub(super) type ErrorCode = &'static str;
/// A method's reply, or its refusal.
type MethodResult = Result<Value, ErrorCode>;
/// Carries out one method.
type MethodHandler = fn(&mut SlackWorkspace, &Arguments) -> MethodResult;

/// A method that the stand-in serves.
pub(super) struct WebApiMethod {
    pub name: &'static str,
    pub token: RequiredToken,
    /// Its published rate limit.
    pub per_minute: usize,
    pub serve: MethodHandler,
}

/// The token that a method needs.
#[derive(Clone, Copy)]
pub(super) enum RequiredToken {
    App,
    AnyBot,
    /// The bot token, with this scope.
    Bot(&'static str),
}

const fn method(name: &'static str, token: RequiredToken, per_minute: usize, serve: MethodHandler) -> WebApiMethod {
    WebApiMethod { name, token, per_minute, serve }
}

const METHODS: &[WebApiMethod] = &[
    method("agents.sessions.setStatus", RequiredToken::Bot("chat:write"), 50, set_status),
    // Its tier is one a minute, with bursts tolerated.
    method("apps.connections.open", RequiredToken::App, 5, open_connection),
    method("auth.test", RequiredToken::AnyBot, 100, identify),
    method("chat.delete", RequiredToken::Bot("chat:write"), 50, chat::delete),
    method("chat.postEphemeral", RequiredToken::Bot("chat:write"), 100, chat::post_ephemeral),
    method("chat.postMessage", RequiredToken::Bot("chat:write"), 500, chat::post),
    method("chat.update", RequiredToken::Bot("chat:write"), 50, chat::update),
    method("conversations.history", RequiredToken::Bot("channels:history"), 50, reading::history),
    method("conversations.info", RequiredToken::Bot("channels:read"), 50, reading::channel),
    method("conversations.members", RequiredToken::Bot("channels:read"), 100, reading::members),
    method("conversations.replies", RequiredToken::Bot("channels:history"), 50, reading::replies),
    method("files.completeUploadExternal", RequiredToken::Bot("files:write"), 100, files::complete),
    method("files.delete", RequiredToken::Bot("files:write"), 50, files::delete),
    method("files.getUploadURLExternal", RequiredToken::Bot("files:write"), 100, files::begin),
    method("files.info", RequiredToken::Bot("files:read"), 100, files::info),
    method("reactions.add", RequiredToken::Bot("reactions:write"), 50, chat::react),
    method("reactions.remove", RequiredToken::Bot("reactions:write"), 20, chat::unreact),
    method("usergroups.users.list", RequiredToken::Bot("usergroups:read"), 20, reading::group),
    method("users.conversations", RequiredToken::Bot("channels:read"), 50, reading::channels),
    method("users.info", RequiredToken::Bot("users:read"), 100, reading::user),
    method("views.publish", RequiredToken::AnyBot, 100, publish_home),
];

pub(super) fn find(name: &str) -> Option<&'static WebApiMethod> {
    METHODS.iter().find(|method| method.name == name)
}

/// The arguments of a call.
pub(super) struct Arguments(pub BTreeMap<String, String>);

impl Arguments {
    /// An object's fields, as a form would carry them.
    pub fn from_json(object: &Value) -> Self {
        let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        Self(fields.map(|(key, value)| (key.clone(), text(value))).collect())
    }

    /// An argument. An empty one counts as missing.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn required(&self, key: &str) -> Result<&str, ErrorCode> {
        self.get(key).ok_or("invalid_arguments")
    }

    fn flag(&self, key: &str) -> bool {
        matches!(self.get(key), Some("true" | "1"))
    }

    fn parse<T: std::str::FromStr>(&self, key: &str) -> Result<Option<T>, ErrorCode> {
        self.get(key).map(|value| value.parse().map_err(|_| "invalid_arguments")).transpose()
    }

    fn ts(&self, key: &str) -> Result<Ts, ErrorCode> {
        self.parse(key)?.ok_or("invalid_arguments")
    }

    /// A channel that the bot is in.
    fn readable(&self, key: &str, workspace: &SlackWorkspace) -> Result<ChannelId, ErrorCode> {
        let id = self.required(key)?.into();
        match workspace.channels.get(&id).ok_or("channel_not_found")?.membership {
            Membership::Outside => Err("not_in_channel"),
            Membership::Member | Membership::Archived => Ok(id),
        }
    }

    /// A channel that the bot is in, and that is not archived.
    fn writable(&self, key: &str, workspace: &SlackWorkspace) -> Result<ChannelId, ErrorCode> {
        let id = self.readable(key, workspace)?;
        if workspace.channels[&id].membership == Membership::Archived { Err("is_archived") } else { Ok(id) }
    }

    /// The message that `channel` and this timestamp name.
    fn message(&self, key: &str, workspace: &SlackWorkspace) -> Result<MessageId, ErrorCode> {
        let id = MessageId { channel: self.writable("channel", workspace)?, ts: self.ts(key)? };
        workspace.public_message(&id).ok_or("message_not_found")?;
        Ok(id)
    }
}

fn identify(_: &mut SlackWorkspace, _: &Arguments) -> MethodResult {
    Ok(json!({
        "url": "https://stand-in.slack.example/", "team": "Stand-in", "team_id": TEAM, "user": BOT_NAME,
        "user_id": BOT_USER, "bot_id": BOT, "is_enterprise_install": false,
    }))
}

fn open_connection(workspace: &mut SlackWorkspace, _: &Arguments) -> MethodResult {
    let ticket = workspace.sockets.issue_ticket();
    let origin = workspace.origin().replacen("http", "ws", 1);
    Ok(json!({"url": format!("{origin}/socket/{ticket}/?app_id={}", workspace.options.socket_app)}))
}

fn set_status(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    if !workspace.options.agent_features {
        return Err("not_authorized");
    }
    let thread = ThreadId { channel: arguments.writable("channel_id", workspace)?, root: arguments.ts("thread_ts")? };
    let status = arguments.required("status")?;
    if !["processing", "active", "suspended", "closed"].contains(&status) {
        return Err("invalid_arguments");
    }
    workspace.statuses.insert(thread, status.into());
    Ok(json!({}))
}

fn publish_home(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let user = arguments.required("user_id")?.into();
    workspace.name(&user).ok_or("user_not_found")?;
    let view: Value = arguments.parse("view")?.ok_or("invalid_arguments")?;
    if view["type"] != "home" {
        return Err("invalid_arguments");
    }
    let blocks = view["blocks"].as_array().ok_or("invalid_arguments")?;
    block_limits::check(blocks, Surface::Home).map_err(|_| "invalid_arguments")?;
    workspace.homes.insert(user, ChatContent { blocks: blocks.clone(), ..ChatContent::default() });
    Ok(json!({"view": view}))
}
