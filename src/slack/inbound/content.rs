//! What a message says, with its author's own words kept apart from those that it quotes.

use std::cell::LazyCell;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::blocks::{BlockReader, is_rich_text, rich_text_leaves};
use super::file::SlackFile;
use super::message::{POST_EVENT_TYPE, PostedVia};
use super::text::{decode, links, parse_permalink};
use crate::conversation::{CUT_SHORT, QuoteKind};
use crate::slack::json::Fields;
use crate::slack::markdown::escape;

/// The most of a message's own words that is kept, in bytes. Slack lets a person type 40,000 characters.
const MAX_OWN_BYTES: usize = 200_000;
/// The most of all of a message's quotes together that is kept, in bytes.
const MAX_QUOTED_BYTES: usize = 100_000;
/// How many attachments are read, which is as many as Slack lets a message have.
const MAX_ATTACHMENTS: usize = 100;

/// What a message says and holds. All its texts are escaped, as a message's `text` is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MessageContent {
    /// What its text and blocks say, each thing once. An app's attachments are its own words too.
    pub words: String,
    /// Where in `words` an app's footer and attachments begin.
    addenda_at: usize,
    pub files: Vec<SlackFile>,
    pub quotes: Vec<QuotedContent>,
    /// Something was over a limit, and ends in [`CUT_SHORT`].
    pub cut_short: bool,
}

/// Something that is attached to a person's message, such as a forwarded or linked message, the preview of a page or a
/// pasted table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotedContent {
    pub kind: QuoteKind,
    pub author: Option<String>,
    pub link: Option<String>,
    pub words: String,
    pub files: Vec<SlackFile>,
}

impl MessageContent {
    pub(super) fn read(message: &Value, via: PostedVia) -> Self {
        let mut reader = BlockReader::default();
        let by_app = via != PostedVia::Composer;
        let (blocks, footer) = match message.list("blocks") {
            [blocks @ .., footer] if by_app && !blocks.is_empty() && footer["type"] == "context" => {
                (blocks, Some(footer))
            }
            blocks => (blocks, None),
        };
        // The text of one of the bot's answers is only its beginning, and the footer is not the agent's.
        let is_answer = is_bots_post(message) && !blocks.is_empty();
        read_text_and_blocks(&mut reader, if is_answer { None } else { message.text("text") }, blocks, by_app);
        let addenda_at = reader.text().len();
        if let Some(footer) = footer
            && !is_answer
        {
            reader.block(footer);
        }
        let attachments = message.list("attachments");
        let mut quotes = Vec::new();
        for attachment in attachments.iter().take(MAX_ATTACHMENTS) {
            if by_app && !is_unfurl(attachment) {
                read_attachment(&mut reader, attachment);
            } else {
                quotes.push(QuotedContent::read(attachment));
            }
        }
        let mut words = reader.text().to_owned();
        let mut cut_short = truncate_with_notice(&mut words, MAX_OWN_BYTES) || attachments.len() > MAX_ATTACHMENTS;
        let mut room = MAX_QUOTED_BYTES;
        for quote in &mut quotes {
            cut_short |= truncate_with_notice(&mut quote.words, room);
            room = room.saturating_sub(quote.words.len());
        }
        let addenda_at = words.floor_char_boundary(addenda_at);
        Self { words, addenda_at, files: files(message, reader), quotes, cut_short }
    }

    /// The words of its text and blocks, and those that an app has added in a footer or in attachments.
    pub fn words_and_addenda(&self) -> (&str, &str) {
        self.words.split_at(self.addenda_at)
    }

    /// Whether it links to a Slack message of which it has no preview.
    pub fn lacks_preview(&self) -> bool {
        let previews = self.quotes.iter().filter(|quote| quote.kind == QuoteKind::Message);
        let previewed: Vec<_> = previews.filter_map(|quote| quote.link.as_deref()).map(without_query).collect();
        links(&self.words).any(|link| parse_permalink(link).is_some() && !previewed.contains(&without_query(link)))
    }
}

impl QuotedContent {
    fn read(attachment: &Value) -> Self {
        let mut reader = BlockReader::default();
        read_attachment_body(&mut reader, attachment);
        let kind = if is_message(attachment) {
            QuoteKind::Message
        } else if is_pasted_table(attachment) {
            QuoteKind::Table
        } else {
            QuoteKind::Preview
        };
        let first = |keys: &[&str]| keys.iter().find_map(|key| attachment.text(key)).map(escape);
        Self {
            kind,
            author: first(&["author_name", "author_subname", "service_name", "author_id"]),
            link: first(&["from_url", "original_url", "app_unfurl_url", "title_link"]),
            words: reader.text().to_owned(),
            files: files(attachment, reader),
        }
    }
}

fn is_bots_post(message: &Value) -> bool {
    message["metadata"]["event_type"] == POST_EVENT_TYPE
}

fn is_message(attachment: &Value) -> bool {
    attachment.flag("is_share") || attachment.flag("is_msg_unfurl")
}

/// Whether Slack has added the attachment as the preview of a link.
pub(super) fn is_unfurl(attachment: &Value) -> bool {
    is_message(attachment)
        || ["from_url", "original_url", "app_unfurl_url"].iter().any(|key| attachment.text(key).is_some())
}

fn is_pasted_table(attachment: &Value) -> bool {
    let blocks = attachment.list("blocks");
    !blocks.is_empty() && blocks.iter().all(|block| block["type"] == "table" || block["type"] == "data_table")
}

/// Reads a message's `text` and its blocks, of which one is often a copy of the other. An app writes each of them as it
/// likes.
fn read_text_and_blocks(reader: &mut BlockReader, text: Option<&str>, blocks: &[Value], by_app: bool) {
    let Some(text) = text else { return blocks.iter().for_each(|block| reader.block(block)) };
    let text_words = LazyCell::new(|| words_of(text));
    let words_in = |blocks: &mut dyn Iterator<Item = &Value>| {
        let mut reader = BlockReader::default();
        blocks.for_each(|block| reader.block(block));
        words_of(reader.text())
    };
    // Slack makes a person's `text` from their rich text, and the text keeps the styling as they typed it.
    let text_covers_rich_text =
        !by_app || text_words.contains(&words_in(&mut blocks.iter().filter(|block| is_rich_text(block))));
    let has_rich_text = blocks.iter().any(is_rich_text);
    if has_rich_text && text_covers_rich_text {
        reader.line(Some(text));
        read_links_missing_from(reader, text, blocks);
        blocks.iter().filter(|block| !is_rich_text(block)).for_each(|block| reader.block(block));
        return;
    }
    if text_words.trim().is_empty() || !words_in(&mut blocks.iter()).contains(&*text_words) {
        reader.line(Some(text));
    }
    blocks.iter().for_each(|block| reader.block(block));
}

/// Adds the links that only the rich text has. The newer inline elements, such as the mention of a canvas, can be left
/// out of `text`.
fn read_links_missing_from(reader: &mut BlockReader, text: &str, blocks: &[Value]) {
    for leaf in rich_text_leaves(blocks).unwrap_or_default() {
        if let Some(url) = leaf.text("url")
            && leaf["type"] != "link"
            && !text.contains(&escape(url))
        {
            reader.link(Some(url), leaf.text("text"));
            reader.line(None);
        }
    }
}

/// The words of an escaped text without its styling and layout, with a space on both sides of each.
fn words_of(text: &str) -> String {
    // Rich text has the ids of these, and plain text may have their names too.
    static LABELLED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<(?:#|@|!subteam)[^<>]*>|:skin-tone-\d:").expect("the pattern is valid"));
    let text = decode(&LABELLED.replace_all(text, " "), |_| None);
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(" ".to_owned(), |all, word| all + word + " ")
}

/// Reads an attachment of the older style, as alerts use them.
fn read_attachment(reader: &mut BlockReader, attachment: &Value) {
    reader.line(attachment.text("author_name").map(|author| format!("{author}:")).as_deref());
    read_attachment_body(reader, attachment);
}

fn read_attachment_body(reader: &mut BlockReader, attachment: &Value) {
    reader.line(attachment.text("pretext"));
    let length_before = reader.text().len();
    match (attachment.text("title_link"), attachment.text("title")) {
        (Some(url), Some(title)) => reader.line(Some(&format!("<{url}|{title}>"))),
        (url, title) => reader.line(title.or(url)),
    }
    match attachment.list("message_blocks").first() {
        Some(original) => {
            read_text_and_blocks(reader, attachment.text("text"), original["message"].list("blocks"), true)
        }
        None => reader.line(attachment.text("text")),
    }
    for field in attachment.list("fields") {
        let value = field["value"].as_number().map(ToString::to_string).or_else(|| field.string("value"));
        let parts: Vec<String> = field.string("title").into_iter().chain(value).collect();
        reader.line(Some(&parts.join(": ")));
    }
    attachment.list("blocks").iter().chain(attachment.list("actions")).for_each(|block| reader.block(block));
    attachment.list("attachments").iter().for_each(|inner| read_attachment(reader, inner));
    if reader.text().len() == length_before {
        reader.line(attachment.text("fallback"));
    }
    reader.line(attachment.text("image_url").map(|url| format!("Image: {}", escape(url))).as_deref());
    if !is_message(attachment) {
        reader.line(attachment.text("footer"));
    }
}

/// The files that are attached, and then those that blocks show.
fn files(holder: &Value, reader: BlockReader) -> Vec<SlackFile> {
    let mut files: Vec<SlackFile> = holder.list("files").iter().filter_map(SlackFile::parse).collect();
    if is_message(holder) {
        files.extend(holder.list("attachments").iter().flat_map(|inner| self::files(inner, BlockReader::default())));
    }
    for id in reader.images {
        if files.iter().all(|file| file.id != id) {
            files.push(SlackFile::known_only_by(id));
        }
    }
    files
}

fn without_query(link: &str) -> &str {
    link.split_once('?').map_or(link, |(address, _)| address)
}

/// Cuts a text to this many bytes and marks the cut. Says whether it had to.
fn truncate_with_notice(text: &mut String, bytes: usize) -> bool {
    let is_too_long = text.len() > bytes;
    if is_too_long {
        text.replace_range(text.floor_char_boundary(bytes).., CUT_SHORT);
    }
    is_too_long
}
