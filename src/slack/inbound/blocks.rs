//! What a message's blocks and attachments say. The JSON parser's depth limit bounds the recursion here.

use serde_json::Value;

use super::text::distinct;
use crate::conversation::UserId;
use crate::slack::json::Fields;
use crate::slack::markdown::escape;

/// Who is mentioned, and whose mention comes before any word. Nothing if the message has no rich text.
pub fn mentions(message: &Value) -> Option<(Vec<UserId>, Option<UserId>)> {
    let mut leaves = Vec::new();
    let mut rich_text = message.list("blocks").iter().filter(|block| block["type"] == "rich_text").peekable();
    rich_text.peek()?;
    rich_text.for_each(|block| collect_leaves(block, &mut leaves));

    let mention = |leaf: &&Value| leaf.id("user_id").filter(|_| leaf["type"] == "user" && !leaf["style"].flag("code"));
    let is_blank = |leaf: &&Value| leaf["type"] == "text" && leaf.text("text").is_none_or(|t| t.trim().is_empty());
    let first = leaves.iter().find(|leaf| !is_blank(leaf));
    Some((distinct(leaves.iter().filter_map(mention)), first.and_then(mention)))
}

fn collect_leaves<'a>(node: &'a Value, leaves: &mut Vec<&'a Value>) {
    match node.list("elements") {
        children if children.is_empty() || node["type"] == "rich_text_preformatted" => leaves.push(node),
        children => children.iter().for_each(|child| collect_leaves(child, leaves)),
    }
}

/// What a message says outside its `text`, escaped as that is. Reading stops soon after `limit` bytes.
pub fn extra(message: &Value, from_bot: bool, limit: usize) -> String {
    let mut reader = Reader { words: String::new(), limit };
    // A person's rich text is their `text` over again.
    let is_repeat = |block: &Value| block["type"] == "rich_text" && !from_bot && message.text("text").is_some();
    for block in message.list("blocks").iter().filter(|block| !is_repeat(block)) {
        reader.block(block);
    }
    for attachment in message.list("attachments") {
        reader.attachment(attachment);
    }
    reader.words.trim().to_owned()
}

struct Reader {
    words: String,
    limit: usize,
}

impl Reader {
    fn push(&mut self, text: &str) {
        // Twice the limit, since escapes shrink when they are decoded.
        let room = (2 * self.limit).saturating_sub(self.words.len());
        self.words.push_str(&text[..text.floor_char_boundary(room)]);
    }

    fn end_line(&mut self) {
        if !self.words.is_empty() && !self.words.ends_with('\n') {
            self.push("\n");
        }
    }

    fn line(&mut self, text: Option<&str>) {
        self.push(text.unwrap_or_default());
        self.end_line();
    }

    fn link(&mut self, url: Option<&str>, label: Option<&str>) {
        match (url, label) {
            (Some(url), Some(label)) => self.push(&format!("<{}|{}>", escape(url), escape(label))),
            (Some(only), None) | (None, Some(only)) => self.push(&escape(only)),
            (None, None) => {}
        }
    }

    fn block(&mut self, block: &Value) {
        self.node(block);
        self.end_line();
    }

    fn node(&mut self, node: &Value) {
        let text = node.text("text").unwrap_or_default();
        let id = |key| escape(node.text(key).unwrap_or_default());
        match node.text("type").unwrap_or_default() {
            "mrkdwn" | "plain_text" => self.push(text),
            "text" | "raw_text" | "markdown" => self.push(&escape(text)),
            "link" => self.link(node.text("url"), node.text("text")),
            "user" => self.push(&format!("<@{}>", id("user_id"))),
            "channel" => self.push(&format!("<#{}>", id("channel_id"))),
            "usergroup" => self.push(&format!("@{}", id("usergroup_id"))),
            "broadcast" => self.push(&format!("@{}", id("range"))),
            "emoji" => self.push(&format!(":{}:", id("name"))),
            "date" => self.push(&id("fallback")),
            "image" => self.link(node.text("image_url"), node.text("alt_text")),
            // Only a button that leads somewhere tells a reader anything.
            "button" if node.text("url").is_some() => self.link(node.text("url"), node["text"].text("text")),
            "button" => {}
            "rich_text_section" | "rich_text_quote" | "rich_text_preformatted" => {
                node.list("elements").iter().for_each(|element| self.node(element));
            }
            "table" => node.list("rows").iter().filter_map(Value::as_array).for_each(|row| self.row(row)),
            _ => {
                let parts = ["title", "text"].into_iter().filter_map(|key| node.get(key));
                let parts = parts.chain(node.list("fields")).chain(node.list("elements")).chain(node.get("accessory"));
                parts.for_each(|part| self.block(part));
            }
        }
    }

    fn row(&mut self, cells: &[Value]) {
        for cell in cells {
            self.push("| ");
            self.node(cell);
            self.words.truncate(self.words.trim_end().len());
            self.push(" ");
        }
        self.line(Some("|"));
    }

    /// An alert in the older style, a link's preview or a forwarded message.
    fn attachment(&mut self, attachment: &Value) {
        self.line(attachment.text("pretext"));
        self.line(attachment.text("author_name").map(|author| format!("{author}:")).as_deref());
        let start = self.words.len();
        match (attachment.text("title_link"), attachment.text("title")) {
            (Some(url), Some(title)) => self.line(Some(&format!("<{url}|{title}>"))),
            (_, title) => self.line(title),
        }
        self.line(attachment.text("text"));
        for field in attachment.list("fields") {
            let parts: Vec<_> = ["title", "value"].into_iter().filter_map(|key| field.text(key)).collect();
            self.line(Some(&parts.join(": ")));
        }
        attachment.list("blocks").iter().for_each(|block| self.block(block));
        if attachment.text("text").is_none() {
            let forwarded = attachment.list("message_blocks").iter().flat_map(|m| m["message"].list("blocks"));
            forwarded.for_each(|block| self.block(block));
        }
        if self.words.len() == start {
            self.line(attachment.text("fallback"));
        }
        self.line(attachment.text("footer"));
    }
}
