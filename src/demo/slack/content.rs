//! What a message holds, and what a reader sees of it.

use serde_json::Value;

use super::ShownButton;
use super::typing::{escape, unescape};

/// What a message or the App Home holds.
#[derive(Clone, Debug, Default)]
pub struct ChatContent {
    /// The text, escaped as Slack sends it. If there are blocks, only notifications show it.
    pub text: String,
    pub blocks: Vec<Value>,
    pub attachments: Vec<Value>,
    pub metadata: Option<Value>,
}

/// A stretch of a message's text, as it was sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TextPart {
    Plain(String),
    Quote(String),
    Code(String),
    Markdown(String),
    /// Slack's own markup, with entities.
    Mrkdwn(String),
    /// A line of small print, in mrkdwn.
    Context(String),
}

impl ChatContent {
    /// What a reader sees, in order.
    pub fn parts(&self) -> Vec<TextPart> {
        if self.blocks.is_empty() {
            return vec![TextPart::Mrkdwn(self.text.clone())];
        }
        let mut parts = Vec::new();
        for block in &self.blocks {
            match string(&block["type"]) {
                "markdown" => parts.push(TextPart::Markdown(string(&block["text"]).into())),
                "rich_text" => {
                    parts.extend(list(&block["elements"]).iter().map(|element| match string(&element["type"]) {
                        "rich_text_quote" => TextPart::Quote(rich_text(element)),
                        "rich_text_preformatted" => TextPart::Code(rich_text(element)),
                        _ => TextPart::Plain(rich_text(element)),
                    }))
                }
                "context" => {
                    let line: Vec<_> = list(&block["elements"]).iter().map(as_mrkdwn).collect();
                    parts.push(TextPart::Context(line.join(" ")));
                }
                _ => {
                    let texts = block.get("text").into_iter().chain(list(&block["fields"]));
                    parts.extend(texts.map(|text| match string(&text["type"]) {
                        "mrkdwn" => TextPart::Mrkdwn(string(&text["text"]).into()),
                        _ => TextPart::Plain(unescape(string(&text["text"]))),
                    }));
                }
            }
        }
        parts
    }

    /// Its buttons, for a look at them. To press one, take it from its message.
    pub fn buttons(&self) -> Vec<ShownButton> {
        ShownButton::all(self, None)
    }

    /// Its parts, one a line, with entities decoded and markup left in.
    pub fn shown(&self) -> String {
        let shown = |part| match part {
            TextPart::Plain(text) | TextPart::Quote(text) | TextPart::Code(text) | TextPart::Markdown(text) => text,
            TextPart::Mrkdwn(text) | TextPart::Context(text) => unescape(&text),
        };
        self.parts().into_iter().map(shown).collect::<Vec<_>>().join("\n")
    }
}

fn as_mrkdwn(text: &Value) -> String {
    match string(&text["type"]) {
        "mrkdwn" => string(&text["text"]).into(),
        _ => escape(&unescape(string(&text["text"]))),
    }
}

/// The text in an element of a `rich_text` block.
fn rich_text(element: &Value) -> String {
    let inner = || list(&element["elements"]).iter().map(rich_text);
    match string(&element["type"]) {
        "rich_text_list" => inner().collect::<Vec<_>>().join("\n"),
        "text" => string(&element["text"]).into(),
        "link" => string(element.get("text").unwrap_or(&element["url"])).into(),
        "user" => format!("<@{}>", string(&element["user_id"])),
        "emoji" => format!(":{}:", string(&element["name"])),
        _ => inner().collect(),
    }
}

/// The text of a JSON value, which is empty for any other type.
pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a JSON value, which are none for any other type.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
