//! Messages with their buttons, and how Slack writes them as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::workspace::bot_id;
use super::{APP, BOT, BOT_NAME, BOT_USER, ChatContent, OTHER_TEAM, Role, SharedFile, SlackWorkspace, TEAM};
use crate::conversation::{ChannelId, ThreadId, Ts, UserId};

/// Names a message in the workspace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    pub channel: ChannelId,
    pub ts: Ts,
}

impl From<&ThreadId> for MessageId {
    fn from(thread: &ThreadId) -> Self {
        Self { channel: thread.channel.clone(), ts: thread.root }
    }
}

/// A message of a person or of the bot.
#[derive(Clone, Debug)]
pub struct ChatMessage {
    pub id: MessageId,
    /// The first message of its thread, if it is a reply.
    pub root: Option<Ts>,
    pub author: UserId,
    pub content: ChatContent,
    /// What it held before each edit, oldest first.
    pub earlier: Vec<ChatContent>,
    pub files: Vec<Arc<SharedFile>>,
    /// Each emoji's name, and who added it.
    pub reactions: BTreeSet<(String, UserId)>,
    /// Who alone can see an ephemeral message.
    pub only_for: Option<UserId>,
    pub deleted: bool,
    pub posted_at: Instant,
    /// When it was last edited, if Slack shows it as edited.
    pub(super) edited: Option<Ts>,
    /// Whether a reply was also sent to the channel.
    pub(super) broadcast: bool,
    /// Whether an app posted it with its author's own token.
    pub(super) through_tool: bool,
}

impl ChatMessage {
    /// A message that has no files or reactions yet.
    pub fn new(id: MessageId, root: Option<Ts>, author: UserId, content: ChatContent) -> Self {
        Self {
            id,
            root,
            author,
            content,
            earlier: Vec::new(),
            files: Vec::new(),
            reactions: BTreeSet::new(),
            only_for: None,
            deleted: false,
            posted_at: Instant::now(),
            edited: None,
            broadcast: false,
            through_tool: false,
        }
    }

    /// The thread that it is in, or would start.
    pub fn thread(&self) -> ThreadId {
        ThreadId { channel: self.id.channel.clone(), root: self.root.unwrap_or(self.id.ts) }
    }

    pub fn is_from_bot(&self) -> bool {
        self.author.as_str() == BOT_USER
    }

    pub fn mentions_bot(&self) -> bool {
        self.content.text.contains(&format!("<@{BOT_USER}>"))
    }

    /// Whether everyone in its channel can see it: it is neither deleted nor ephemeral.
    pub(super) fn is_public(&self) -> bool {
        !self.deleted && self.only_for.is_none()
    }

    /// What a reader sees, apart from buttons and files.
    pub fn text(&self) -> String {
        self.content.shown()
    }

    pub fn buttons(&self) -> Vec<ShownButton> {
        ShownButton::all(&self.content, Some(&self.id))
    }

    /// What "Copy link" gives.
    pub fn permalink(&self) -> String {
        let MessageId { channel, ts } = &self.id;
        let query = self.root.map(|root| format!("?thread_ts={root}&cid={channel}")).unwrap_or_default();
        format!("https://stand-in.slack.example/archives/{channel}/p{}{query}", ts.0)
    }

    /// The attachment that stands for it where it is linked to or forwarded.
    pub(super) fn unfurled(&self, workspace: &SlackWorkspace) -> Value {
        json!({
            "is_msg_unfurl": true, "author_id": self.author, "author_name": workspace.name(&self.author),
            "channel_id": self.id.channel, "ts": self.id.ts.to_string(), "from_url": self.permalink(),
            "text": self.content.text, "message_blocks": [{"message": {"blocks": self.content.blocks}}],
            "files": Vec::from_iter(self.files.iter().map(|file| file.json(workspace))), "footer": "Slack conversation",
        })
    }

    /// The message as events and the Web API give it.
    pub(super) fn json(&self, workspace: &SlackWorkspace) -> Value {
        let mut json = if workspace.is_tombstone(self) {
            json!({"subtype": "tombstone", "user": "USLACKBOT", "text": "This message was deleted.", "hidden": true})
        } else {
            self.body(workspace)
        };
        json["type"] = "message".into();
        json["ts"] = self.id.ts.to_string().into();
        let thread = self.thread();
        if let Some(root) = self.root {
            json["thread_ts"] = root.to_string().into();
            json["parent_user_id"] = json!(workspace.message(&(&thread).into()).map(|root| &root.author));
        } else if let Some(latest) = workspace.replies(&thread).last() {
            json["thread_ts"] = self.id.ts.to_string().into();
            json["reply_count"] = workspace.replies(&thread).count().into();
            json["latest_reply"] = latest.id.ts.to_string().into();
        }
        json
    }

    /// The fields that say who has posted it.
    fn author_json(&self, workspace: &SlackWorkspace) -> Value {
        let mut json = json!({"user": self.author, "team": TEAM});
        match workspace.role(&self.author) {
            Role::Bot if self.is_from_bot() => {
                json["bot_id"] = BOT.into();
                json["app_id"] = APP.into();
                json["bot_profile"] = json!({"id": BOT, "app_id": APP, "name": BOT_NAME, "team_id": TEAM});
            }
            Role::Bot => {
                json["bot_id"] = bot_id(&self.author).into();
                json["bot_profile"] = json!({"id": json["bot_id"], "name": workspace.name(&self.author)});
            }
            _ if self.through_tool => {
                json["bot_id"] = "B0LAUNCHER1".into();
                json["app_id"] = "A0LAUNCHER1".into();
                json["bot_profile"] = json!({"id": json["bot_id"], "name": "Launcher"});
            }
            role => {
                json["client_msg_id"] = uuid::Uuid::from_u64_pair(0, self.id.ts.0.cast_unsigned()).to_string().into();
                if role == Role::Outsider {
                    json["team"] = OTHER_TEAM.into();
                    json["user_team"] = OTHER_TEAM.into();
                }
            }
        }
        json
    }

    /// The fields that say who has posted it, and what it holds.
    fn body(&self, workspace: &SlackWorkspace) -> Value {
        let mut json = self.author_json(workspace);
        json["text"] = self.content.text.as_str().into();
        for (key, list) in [("blocks", &self.content.blocks), ("attachments", &self.content.attachments)] {
            if !list.is_empty() {
                json[key] = list.clone().into();
            }
        }
        if let Some(metadata) = &self.content.metadata {
            json["metadata"] = metadata.clone();
        }
        if let Some(edited) = self.edited {
            json["edited"] = json!({"user": self.author, "ts": edited.to_string()});
        }
        if !self.files.is_empty() {
            json["subtype"] = "file_share".into();
            json["files"] = self.files.iter().map(|file| file.json(workspace)).collect();
        }
        if self.broadcast {
            json["subtype"] = "thread_broadcast".into();
        }
        if !self.reactions.is_empty() {
            let mut users = BTreeMap::<_, Vec<_>>::new();
            self.reactions.iter().for_each(|(name, user)| users.entry(name).or_default().push(user));
            let reaction = |(name, users): (_, Vec<_>)| json!({"name": name, "count": users.len(), "users": users});
            json["reactions"] = users.into_iter().map(reaction).collect();
        }
        json
    }
}

/// A button as someone saw it. It can still be pressed after its message has changed, as on a slow screen.
#[derive(Clone, Debug)]
pub struct ShownButton {
    pub label: String,
    /// `primary` or `danger`.
    pub style: Option<String>,
    /// The message that it is on. Without one, it is on the App Home.
    pub(super) message: Option<MessageId>,
    /// Its element, as a click reports it.
    pub(super) action: Value,
}

impl ShownButton {
    pub(super) fn all(content: &ChatContent, message: Option<&MessageId>) -> Vec<Self> {
        let mut buttons = Vec::new();
        for (index, block) in content.blocks.iter().enumerate() {
            let elements = block["elements"].as_array().into_iter().flatten().chain([&block["accessory"]]);
            for element in elements.filter(|element| element["type"] == "button") {
                let mut action = element.clone();
                action["block_id"] = block.get("block_id").cloned().unwrap_or_else(|| format!("b{index}").into());
                buttons.push(Self {
                    label: element["text"]["text"].as_str().unwrap_or_default().into(),
                    style: element["style"].as_str().map(Into::into),
                    message: message.cloned(),
                    action,
                });
            }
        }
        buttons
    }
}
