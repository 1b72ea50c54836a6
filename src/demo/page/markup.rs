//! Markdown and mrkdwn as a tree of text. Only this file names its elements, and none has an attribute, so nothing that
//! a message says can become HTML.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::{Captures, Regex};
use serde::Serialize;

use crate::demo::slack::{TextPart, unescape};

/// Anything nested deeper is shown without its markup.
const DEEPEST: usize = 32;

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

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(super) enum MarkupNode {
    Text(String),
    Element(&'static str, Vec<MarkupNode>),
}

pub(super) fn read(part: &TextPart, name: &dyn Fn(&str) -> String) -> MarkupNode {
    match part {
        TextPart::Plain(text) => around("p", text),
        TextPart::Quote(text) => around("blockquote", text),
        TextPart::Code(text) => around("pre", text),
        TextPart::Mrkdwn(text) => MarkupNode::Element("p", mrkdwn(text, name)),
        TextPart::Context(text) => MarkupNode::Element("small", mrkdwn(text, name)),
        TextPart::Markdown(text) => {
            let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
            MarkupNode::Element("div", markdown(&mut Parser::new_ext(text, options), 0))
        }
    }
}

fn around(element: &'static str, text: &str) -> MarkupNode {
    MarkupNode::Element(element, vec![MarkupNode::Text(text.into())])
}

fn mrkdwn(text: &str, name: &dyn Fn(&str) -> String) -> Vec<MarkupNode> {
    let plain = |text: &str| (!text.is_empty()).then(|| MarkupNode::Text(unescape(text)));
    let (mut nodes, mut done) = (Vec::new(), 0);
    for found in MRKDWN.captures_iter(text) {
        nodes.extend(plain(&text[done..found.get_match().start()]));
        nodes.extend(marked(&found, name));
        done = found.get_match().end();
    }
    nodes.extend(plain(&text[done..]));
    nodes
}

fn marked(found: &Captures, name: &dyn Fn(&str) -> String) -> Option<MarkupNode> {
    let (kind, inner) = MRKDWN.capture_names().flatten().find_map(|kind| Some((kind, found.name(kind)?.as_str())))?;
    Some(match kind {
        "user" => around("mark", &format!("@{}", name(inner))),
        "link" => around("u", &unescape(inner)),
        "quote" => around("blockquote", &unescape(inner)),
        "strong" | "em" => MarkupNode::Element(kind, mrkdwn(inner, name)),
        _ => around(kind, &unescape(inner)),
    })
}

/// Reads up to the end of the element that it is in.
fn markdown(events: &mut Parser, depth: usize) -> Vec<MarkupNode> {
    let (mut nodes, mut flattened) = (Vec::new(), 0);
    while let Some(event) = events.next() {
        match event {
            Event::Start(_) if depth == DEEPEST => flattened += 1,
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
            Event::Code(text) => nodes.push(around("code", &text)),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                nodes.push(MarkupNode::Text(text.to_string()))
            }
            Event::Rule => nodes.push(MarkupNode::Element("hr", Vec::new())),
            _ => nodes.push(MarkupNode::Text("\n".into())),
        }
    }
    nodes
}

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
