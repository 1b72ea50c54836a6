//! A message, whether from an event or from a page of history.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::content::{MessageContent, is_unfurl};
use super::{blocks, text, without_skin_tone};
use crate::conversation::{ChannelId, ThreadId, Ts, UserId};
use crate::slack::json::Fields;

/// The event type in the metadata of the bot's posts. Slack drops one that has a dot in it.
pub const POST_EVENT_TYPE: &str = "agent_post";
/// The key of a post's id in that metadata.
pub const POST_ID_KEY: &str = "post_id";

/// The users in whose names Slack writes its own notices.
const SLACK_ITSELF: [&str; 2] = ["USLACK", "USLACKBOT"];

/// A message as Slack describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlackMessage {
    pub channel: ChannelId,
    pub ts: Ts,
    /// The root of its thread. This equals `ts` on a root that has replies.
    pub thread_ts: Option<Ts>,
    /// Its author. A webhook's message has none.
    pub user: Option<UserId>,
    pub via: PostedVia,
    /// The name of the app that posted it.
    pub app_name: Option<String>,
    /// The ids of that app and of its bot.
    pub app_ids: Vec<String>,
    /// The title of an app's message, which tells it from that app's others. It is empty for a person's.
    pub title: String,
    /// Whether it is in a direct message with the bot.
    pub direct: bool,
    /// It was deleted, and stays only because it has replies.
    pub tombstone: bool,
    /// When it was last edited.
    pub edited: Option<Ts>,
    /// The id that the sender's client gave it. Two copies of one send share it, even if they differ in `ts`.
    pub client_msg_id: Option<String>,
    /// Its `text` field as Slack sent it, escaped.
    pub text: String,
    pub content: MessageContent,
    /// Who is really mentioned, in order and once each. An id inside code is no mention.
    pub mentions: Vec<UserId>,
    /// Whose mention the message starts with.
    pub addressee: Option<UserId>,
    pub reactions: Vec<ListedReaction>,
    /// The id that one of the bot's posts was given. Any app can write one, so check the author too.
    pub post_id: Option<String>,
    /// Its first block is a section. All of the bot's notices begin so, and none of its answers.
    pub begins_with_section: bool,
    pub reply_count: u64,
    pub latest_reply: Option<Ts>,
}

/// How a message was posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostedVia {
    /// A person typed it in Slack.
    Composer,
    /// An app posted it as a user, who may be its own bot or a person: only `users.info` can tell.
    Token,
    /// An app, a webhook or a workflow posted it as nobody.
    App,
    /// It is one of Slack's own notices.
    Slack,
}

/// A reaction as history shows it, with no time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedReaction {
    /// The name of the emoji, without colons or skin tone.
    pub name: String,
    pub users: Vec<UserId>,
}

/// Whether somebody wrote this. A join, a new topic and the like are not messages.
pub(super) fn is_written_message(message: &Value) -> bool {
    const WRITTEN: [&str; 6] =
        ["thread_broadcast", "reply_broadcast", "file_share", "me_message", "bot_message", "tombstone"];
    message.text("subtype").is_none_or(|subtype| WRITTEN.contains(&subtype))
}

impl SlackMessage {
    /// Reads a message. Gives nothing for what nobody wrote, or what has no timestamp.
    pub fn parse(channel: &ChannelId, json: &Value) -> Option<Self> {
        if !is_written_message(json) {
            return None;
        }
        let text = json.text("text").unwrap_or_default();
        let via = PostedVia::of(json);
        let content = MessageContent::read(json, via);
        let mentions = blocks::mentions(json).unwrap_or_else(|| text::mentions(content.words_and_addenda().0));
        let metadata = &json["metadata"];
        let post_id =
            if metadata["event_type"] == POST_EVENT_TYPE { metadata["event_payload"].id(POST_ID_KEY) } else { None };
        Some(Self {
            channel: channel.clone(),
            ts: json.parsed("ts")?,
            thread_ts: json.parsed("thread_ts"),
            user: json.id("user"),
            via,
            app_name: json.string("username").or_else(|| json["bot_profile"].string("name")),
            app_ids: [json.id("bot_id"), json.id("app_id"), json["bot_profile"].id("app_id")]
                .into_iter()
                .flatten()
                .collect(),
            title: if via == PostedVia::Composer { String::new() } else { title(json, &content) },
            direct: channel.is_direct(),
            tombstone: json["subtype"] == "tombstone",
            edited: json["edited"].parsed("ts"),
            client_msg_id: json.id("client_msg_id"),
            text: text.to_owned(),
            content,
            mentions: mentions.users,
            addressee: mentions.addressee,
            reactions: json.list("reactions").iter().filter_map(ListedReaction::parse).collect(),
            post_id,
            begins_with_section: json["blocks"][0]["type"] == "section",
            reply_count: json["reply_count"].as_u64().unwrap_or(0),
            latest_reply: json.parsed("latest_reply"),
        })
    }

    /// The thread that it is in, or would start.
    pub fn thread(&self) -> ThreadId {
        ThreadId { channel: self.channel.clone(), root: self.thread_ts.unwrap_or(self.ts) }
    }

    pub fn is_reply(&self) -> bool {
        self.thread_ts.is_some_and(|root| root != self.ts)
    }

    /// Whether a person wrote it, or may have.
    pub fn may_be_from_person(&self) -> bool {
        matches!(self.via, PostedVia::Composer | PostedVia::Token)
    }

    /// Whether its author's words and files are those of `other`. Slack itself adds previews and transcripts.
    pub(super) fn says_the_same_as(&self, other: &Self) -> bool {
        let ours = &self.content;
        let theirs = &other.content;
        ours.words == theirs.words
            && ours.files.iter().map(|file| &file.id).eq(theirs.files.iter().map(|file| &file.id))
    }
}

/// An attachment's title, or else a header, or else the first line without the addresses of its links.
fn title(message: &Value, content: &MessageContent) -> String {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<[^<>|]*\|").expect("the pattern is valid"));
    let attachments = || message.list("attachments").iter().filter(|attachment| !is_unfurl(attachment));
    let mut blocks = std::iter::once(message).chain(attachments()).flat_map(|holder| holder.list("blocks"));
    let header = blocks.find(|block| block["type"] == "header").and_then(|block| block["text"].text("text"));
    let first_line = || content.words.lines().find(|line| !line.trim().is_empty());
    let title = attachments().find_map(|attachment| attachment.text("title")).or(header).or_else(first_line);
    ADDRESS.replace_all(title.unwrap_or_default(), "<").into_owned()
}

impl PostedVia {
    fn of(message: &Value) -> Self {
        match message.text("user") {
            Some(user) if SLACK_ITSELF.contains(&user) => Self::Slack,
            None => Self::App,
            Some(_) if message["subtype"] == "bot_message" => Self::App,
            Some(_) if message.text("bot_id").is_some() => Self::Token,
            Some(_) => Self::Composer,
        }
    }
}

impl ListedReaction {
    fn parse(json: &Value) -> Option<Self> {
        Some(Self { name: without_skin_tone(json.text("name")?), users: json.ids("users") })
    }
}
