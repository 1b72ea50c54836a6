//! Posting, editing and reacting.

use serde_json::{Value, json};

use super::{Arguments, ErrorCode, MethodResult};
use crate::conversation::{ChannelId, Ts, UserId};
use crate::demo::slack::block_limits::{self, Surface};
use crate::demo::slack::{BOT_USER, ChatContent, ChatMessage, MessageId, SlackWorkspace};

/// The limit on an edit's text.
const UPDATE_TEXT_BYTES: usize = 4_000;
/// Longer text with no blocks is split into several messages.
const POST_TEXT_CHARS: usize = 4_000;
/// Longer text is cut off.
const MAX_TEXT_CHARS: usize = 40_000;

pub(super) fn post(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let channel = arguments.writable("channel", workspace)?;
    let content = read_content(arguments)?;
    let root = arguments.parse("thread_ts")?;
    let text: Vec<char> = content.text.chars().collect();
    let pieces = if content.blocks.is_empty() && !text.is_empty() {
        text.chunks(POST_TEXT_CHARS)
            .map(|text| ChatContent { text: text.iter().collect(), ..content.clone() })
            .collect()
    } else {
        vec![content]
    };
    let mut answer = Value::Null;
    for piece in pieces {
        let mut message = workspace.bot_message(&channel, root, piece);
        message.broadcast = message.root.is_some() && arguments.flag("reply_broadcast");
        let id = message.id.clone();
        workspace.add(message);
        answer = message_reply(workspace, &id);
    }
    Ok(answer)
}

pub(super) fn post_ephemeral(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let channel = arguments.writable("channel", workspace)?;
    let user = arguments.required("user")?.into();
    workspace.name(&user).ok_or("user_not_in_channel")?;
    let ts = workspace.post_answer(&channel, Some(&user), arguments)?;
    Ok(json!({"message_ts": ts.to_string()}))
}

pub(super) fn update(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let id = arguments.message("ts", workspace)?;
    if !workspace.message(&id).is_some_and(ChatMessage::is_from_bot) {
        return Err("cant_update_message");
    }
    if arguments.get("text").is_some_and(|text| stored_size(text) > UPDATE_TEXT_BYTES) {
        return Err("msg_too_long");
    }
    workspace.replace(&id, arguments)?;
    Ok(message_reply(workspace, &id))
}

/// The size of an edit's text as Slack measures it, with each emoji as its name. Only a few common ones are known here.
fn stored_size(text: &str) -> usize {
    let size = |character: char| match character {
        '✅' => ":white_check_mark:".len(),
        '❌' => ":x:".len(),
        '⚠' => ":warning:".len(),
        '🚫' => ":no_entry_sign:".len(),
        '🛑' => ":octagonal_sign:".len(),
        '📎' => ":paperclip:".len(),
        '🦀' => ":crab:".len(),
        '⏯' => ":black_right_pointing_double_triangle_with_vertical_bar:".len(),
        other => other.len_utf8(),
    };
    text.chars().map(size).sum()
}

pub(super) fn delete(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let id = arguments.message("ts", workspace)?;
    if !workspace.message(&id).is_some_and(ChatMessage::is_from_bot) {
        return Err("cant_delete_message");
    }
    workspace.delete(&id);
    Ok(json!({"channel": id.channel, "ts": id.ts.to_string()}))
}

pub(super) fn react(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let id = arguments.message("timestamp", workspace)?;
    let added = workspace.react(&id, &BOT_USER.into(), arguments.required("name")?);
    if added { Ok(json!({})) } else { Err("already_reacted") }
}

pub(super) fn unreact(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let id = arguments.message("timestamp", workspace)?;
    let removed = workspace.unreact(&id, &BOT_USER.into(), arguments.required("name")?);
    if removed { Ok(json!({})) } else { Err("no_reaction") }
}

/// The reply to a call that has posted or edited this message.
fn message_reply(workspace: &SlackWorkspace, id: &MessageId) -> Value {
    json!({"channel": id.channel, "ts": id.ts.to_string(), "message": workspace.message_json(id)})
}

fn read_content(arguments: &Arguments) -> Result<ChatContent, ErrorCode> {
    let list = |key, refusal| arguments.get(key).map_or(Ok(Vec::new()), serde_json::from_str).map_err(|_| refusal);
    let mut blocks = list("blocks", "invalid_blocks_format")?;
    let attachments = list("attachments", "invalid_attachments")?;
    let text: String = arguments.get("text").unwrap_or_default().chars().take(MAX_TEXT_CHARS).collect();
    if let Some(markdown) = arguments.get("markdown_text") {
        if !text.is_empty() || !blocks.is_empty() {
            return Err("markdown_text_conflict");
        }
        blocks.push(json!({"type": "markdown", "text": markdown}));
    }
    if text.is_empty() && blocks.is_empty() && attachments.is_empty() {
        return Err("no_text");
    }
    block_limits::check(&blocks, Surface::Message)?;
    Ok(ChatContent { text, blocks, attachments, metadata: read_metadata(arguments)? })
}

fn read_metadata(arguments: &Arguments) -> Result<Option<Value>, ErrorCode> {
    let Some(metadata) = arguments.parse::<Value>("metadata").map_err(|_| "invalid_metadata_format")? else {
        return Ok(None);
    };
    let (Value::String(name), Value::Object(_)) = (&metadata["event_type"], &metadata["event_payload"]) else {
        return Err("invalid_metadata_schema");
    };
    // Slack drops metadata with any other name, and posts the message all the same.
    let is_kept = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
    Ok(if is_kept { Some(metadata) } else { None })
}

impl SlackWorkspace {
    /// Posts the message that the arguments describe, for one person or for all, and gives its timestamp.
    pub(super) fn post_answer(
        &mut self,
        to: &ChannelId,
        only_for: Option<&UserId>,
        arguments: &Arguments,
    ) -> Result<Ts, ErrorCode> {
        let mut message = self.bot_message(to, arguments.parse("thread_ts")?, read_content(arguments)?);
        message.only_for = only_for.cloned();
        let ts = message.id.ts;
        self.add(message);
        Ok(ts)
    }

    /// Replaces a message's content. It keeps its metadata, unless the arguments have their own.
    pub(super) fn replace(&mut self, id: &MessageId, arguments: &Arguments) -> Result<(), ErrorCode> {
        let mut content = read_content(arguments)?;
        content.metadata = content.metadata.or_else(|| self.message(id)?.content.metadata.clone());
        let marked_as_edited = content.blocks.is_empty();
        self.rewrite(id, content, marked_as_edited);
        Ok(())
    }

    /// A new message of the bot. A reply to a message that is gone lands at the top of the channel.
    pub(super) fn bot_message(&mut self, channel: &ChannelId, parent: Option<Ts>, content: ChatContent) -> ChatMessage {
        let parent = parent.and_then(|ts| self.public_message(&MessageId { channel: channel.clone(), ts }));
        let root = parent.map(|parent| parent.thread().root);
        ChatMessage::new(MessageId { channel: channel.clone(), ts: self.now() }, root, BOT_USER.into(), content)
    }
}
