//! A message, whether from an event or from a page of history.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::{blocks, text, without_skin_tone};
use crate::conversation::{ChannelId, ThreadId, Ts, UserId};
use crate::slack::json::Fields;
use crate::slack::render::clipped;

/// The metadata on the bot's posts. Slack drops an event type that has a dot in it.
pub const POST_EVENT_TYPE: &str = "agent_post";
pub const POST_ID_KEY: &str = "post_id";

/// The most that [`Message::readable`] returns.
const READABLE_BYTES: usize = 8000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub channel: ChannelId,
    pub ts: Ts,
    /// Equal to `ts` on a root that has replies.
    pub thread_ts: Option<Ts>,
    /// A webhook's message has none.
    pub user: Option<UserId>,
    /// Whether a bot wrote it, this one included.
    pub from_bot: bool,
    pub bot_name: Option<String>,
    /// Whether it is in a direct message with the bot.
    pub direct: bool,
    /// It was deleted, and stays only because it has replies.
    pub tombstone: bool,
    /// When it was last edited.
    pub edited: Option<Ts>,
    /// The same for two copies of one send, should they differ in `ts`.
    pub client_msg_id: Option<String>,
    /// The author's workspace or organisation.
    pub team: Option<String>,
    /// The event shows that the author is from another organisation. False proves nothing: ask `users.info`.
    pub external: bool,
    /// As Slack sent it, escaped. See [`Message::typed`].
    pub text: String,
    /// What blocks and attachments say beyond `text`, escaped likewise. See [`Message::readable`].
    pub extra: String,
    /// Who is really mentioned, in order and once each. An id inside code is no mention.
    pub mentions: Vec<UserId>,
    /// Whose mention the message starts with.
    pub addressee: Option<UserId>,
    pub files: Vec<File>,
    pub reactions: Vec<Reacted>,
    /// The id that a post of ours was given. Any app can write one, so check the author too.
    pub post_id: Option<String>,
    pub reply_count: u64,
    pub latest_reply: Option<Ts>,
}

/// An attachment, not yet fetched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub id: String,
    /// As the person named it, so not yet safe in a path.
    pub name: String,
    pub mimetype: String,
    pub size: Option<u64>,
    pub url: Option<Url>,
    /// Slack gave only its id, as it does in shared channels.
    pub stub: bool,
    /// A link to a document in another service.
    pub external: bool,
}

/// A reaction as history shows it, with no time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reacted {
    /// Without colons or skin tone.
    pub name: String,
    pub users: Vec<UserId>,
}

/// Whether somebody said this. A join, a new topic and the like are not messages.
pub(super) fn is_said(message: &Value) -> bool {
    const SAID: [&str; 6] =
        ["thread_broadcast", "reply_broadcast", "file_share", "me_message", "bot_message", "tombstone"];
    message.text("subtype").is_none_or(|subtype| SAID.contains(&subtype))
}

impl Message {
    /// Nothing for what nobody said, or what has no timestamp.
    pub fn parse(channel: &ChannelId, json: &Value) -> Option<Self> {
        let ts = json.parsed("ts").filter(|_| is_said(json))?;
        let text = json.text("text").unwrap_or_default();
        let (mentions, addressee) = blocks::mentions(json).unwrap_or_else(|| text::mentions(text));
        let from_bot = json.text("bot_id").is_some() || json["subtype"] == "bot_message" || json["user"] == "USLACKBOT";
        let metadata = &json["metadata"];
        Some(Self {
            channel: channel.clone(),
            ts,
            thread_ts: json.parsed("thread_ts"),
            user: json.id("user"),
            from_bot,
            bot_name: json.id("username").or_else(|| json["bot_profile"].id("name")).filter(|_| from_bot),
            direct: channel.is_direct(),
            tombstone: json["subtype"] == "tombstone",
            edited: json["edited"].parsed("ts"),
            client_msg_id: json.id("client_msg_id"),
            team: json.id("user_team").or_else(|| json.id("team")),
            external: false,
            text: text.to_owned(),
            extra: blocks::extra(json, from_bot, READABLE_BYTES),
            mentions,
            addressee,
            files: json.list("files").iter().filter_map(File::parse).collect(),
            reactions: json.list("reactions").iter().filter_map(Reacted::parse).collect(),
            post_id: metadata["event_payload"].id(POST_ID_KEY).filter(|_| metadata["event_type"] == POST_EVENT_TYPE),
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

    /// Everyone whose name [`Message::typed`] and [`Message::readable`] will ask for.
    pub fn named_users(&self) -> Vec<UserId> {
        text::distinct(text::named_users(&self.text).chain(text::named_users(&self.extra)))
    }

    /// The text as the person typed it, less the mention of `bot`.
    pub fn typed(&self, bot: &UserId, name: impl Fn(&UserId) -> Option<String>) -> String {
        text::decode(&text::without_mention(&self.text, bot), name).trim().to_owned()
    }

    /// All that a reader sees, blocks and attachments included, cut to 8,000 bytes.
    pub fn readable(&self, name: impl Fn(&UserId) -> Option<String>) -> String {
        // Beside blocks, the text is often a copy of their first line.
        let text = if self.from_bot && self.extra.contains(&self.text) { "" } else { &self.text };
        let all = text::decode(&format!("{text}\n{}", self.extra), name);
        clipped(all.trim(), READABLE_BYTES)
    }

    pub(super) fn says_the_same_as(&self, other: &Self) -> bool {
        self.text == other.text && self.files.iter().map(|f| &f.id).eq(other.files.iter().map(|f| &f.id))
    }
}

impl File {
    pub(in crate::slack) fn parse(json: &Value) -> Option<Self> {
        let id: String = json.id("id")?;
        Some(Self {
            name: json.id("name").or_else(|| json.id("title")).unwrap_or_else(|| id.clone()),
            mimetype: json.id("mimetype").unwrap_or_default(),
            size: json["size"].as_u64(),
            url: json.parsed("url_private_download").or_else(|| json.parsed("url_private")),
            stub: json["file_access"] == "check_file_info",
            external: json.flag("is_external"),
            id,
        })
    }
}

impl Reacted {
    fn parse(json: &Value) -> Option<Self> {
        Some(Self { name: without_skin_tone(json.text("name")?), users: json.ids("users") })
    }
}
