//! What the visitor sees of the workspace. `page.js` has the same types.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::markup::{self, MarkupNode};
use super::{BotState, CHANNEL, DemoPage, Introduction};
use crate::conversation::{ChannelId, Ts};
use crate::demo::slack::{ChatContent, ChatMessage, SlackWorkspace};

/// All that the page shows.
#[derive(Serialize)]
pub(super) struct View {
    revision: String,
    agent: Introduction,
    bot: BotState,
    channel: &'static str,
    /// The visitor's direct messages with the bot.
    direct: ChannelId,
    messages: Vec<MessageView>,
}

/// One message as the page shows it.
#[derive(Serialize)]
struct MessageView {
    channel: ChannelId,
    ts: Ts,
    root: Option<Ts>,
    author: String,
    by: AuthorKind,
    /// Whether it mentions the bot, or is a direct message.
    calls_bot: bool,
    private: bool,
    blocks: Vec<BlockView>,
    /// The name, the id and the size of each file.
    files: Vec<(String, String, usize)>,
    /// How many people have added each emoji.
    reactions: BTreeMap<String, usize>,
}

/// Who has written a message.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum AuthorKind {
    Visitor,
    Bot,
    App,
}

/// One block of a message. Its buttons are beside its text.
#[derive(Serialize)]
struct BlockView {
    text: Vec<MarkupNode>,
    /// The label and the style of each button, and its place among those of the message.
    buttons: Vec<(String, Option<String>, usize)>,
}

/// A text that changes whenever the view does.
pub(super) fn revision(slack: &SlackWorkspace, page: &DemoPage) -> String {
    format!("{}-{:?}", slack.revision(), *page.bot.borrow())
}

impl View {
    pub fn of(slack: &SlackWorkspace, page: &DemoPage) -> Self {
        let visible = |message: &&ChatMessage| {
            !message.deleted && message.only_for.as_ref().is_none_or(|user| *user == page.users.visitor.id)
        };
        Self {
            revision: revision(slack, page),
            agent: page.agent,
            bot: *page.bot.borrow(),
            channel: CHANNEL,
            direct: page.users.visitor.direct_channel(),
            messages: slack.messages().filter(visible).map(|message| MessageView::of(slack, page, message)).collect(),
        }
    }
}

impl MessageView {
    fn of(slack: &SlackWorkspace, page: &DemoPage, message: &ChatMessage) -> Self {
        let by = if message.is_from_bot() {
            AuthorKind::Bot
        } else if message.author == page.users.visitor.id {
            AuthorKind::Visitor
        } else {
            AuthorKind::App
        };
        let name = |id: &str| slack.name(&id.into()).unwrap_or(id).to_owned();
        let mut places = 0..;
        let mut block_view = |content: ChatContent| BlockView {
            text: content.parts().iter().map(|part| markup::read(part, &name)).collect(),
            buttons: content.buttons().into_iter().zip(&mut places).map(|(it, at)| (it.label, it.style, at)).collect(),
        };
        let blocks = if message.is_from_bot() && !message.content.blocks.is_empty() {
            let alone = |block: &Value| ChatContent { blocks: vec![block.clone()], ..ChatContent::default() };
            message.content.blocks.iter().map(alone).map(block_view).collect()
        } else {
            vec![block_view(ChatContent { text: message.content.text.clone(), ..ChatContent::default() })]
        };
        let mut reactions = BTreeMap::new();
        for (emoji, _) in &message.reactions {
            *reactions.entry(emoji.clone()).or_default() += 1;
        }
        Self {
            channel: message.id.channel.clone(),
            ts: message.id.ts,
            root: message.root,
            author: name(message.author.as_str()),
            by,
            calls_bot: message.id.channel.is_direct() || message.mentions_bot(),
            private: message.only_for.is_some(),
            blocks,
            files: message.files.iter().map(|file| (file.name.clone(), file.id.clone(), file.bytes.len())).collect(),
            reactions,
        }
    }
}
