//! What the visitor sees of the workspace. `page.js` has the same types.

use std::collections::BTreeMap;

use serde::Serialize;

use super::markup::{self, MarkupNode};
use super::{CHANNEL, DemoPage, Introduction};
use crate::conversation::{ChannelId, Ts};
use crate::demo::slack::{ChatMessage, SlackWorkspace, TextPart};

/// All that the page shows.
#[derive(Serialize)]
pub(super) struct View {
    revision: u64,
    agent: Introduction,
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
    bot: bool,
    private: bool,
    body: Vec<MarkupNode>,
    /// The label and the style of each button.
    buttons: Vec<(String, Option<String>)>,
    /// The name, the id and the size of each file.
    files: Vec<(String, String, usize)>,
    /// How many people have added each emoji.
    reactions: BTreeMap<String, usize>,
}

impl View {
    pub fn of(slack: &SlackWorkspace, page: &DemoPage) -> Self {
        let visible = |message: &&ChatMessage| {
            !message.deleted && message.only_for.as_ref().is_none_or(|user| *user == page.visitor.id)
        };
        Self {
            revision: slack.revision(),
            agent: page.agent,
            channel: CHANNEL,
            direct: page.visitor.direct_channel(),
            messages: slack.messages().filter(visible).map(|message| MessageView::of(slack, message)).collect(),
        }
    }
}

impl MessageView {
    fn of(slack: &SlackWorkspace, message: &ChatMessage) -> Self {
        let typed = || vec![TextPart::Mrkdwn(message.content.text.clone())];
        let parts = if message.is_from_bot() { message.content.parts() } else { typed() };
        let name = |id: &str| slack.name(&id.into()).unwrap_or(id).to_owned();
        let mut reactions = BTreeMap::new();
        for (emoji, _) in &message.reactions {
            *reactions.entry(emoji.clone()).or_default() += 1;
        }
        Self {
            channel: message.id.channel.clone(),
            ts: message.id.ts,
            root: message.root,
            author: name(message.author.as_str()),
            bot: message.is_from_bot(),
            private: message.only_for.is_some(),
            body: parts.iter().map(|part| markup::read(part, &name)).collect(),
            buttons: message.buttons().into_iter().map(|button| (button.label, button.style)).collect(),
            files: message.files.iter().map(|file| (file.name.clone(), file.id.clone(), file.bytes.len())).collect(),
            reactions,
        }
    }
}
