//! The one reader of Block Kit: what any block says, as text in Slack's own spelling.
//!
//! It knows the elements whose meaning lies in their type, such as a mention or a table. In everything else, also in a
//! block that Slack has not invented yet, it takes every text and link. The JSON parser's depth limit bounds its
//! recursion.

use serde_json::{Map, Value};

use super::text::{Mentions, distinct};
use crate::conversation::UserId;
use crate::slack::json::Fields;
use crate::slack::markdown::escape;

/// The fields that are read first, in this order. Any others follow in the order of their names.
const LEADING_FIELDS: [&str; 8] = ["title", "subtitle", "caption", "label", "text", "body", "description", "fields"];
/// The fields that say how a block looks or behaves, and not what it says.
const TECHNICAL_FIELDS: [&str; 17] = [
    "type",
    "id",
    "style",
    "align",
    "alignment",
    "color",
    "column_settings",
    "confirm",
    "format",
    "language",
    "option_groups",
    "options",
    "placeholder",
    "size",
    "height",
    "level",
    "width",
];

/// The mentions in a message's rich text, if it has any rich text.
pub fn mentions(message: &Value) -> Option<Mentions> {
    let leaves = rich_text_leaves(message.list("blocks"))?;
    let mention = |leaf: &&Value| -> Option<UserId> {
        if leaf["type"] == "user" && !leaf["style"].flag("code") { leaf.id("user_id") } else { None }
    };
    let is_blank = |leaf: &&Value| leaf["type"] == "text" && leaf.text("text").unwrap_or_default().trim().is_empty();
    let addressee = leaves.iter().find(|leaf| !is_blank(leaf)).and_then(mention);
    Some(Mentions { users: distinct(leaves.iter().filter_map(mention)), addressee })
}

/// The inline elements of the rich text among these blocks, if there is any. A block of code counts as one element.
pub fn rich_text_leaves(blocks: &[Value]) -> Option<Vec<&Value>> {
    let mut leaves = Vec::new();
    for block in blocks.iter().filter(|block| is_rich_text(block)) {
        collect_leaves(block, &mut leaves);
    }
    if leaves.is_empty() { None } else { Some(leaves) }
}

pub fn is_rich_text(block: &Value) -> bool {
    block["type"] == "rich_text"
}

fn collect_leaves<'a>(node: &'a Value, leaves: &mut Vec<&'a Value>) {
    match node.list("elements") {
        children if children.is_empty() || node["type"] == "rich_text_preformatted" => leaves.push(node),
        children => children.iter().for_each(|child| collect_leaves(child, leaves)),
    }
}

/// Collects what blocks say.
#[derive(Default)]
pub struct BlockReader {
    /// What has been read so far, escaped as a message's `text` is.
    text: String,
    /// The ids of the files in Slack that the blocks show as images.
    pub images: Vec<String>,
}

impl BlockReader {
    pub fn text(&self) -> &str {
        self.text.trim()
    }

    /// Adds a line that is escaped already.
    pub fn line(&mut self, text: Option<&str>) {
        self.text.push_str(text.unwrap_or_default());
        self.end_line();
    }

    /// Adds what a block says, on lines of its own.
    pub fn block(&mut self, block: &Value) {
        self.node(block);
        self.end_line();
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }

    /// Adds what any part of a block says.
    fn node(&mut self, node: &Value) {
        match node {
            Value::String(text) => self.text.push_str(&escape(text)),
            Value::Array(nodes) => nodes.iter().for_each(|node| self.block(node)),
            Value::Object(fields) => self.element(node, fields),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn element(&mut self, node: &Value, fields: &Map<String, Value>) {
        let field = |key| escape(node.text(key).unwrap_or_default());
        match node.text("type").unwrap_or_default() {
            "mrkdwn" | "plain_text" => self.text.push_str(node.text("text").unwrap_or_default()),
            "text" if node["style"].flag("code") => self.text.push_str(&format!("`{}`", field("text"))),
            "text" | "raw_text" | "markdown" => self.text.push_str(&field("text")),
            "raw_number" => match (&node["value"], node.text("text")) {
                (Value::Number(number), None) => self.text.push_str(&number.to_string()),
                (value, None) => self.node(value),
                (_, Some(shown)) => self.text.push_str(&escape(shown)),
            },
            "user" => self.text.push_str(&format!("<@{}>", field("user_id"))),
            "channel" => self.text.push_str(&format!("<#{}>", field("channel_id"))),
            "usergroup" => self.text.push_str(&format!("<!subteam^{}>", field("usergroup_id"))),
            "broadcast" => self.text.push_str(&format!("@{}", field("range"))),
            "emoji" => self.text.push_str(&format!(":{}:", field("name"))),
            "date" => self.text.push_str(&field("fallback")),
            "image" => self.image(node),
            // Only a button that leads somewhere tells a reader anything.
            "button" if node.text("url").is_some() => {
                self.link(node.text("url"), node.text("text").or_else(|| node["text"].text("text")));
            }
            "button" => {}
            "overflow" | "checkboxes" | "radio_buttons" => {
                for option in node.list("options") {
                    self.link(option.text("url"), option["text"].text("text"));
                    self.end_line();
                }
            }
            "rich_text_section" => self.inline(node),
            "rich_text_quote" => self.framed(node, "&gt; ", ""),
            "rich_text_preformatted" => self.framed(node, "```\n", "\n```"),
            "rich_text_list" => self.list(node),
            _ => self.unknown(fields),
        }
    }

    fn inline(&mut self, node: &Value) {
        for element in node.list("elements") {
            match element.text("url") {
                // A link, or one of the newer mentions of a message, file, canvas or workflow.
                Some(url) => self.link(Some(url), element.text("text")),
                None => self.node(element),
            }
        }
    }

    /// Adds inline elements between two pieces of markup.
    fn framed(&mut self, node: &Value, before: &str, after: &str) {
        self.text.push_str(before);
        self.inline(node);
        self.text.push_str(after);
    }

    fn list(&mut self, list: &Value) {
        let indent = "  ".repeat(list["indent"].as_u64().unwrap_or(0).min(8) as usize);
        let first = list["offset"].as_u64().unwrap_or(0).saturating_add(1);
        for (index, item) in (0..).zip(list.list("elements")) {
            let marker =
                if list["style"] == "ordered" { format!("{}.", first.saturating_add(index)) } else { "•".into() };
            self.text.push_str(&format!("{indent}{marker} "));
            self.block(item);
        }
    }

    fn image(&mut self, image: &Value) {
        self.images.extend(image["slack_file"].id("id"));
        self.block(&image["title"]);
        self.link(image.text("image_url").or_else(|| image["slack_file"].text("url")), image.text("alt_text"));
    }

    /// Adds a link, or whichever of its address and its label there is.
    pub fn link(&mut self, url: Option<&str>, label: Option<&str>) {
        match (url, label) {
            (Some(url), Some(label)) => self.text.push_str(&format!("<{}|{}>", escape(url), escape(label))),
            (Some(only), None) | (None, Some(only)) => self.text.push_str(&escape(only)),
            (None, None) => {}
        }
    }

    /// Reads every field that is not known to be technical. Rows of cells, in whatever block, make a table.
    fn unknown(&mut self, fields: &Map<String, Value>) {
        let mut content: Vec<_> = fields.iter().filter(|(name, _)| !is_technical(name)).collect();
        content
            .sort_by_key(|(name, _)| LEADING_FIELDS.iter().position(|leading| leading == name).unwrap_or(usize::MAX));
        for (name, value) in content {
            match value {
                Value::Array(rows) if name == "rows" => rows.iter().for_each(|row| self.row(row)),
                Value::Number(number) => self.line(Some(&format!("{}: {number}", escape(name)))),
                value => self.block(value),
            }
        }
    }

    fn row(&mut self, row: &Value) {
        let Some(cells) = row.as_array() else { return self.block(row) };
        for cell in cells {
            let mut reader = Self::default();
            match cell {
                Value::Number(number) => reader.line(Some(&number.to_string())),
                cell => reader.node(cell),
            }
            self.text.push_str(&format!("| {} ", reader.text().replace('\n', " ")));
            self.images.append(&mut reader.images);
        }
        self.line(Some("|"));
    }
}

fn is_technical(field: &str) -> bool {
    let last_word = field.rsplit('_').next().unwrap_or(field);
    TECHNICAL_FIELDS.contains(&field) || ["id", "ids", "width", "height"].contains(&last_word) || field.contains("icon")
}
