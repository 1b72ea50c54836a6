//! Markdown and mrkdwn as a tree of text. Only this file names its elements, and none has an attribute, so nothing that
//! a message says can become HTML.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::{Captures, Regex};
use serde::Serialize;

use crate::demo::slack::{TextPart, unescape};

/// Anything nested deeper is shown without its markup.
const MAX_DEPTH: usize = 32;

/// Finds Slack's markup. Each group is named after the kind that it finds.
static MRKDWN: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"(?s:```\n?(?<pre>.+?)```\n?)",
        r"`(?<code>[^`\n]+)`",
        r"(?m:^(?:>|&gt;) ?(?<quote>.*)\n?)",
        r"<@(?<user>\w+)>",
        r"<(?:[^<>|]*\|)?(?<link>[^<>]+)>",
        r"\B\*(?<strong>[^*\n]+)\*\B",
        r"\b_(?<em>[^_\n]+)_\b",
    ];
    Regex::new(&kinds.join("|")).expect("the pattern is valid")
});

/// Text, or an HTML element with its children.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(super) enum MarkupNode {
    Text(String),
    Element(&'static str, Vec<MarkupNode>),
}

/// Parses one part of a message. `name` gives a person's name for their id.
pub(super) fn read(part: &TextPart, name: &dyn Fn(&str) -> String) -> MarkupNode {
    match part {
        TextPart::Plain(text) => wrap("p", text),
        TextPart::Quote(text) => wrap("blockquote", text),
        TextPart::Code(text) => wrap("pre", text),
        TextPart::Mrkdwn(text) => MarkupNode::Element("p", mrkdwn(text, name)),
        TextPart::Context(text) => MarkupNode::Element("small", mrkdwn(text, name)),
        TextPart::Markdown(text) => {
            let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
            MarkupNode::Element("div", markdown(&mut Parser::new_ext(text, options), 0))
        }
    }
}

/// An element that holds only this text.
fn wrap(element: &'static str, text: &str) -> MarkupNode {
    MarkupNode::Element(element, vec![MarkupNode::Text(text.into())])
}

fn mrkdwn(text: &str, name: &dyn Fn(&str) -> String) -> Vec<MarkupNode> {
    let plain = |text: &str| if text.is_empty() { None } else { Some(MarkupNode::Text(unescape(text))) };
    let mut nodes = Vec::new();
    let mut done = 0;
    for found in MRKDWN.captures_iter(text) {
        nodes.extend(plain(&text[done..found.get_match().start()]));
        nodes.extend(marked_up(&found, name));
        done = found.get_match().end();
    }
    nodes.extend(plain(&text[done..]));
    nodes
}

/// The element for a match of [`MRKDWN`].
fn marked_up(found: &Captures, name: &dyn Fn(&str) -> String) -> Option<MarkupNode> {
    let (kind, inner) = MRKDWN.capture_names().flatten().find_map(|kind| Some((kind, found.name(kind)?.as_str())))?;
    Some(match kind {
        "user" => wrap("mark", &format!("@{}", name(inner))),
        "link" => wrap("u", &unescape(inner)),
        "quote" => wrap("blockquote", &unescape(inner)),
        "strong" | "em" => MarkupNode::Element(kind, mrkdwn(inner, name)),
        _ => wrap(kind, &unescape(inner)),
    })
}

/// Parses Markdown up to the end of the element that the parser is in.
fn markdown(events: &mut Parser, depth: usize) -> Vec<MarkupNode> {
    let mut nodes = Vec::new();
    // How many open elements are too deep to be shown.
    let mut flattened = 0;
    while let Some(event) = events.next() {
        match event {
            Event::Start(_) if depth == MAX_DEPTH => flattened += 1,
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::End(_) => break,
            Event::Start(tag) => {
                let children = markdown(events, depth + 1);
                let address = match &tag {
                    Tag::Link { dest_url, .. } if children != [MarkupNode::Text(dest_url.to_string())] => {
                        Some(dest_url)
                    }
                    _ => None,
                };
                nodes.push(MarkupNode::Element(element(&tag), children));
                nodes.extend(address.map(|address| MarkupNode::Text(format!(" ({address})"))));
            }
            Event::Code(text) => nodes.push(wrap("code", &text)),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                nodes.push(MarkupNode::Text(text.to_string()))
            }
            Event::Rule => nodes.push(MarkupNode::Element("hr", Vec::new())),
            _ => nodes.push(MarkupNode::Text("\n".into())),
        }
    }
    nodes
}

/// The HTML element for a Markdown tag.
fn element(tag: &Tag) -> &'static str {
    match tag {
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "s",
        Tag::Link { .. } => "u",
        _ => "span",
    }
}
