//! What a message holds, what a reader sees of it, and Slack's limits on it.

use std::collections::HashSet;

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::Value;

use super::ShownButton;
use super::methods::ErrorCode;
use super::typing::{escape, unescape};

/// How many blocks a message may have.
pub(super) const MESSAGE_BLOCKS: usize = 50;
/// How many blocks the App Home may have.
pub(super) const VIEW_BLOCKS: usize = 100;
const SECTION_CHARS: usize = 3_000;
const MARKDOWN_CHARS: usize = 12_000;
const ALL_BLOCKS_CHARS: usize = 13_000;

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

/// Refuses blocks that Slack would refuse.
pub(super) fn check(blocks: &[Value], limit: usize) -> Result<(), ErrorCode> {
    let markdown = || blocks.iter().filter(|block| block["type"] == "markdown").map(|block| string(&block["text"]));
    let count = blocks.len() + markdown().map(|text| expanded_blocks(text).saturating_sub(1)).sum::<usize>();
    if count > limit || !blocks.iter().all(is_valid_block) || !are_unique(blocks, "block_id") {
        return Err("invalid_blocks");
    }
    let too_long = markdown().map(|text| text.chars().count()).sum::<usize>() > MARKDOWN_CHARS
        || (limit == MESSAGE_BLOCKS && blocks.iter().map(text_chars).sum::<usize>() > ALL_BLOCKS_CHARS);
    if too_long { Err("msg_blocks_too_long") } else { Ok(()) }
}

/// How many blocks Slack makes of Markdown: one of each heading, rule and table, and one of each stretch between them.
fn expanded_blocks(markdown: &str) -> usize {
    let mut blocks = 0;
    let mut depth = 0;
    let mut in_stretch = false;
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        if depth == 0 {
            let alone = matches!(event, Event::Rule | Event::Start(Tag::Heading { .. } | Tag::Table(_)));
            if alone || !in_stretch {
                blocks += 1;
            }
            in_stretch = !alone;
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    blocks
}

fn is_valid_block(block: &Value) -> bool {
    let elements = list(&block["elements"]);
    let fields = list(&block["fields"]);
    let shape = match string(&block["type"]) {
        "section" => {
            block.get("text").map_or(!fields.is_empty(), |text| is_text(text, SECTION_CHARS))
                && fields.len() <= 10
                && fields.iter().all(|field| is_text(field, 2_000))
                && block.get("accessory").is_none_or(is_valid_element)
        }
        "header" => is_plain_text(&block["text"], 150),
        "markdown" => !string(&block["text"]).is_empty(),
        "context" => {
            (1..=10).contains(&elements.len())
                && elements.iter().all(|element| element["type"] == "image" || is_text(element, SECTION_CHARS))
        }
        "actions" => {
            (1..=25).contains(&elements.len())
                && elements.iter().all(is_valid_element)
                && are_unique(elements, "action_id")
        }
        "rich_text" => !elements.is_empty(),
        "table" => {
            let rows = list(&block["rows"]);
            (1..=100).contains(&rows.len()) && rows.iter().all(|row| list(row).len() <= 20)
        }
        "divider" | "image" => true,
        _ => false,
    };
    shape && block.get("block_id").is_none_or(|id| fits(id, 255))
}

fn is_valid_element(element: &Value) -> bool {
    element["type"] != "button"
        || (is_plain_text(&element["text"], 75)
            && element.get("action_id").is_none_or(|id| fits(id, 255))
            && element.get("value").is_none_or(|value| fits(value, 2_000))
            && element.get("style").is_none_or(|style| style == "primary" || style == "danger"))
}

fn is_text(text: &Value, limit: usize) -> bool {
    is_plain_text(text, limit)
        || (text["type"] == "mrkdwn" && text.get("emoji").is_none() && fits(&text["text"], limit))
}

fn is_plain_text(text: &Value, limit: usize) -> bool {
    text["type"] == "plain_text" && text.get("verbatim").is_none() && fits(&text["text"], limit)
}

/// Whether the text is neither empty nor over the limit.
fn fits(text: &Value, limit: usize) -> bool {
    (1..=limit).contains(&string(text).chars().count())
}

fn are_unique(items: &[Value], key: &str) -> bool {
    let mut seen = HashSet::new();
    items.iter().filter_map(|item| item[key].as_str()).all(|id| seen.insert(id))
}

/// How many characters all the `text` fields in a value hold.
fn text_chars(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(text_chars).sum(),
        Value::Object(fields) => {
            string(&value["text"]).chars().count() + fields.values().map(text_chars).sum::<usize>()
        }
        _ => 0,
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
