//! Pieces of a message, made into Block Kit within Slack's limits. Whatever text passes through here is redacted.

use slack_morphism::blocks::{
    SlackActionsBlock, SlackBlock, SlackBlockButtonElement, SlackBlockButtonStyle, SlackBlockMarkDownText,
    SlackBlockPlainText, SlackContextBlock, SlackMarkdownBlock, SlackRichTextBlock, SlackRichTextElement,
    SlackRichTextInlineElement, SlackRichTextPreformatted, SlackRichTextQuote, SlackRichTextText, SlackSectionBlock,
};

use super::api::Content;
use super::button::Button;
use super::markdown;
use super::wording::WHOLE_ANSWER;
use crate::redact::Redactor;

/// Markdown that needs more messages than this is its first part and a file.
const MAX_MESSAGES: usize = 4;
/// The most of a quotation or of code that a message shows, in bytes.
pub const SHOWN_BYTES: usize = 2800;
const NOTE_BYTES: usize = 300;
const LABEL_BYTES: usize = 75;
/// Of a message's `text`.
const TEXT_BYTES: usize = 3900;

/// What is to be said, before it is known how many messages that takes.
pub enum Speech {
    Short(Vec<Piece>),
    /// With a file after it: its name and its text.
    WithFile(Vec<Piece>, &'static str, String),
    Markdown {
        text: String,
        footer: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub enum Piece {
    /// Our own words, as mrkdwn in which anyone else's are already escaped.
    Line(String),
    /// The rest are anyone's text, shown as it is.
    Quote(String),
    Code(String),
    Note(String),
    Buttons(Vec<Labelled>),
    /// A line with a button beside it.
    Row(String, Labelled),
}

#[derive(Clone, Debug)]
pub struct Labelled {
    pub label: String,
    pub button: Button,
    pub style: Option<SlackBlockButtonStyle>,
}

#[derive(Debug)]
pub enum Part {
    Message(Content),
    File { name: String, comment: String, bytes: Vec<u8> },
}

/// How much Slack has refused so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Form {
    pub plain_from: Option<usize>,
    /// Even the buttons.
    pub bare: bool,
}

pub fn parts(speech: Speech, redactor: &Redactor, form: Form) -> Vec<Part> {
    let short = |pieces: &[Piece]| match form.plain_from {
        Some(0) => plain_message(pieces, redactor, form.bare),
        _ => message(pieces, redactor),
    };
    match speech {
        Speech::Short(pieces) => vec![Part::Message(short(&pieces))],
        Speech::WithFile(pieces, name, text) => {
            vec![Part::Message(short(&pieces)), file(name, text.as_bytes(), redactor)]
        }
        Speech::Markdown { text, footer } => markdown_parts(&redactor.text(&text), footer, redactor, form),
    }
}

pub fn file(name: &str, bytes: &[u8], redactor: &Redactor) -> Part {
    let name = redactor.text(name).into_owned();
    let comment = format!("📎 {}", escaped(&name, redactor, NOTE_BYTES));
    // Slack takes no empty file.
    let bytes = if bytes.is_empty() { b"\n".to_vec() } else { redactor.bytes(bytes).into_owned() };
    Part::File { name, comment, bytes }
}

fn markdown_parts(text: &str, footer: Option<String>, redactor: &Redactor, form: Form) -> Vec<Part> {
    let mut texts: Vec<_> = markdown::parts(text).take(MAX_MESSAGES + 1).collect();
    let whole = (texts.len() > MAX_MESSAGES).then(|| Part::File {
        name: "answer.md".into(),
        comment: WHOLE_ANSWER.into(),
        bytes: text.into(),
    });
    if whole.is_some() {
        texts.truncate(1);
    }
    let (mut parts, count) = (Vec::new(), texts.len());
    for (index, text) in texts.into_iter().enumerate() {
        if form.plain_from.is_some_and(|from| index >= from) {
            parts.extend(
                markdown::plain(&text).into_iter().map(|text| Part::Message(Content { text, blocks: Vec::new() })),
            );
            continue;
        }
        let mut content =
            Content { text: markdown::notification(&text), blocks: vec![SlackMarkdownBlock::new(text).into()] };
        content.blocks.extend(footer.as_ref().filter(|_| index + 1 == count).map(|footer| note(footer, redactor)));
        parts.push(Part::Message(content));
    }
    parts.extend(whole);
    parts
}

pub fn message(pieces: &[Piece], redactor: &Redactor) -> Content {
    let text = |text: &str| {
        let shown = SlackRichTextText::new(unpinging(&clipped(&redactor.text(text), SHOWN_BYTES)));
        vec![SlackRichTextInlineElement::Text(shown)]
    };
    let rich = |element| SlackRichTextBlock::new(vec![element]).into();
    let block = |piece: &Piece| match piece {
        Piece::Line(line) => section(line).into(),
        Piece::Quote(quote) => rich(SlackRichTextElement::Quote(SlackRichTextQuote::new(text(quote)))),
        Piece::Code(code) => rich(SlackRichTextElement::Preformatted(SlackRichTextPreformatted::new(text(code)))),
        Piece::Note(words) => note(words, redactor),
        Piece::Buttons(buttons) => actions(buttons, redactor),
        Piece::Row(line, beside) => section(line).with_accessory(button(0, beside, redactor).into()).into(),
    };
    Content {
        text: as_text(pieces, redactor),
        blocks: pieces.iter().filter(|piece| !piece.is_blank()).map(block).collect(),
    }
}

fn plain_message(pieces: &[Piece], redactor: &Redactor, bare: bool) -> Content {
    let text = as_text(pieces, redactor);
    let buttons =
        pieces.iter().find_map(|piece| if let Piece::Buttons(buttons) = piece { Some(buttons) } else { None });
    // Buttons beside words that are cut short would ask for consent to something unseen.
    let blocks = match buttons.filter(|_| !bare && text.len() <= markdown::PLAIN_BYTES) {
        Some(buttons) => vec![section(&text).into(), actions(buttons, redactor)],
        None => Vec::new(),
    };
    Content { text, blocks }
}

/// For notifications, and for when Slack refuses the blocks.
fn as_text(pieces: &[Piece], redactor: &Redactor) -> String {
    let line = |piece: &Piece| match piece {
        Piece::Line(line) | Piece::Row(line, _) => Some(line.clone()),
        Piece::Quote(quote) => Some(format!("> {}", escaped(quote, redactor, SHOWN_BYTES).replace('\n', "\n> "))),
        Piece::Code(code) => Some(format!("```\n{}\n```", escaped(code, redactor, SHOWN_BYTES))),
        Piece::Note(note) => Some(escaped(note, redactor, NOTE_BYTES)),
        Piece::Buttons(_) => None,
    };
    let lines: Vec<_> = pieces.iter().filter(|piece| !piece.is_blank()).filter_map(line).collect();
    clipped(&lines.join("\n"), TEXT_BYTES)
}

impl Piece {
    fn is_blank(&self) -> bool {
        match self {
            Self::Line(text) | Self::Quote(text) | Self::Code(text) | Self::Note(text) => text.trim().is_empty(),
            Self::Buttons(buttons) => buttons.is_empty(),
            Self::Row(..) => false,
        }
    }
}

fn section(mrkdwn: &str) -> SlackSectionBlock {
    let text = SlackBlockMarkDownText::new(clipped(mrkdwn, markdown::PLAIN_BYTES)).with_verbatim(true);
    SlackSectionBlock::new().with_text(text.into())
}

fn note(words: &str, redactor: &Redactor) -> SlackBlock {
    SlackContextBlock::new(vec![label(words, redactor, NOTE_BYTES).into()]).into()
}

fn actions(buttons: &[Labelled], redactor: &Redactor) -> SlackBlock {
    SlackActionsBlock::new(buttons.iter().enumerate().map(|(index, it)| button(index, it, redactor).into()).collect())
        .into()
}

fn button(index: usize, labelled: &Labelled, redactor: &Redactor) -> SlackBlockButtonElement {
    SlackBlockButtonElement::new(label(&labelled.label, redactor, LABEL_BYTES).into())
        .with_action_id(format!("button_{index}").into())
        .with_value(labelled.button.value())
        .opt_style(labelled.style.clone())
}

fn label(words: &str, redactor: &Redactor, bytes: usize) -> SlackBlockPlainText {
    let line = unpinging(&redactor.text(words)).split_whitespace().collect::<Vec<_>>().join(" ");
    SlackBlockPlainText::new(if line.is_empty() { "…".to_owned() } else { clipped(&line, bytes) }).with_emoji(false)
}

/// Anyone's text, fit to stand in a line of mrkdwn.
pub fn escaped(text: &str, redactor: &Redactor, bytes: usize) -> String {
    markdown::escape(&markdown::safe(&clipped(&redactor.text(text), bytes)))
}

/// These blocks take no markup, so this only matters if Slack ever reads them as if they did.
fn unpinging(text: &str) -> String {
    if text.contains("<!") || text.contains("<@") { markdown::safe(text) } else { text.to_owned() }
}

pub fn clipped(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes - '…'.len_utf8())])
}
