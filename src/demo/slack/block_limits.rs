//! Slack's limits on the blocks of a message or of the App Home.

use std::collections::HashSet;

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::Value;

use super::content::{list, string};
use super::methods::ErrorCode;

const SECTION_CHARS: usize = 3_000;
/// The limit on all `markdown` blocks together.
const MARKDOWN_CHARS: usize = 12_000;
/// The limit on all blocks of a message together.
const MESSAGE_CHARS: usize = 13_000;

/// Where blocks are shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Surface {
    Message,
    Home,
}

impl Surface {
    fn max_blocks(self) -> usize {
        match self {
            Self::Message => 50,
            Self::Home => 100,
        }
    }
}

/// Refuses blocks that Slack would refuse.
pub(super) fn check(blocks: &[Value], surface: Surface) -> Result<(), ErrorCode> {
    let markdown = || blocks.iter().filter(|block| block["type"] == "markdown").map(|block| string(&block["text"]));
    let count = blocks.len() + markdown().map(|text| expanded_blocks(text).saturating_sub(1)).sum::<usize>();
    if count > surface.max_blocks() || !blocks.iter().all(is_valid_block) || !are_unique(blocks, "block_id") {
        return Err("invalid_blocks");
    }
    let too_long = markdown().map(|text| text.chars().count()).sum::<usize>() > MARKDOWN_CHARS
        || (surface == Surface::Message && blocks.iter().map(text_chars).sum::<usize>() > MESSAGE_CHARS);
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
