//! Reading history, channels and people.

use serde_json::{Value, json};

use super::{Arguments, ErrorCode, MethodResult};
use crate::conversation::{ChannelId, Ts, UserId};
use crate::demo::slack::workspace::{ChannelState, direct_channel};
use crate::demo::slack::{APP, BOT_USER, ChatMessage, Membership, MessageId, OTHER_TEAM, Role, SlackWorkspace, TEAM};

const DEFAULT_PAGE: usize = 100;
/// Slack may give fewer items than were asked for, and does so here.
const LARGEST_PAGE: usize = 200;

/// `conversations.history`: no replies, and each page newest first. With `oldest` and no `latest`, the oldest page
/// comes first.
pub(super) fn history(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let channel = &workspace.channels[&arguments.readable("channel", workspace)?];
    let is_in_span = span_filter(arguments)?;
    let is_at_top = |message: &&ChatMessage| (message.root.is_none() || message.broadcast) && is_in_span(message.id.ts);
    let cursor: Option<Ts> = arguments.parse("cursor").map_err(|_| "invalid_cursor")?;
    if arguments.get("oldest").is_none() || arguments.get("latest").is_some() {
        let messages = channel.messages.range(..=cursor.unwrap_or(Ts(i64::MAX))).rev().map(|(_, message)| message);
        return message_page(workspace, arguments, messages.filter(is_at_top));
    }
    let messages = channel.messages.range(cursor.unwrap_or_default()..).map(|(_, message)| message);
    let mut page = message_page(workspace, arguments, messages.filter(is_at_top))?;
    if let Some(messages) = page["messages"].as_array_mut() {
        messages.reverse();
    }
    Ok(page)
}

/// `conversations.replies`: oldest first. The root leads every page, whatever span was asked for, unless that is empty.
pub(super) fn replies(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let id = MessageId { channel: arguments.readable("channel", workspace)?, ts: arguments.ts("ts")? };
    let asked = workspace.message(&id).filter(|message| is_listed(workspace, message)).ok_or("thread_not_found")?;
    let is_in_span = span_filter(arguments)?;
    let cursor: Ts = arguments.parse("cursor").map_err(|_| "invalid_cursor")?.unwrap_or_default();
    // Asked for a reply, Slack gives that reply alone.
    let is_wanted = |reply: &&ChatMessage| asked.root.is_none() && reply.id.ts >= cursor && is_in_span(reply.id.ts);
    let mut page = message_page(workspace, arguments, workspace.replies(&asked.thread()).filter(is_wanted))?;
    if !is_empty_span(arguments)
        && let Some(messages) = page["messages"].as_array_mut()
    {
        messages.insert(0, listed_json(workspace, arguments, asked));
    }
    Ok(page)
}

pub(super) fn channels(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let types: Vec<_> = arguments.get("types").unwrap_or("public_channel").split(',').collect();
    let cursor = ChannelId::from(arguments.get("cursor").unwrap_or_default());
    let listed = workspace.channels.range(cursor..).filter(|(id, channel)| {
        types.contains(&conversation_type(id, channel))
            && match channel.membership {
                Membership::Member => true,
                Membership::Outside => false,
                Membership::Archived => !arguments.flag("exclude_archived"),
            }
    });
    page("channels", arguments, listed.map(|(id, channel)| (id.to_string(), channel_json(id, channel))))
}

fn conversation_type(id: &ChannelId, channel: &ChannelState) -> &'static str {
    if id.as_str().starts_with('G') {
        "mpim"
    } else if id.is_direct() {
        "im"
    } else if channel.openness.is_private {
        "private_channel"
    } else {
        "public_channel"
    }
}

pub(super) fn channel(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let id = arguments.required("channel")?.into();
    Ok(json!({"channel": channel_json(&id, workspace.channels.get(&id).ok_or("channel_not_found")?)}))
}

/// `conversations.members`. A direct message has its person, and the bot.
pub(super) fn members(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let id = arguments.required("channel")?.into();
    let channel = workspace.channels.get(&id).ok_or("channel_not_found")?;
    let is_member = |user: &&UserId| {
        let is_bot = user.as_str() == BOT_USER && channel.membership != Membership::Outside;
        is_bot || channel.openness.members.contains(user) || direct_channel(user) == id
    };
    let cursor = UserId::from(arguments.get("cursor").unwrap_or_default());
    let members = workspace.users.range(cursor..).map(|(user, _)| user).filter(is_member);
    page("members", arguments, members.map(|user| (user.to_string(), json!(user))))
}

pub(super) fn user(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let id = arguments.required("user")?.into();
    let user = workspace.users.get(&id).ok_or("user_not_found")?;
    let app = if id.as_str() == BOT_USER { Some(APP) } else { None };
    let email = format!("{}@slack.example", user.name.to_lowercase());
    Ok(json!({"user": {
        "id": id, "name": user.name.to_lowercase(), "real_name": user.name, "deleted": user.role == Role::Deactivated, "tz": "Europe/Berlin",
        "team_id": if user.role == Role::Outsider { OTHER_TEAM } else { TEAM },
        "profile": {"display_name": user.name, "real_name": user.name, "api_app_id": app, "email": email},
        "is_bot": user.role == Role::Bot, "is_restricted": user.role == Role::Guest, "is_ultra_restricted": false,
    }}))
}

pub(super) fn group(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    Ok(json!({"users": workspace.groups.get(arguments.required("usergroup")?).ok_or("no_such_subteam")?}))
}

fn channel_json(id: &ChannelId, channel: &ChannelState) -> Value {
    let kind = conversation_type(id, channel);
    json!({
        "id": id, "name": id.as_str().to_lowercase(), "is_im": id.is_direct(), "is_channel": !id.is_direct(),
        "is_mpim": kind == "mpim", "is_private": (!id.is_direct()).then_some(kind != "public_channel"),
        "is_ext_shared": channel.openness.is_shared_outside,
        "is_member": channel.membership != Membership::Outside,
        "is_archived": channel.membership == Membership::Archived,
    })
}

/// Slack is reported to return nothing when `oldest` equals `latest`, even with `inclusive`.
fn is_empty_span(arguments: &Arguments) -> bool {
    arguments.get("oldest").is_some() && arguments.get("oldest") == arguments.get("latest")
}

/// Gives a function that tells whether a timestamp is within `oldest` and `latest`.
fn span_filter(arguments: &Arguments) -> Result<impl Fn(Ts) -> bool, ErrorCode> {
    let oldest = arguments.parse("oldest").map_err(|_| "invalid_ts_oldest")?.unwrap_or(Ts(0));
    let latest = arguments.parse("latest").map_err(|_| "invalid_ts_latest")?.unwrap_or(Ts(i64::MAX));
    let inclusive = arguments.flag("inclusive") && !is_empty_span(arguments);
    Ok(move |ts| (oldest < ts && ts < latest) || (inclusive && (ts == oldest || ts == latest)))
}

fn is_listed(workspace: &SlackWorkspace, message: &ChatMessage) -> bool {
    message.only_for.is_none() && (!message.deleted || workspace.is_tombstone(message))
}

fn listed_json(workspace: &SlackWorkspace, arguments: &Arguments, message: &ChatMessage) -> Value {
    let mut json = message.json(workspace);
    if !arguments.flag("include_all_metadata")
        && let Some(fields) = json.as_object_mut()
    {
        fields.remove("metadata");
    }
    json
}

fn message_page<'a>(
    workspace: &SlackWorkspace,
    arguments: &Arguments,
    messages: impl Iterator<Item = &'a ChatMessage>,
) -> MethodResult {
    let listed = messages.filter(|message| is_listed(workspace, message));
    page(
        "messages",
        arguments,
        listed.map(|message| (message.id.ts.to_string(), listed_json(workspace, arguments, message))),
    )
}

/// One page of a list. Each item comes with the cursor of a page that would start at it.
fn page(key: &str, arguments: &Arguments, mut items: impl Iterator<Item = (String, Value)>) -> MethodResult {
    let limit = arguments.parse("limit")?.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE);
    let page: Vec<_> = items.by_ref().take(limit).map(|(_, item)| item).collect();
    let next = items.next().map(|(cursor, _)| cursor);
    Ok(json!({key: page, "has_more": next.is_some(), "response_metadata": {"next_cursor": next.unwrap_or_default()}}))
}
