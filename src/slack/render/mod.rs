//! Pieces of a message, made into Block Kit within Slack's limits. Whatever text passes through here is redacted.

mod text;

use slack_morphism::blocks::{
    SlackActionsBlock, SlackBlock, SlackBlockButtonElement, SlackBlockButtonStyle, SlackBlockMarkDownText,
    SlackBlockPlainText, SlackContextBlock, SlackRichTextBlock, SlackRichTextElement, SlackRichTextInlineElement,
    SlackRichTextPreformatted, SlackRichTextQuote, SlackRichTextText, SlackSectionBlock,
};

pub use self::text::{clipped, clipped_mrkdwn, escaped, size_as_code, visible};
use self::text::{fit_to, stored_size, without_mentions};
use super::api::PostContent;
use super::button::Button;
use super::document::DocumentSource;
use super::markdown;
use crate::conversation::OutgoingFile;
use crate::redact::Redactor;

/// The most of a quotation or of code that a message shows, in bytes.
pub const SHOWN_BYTES: usize = 2800;
const NOTE_BYTES: usize = 300;
const LABEL_BYTES: usize = 75;
/// The most of a message's `text` when it is all that the message has, by [`stored_size`]. An edit may have 4,000.
const TEXT_BYTES: usize = 3900;
/// The most of the `text` beside blocks, which only notifications show.
const FALLBACK_BYTES: usize = 1000;

/// How a message looks once Slack has refused its usual blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlainStyle {
    /// One section of text, with the buttons below it.
    WithButtons,
    /// No blocks at all, for when Slack has refused those too.
    TextOnly,
}

/// What a post holds, before it is known how many messages that takes.
pub enum PostLayout {
    /// One message.
    Short(Vec<Piece>),
    /// Code between other pieces. If it does not fit, it is also attached whole under that name.
    Code { before: Vec<Piece>, name: &'static str, code: DocumentSource, after: Vec<Piece> },
    /// A message, and a file after it.
    Attached { pieces: Vec<Piece>, name: &'static str, text: DocumentSource },
    /// A file alone.
    File(OutgoingFile),
    /// An agent's answer.
    Markdown { text: DocumentSource, footer: Option<String> },
}

/// One block of a message.
#[derive(Clone, Debug)]
pub enum Piece {
    /// The bot's own words, as mrkdwn in which anyone else's are already escaped.
    Line(String),
    /// Anyone's text, shown as it is in a quotation.
    Quote(String),
    /// Anyone's text, shown as it is in a block of code.
    Code(String),
    /// Anyone's text, shown as it is on one small line.
    Note(String),
    Buttons(Vec<LabelledButton>),
    /// A line with a button beside it.
    Row(String, LabelledButton),
}

/// A button as people see it.
#[derive(Clone, Debug)]
pub struct LabelledButton {
    pub label: String,
    pub button: Button,
    pub style: Option<SlackBlockButtonStyle>,
}

/// The pieces as one message, with a block for each that is not blank.
pub fn message(pieces: &[Piece], redactor: &Redactor) -> PostContent {
    let text = |text: &str| {
        let shown = SlackRichTextText::new(without_mentions(&clipped(&redactor.text(text), SHOWN_BYTES)));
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
    PostContent {
        text: as_text(pieces, redactor, FALLBACK_BYTES),
        blocks: pieces.iter().filter(|piece| !piece.is_blank()).map(block).collect(),
    }
}

/// The pieces as one message, for when Slack refuses the blocks of [`message`].
pub fn plain_message(pieces: &[Piece], redactor: &Redactor, style: PlainStyle) -> PostContent {
    let buttons = pieces.iter().find_map(|piece| match piece {
        Piece::Buttons(buttons) if style == PlainStyle::WithButtons && !buttons.is_empty() => Some(buttons),
        _ => None,
    });
    let whole = as_text(pieces, redactor, usize::MAX);
    match buttons {
        // Buttons beside words that are cut short would ask for consent to something unseen.
        Some(buttons) if whole.len() <= markdown::PLAIN_BYTES => PostContent {
            text: as_text(pieces, redactor, FALLBACK_BYTES),
            blocks: vec![section(&whole).into(), actions(buttons, redactor)],
        },
        _ => PostContent { text: as_text(pieces, redactor, TEXT_BYTES), blocks: Vec::new() },
    }
}

/// The pieces as mrkdwn of at most that [`stored_size`]. Quotations and code give way to the lines around them.
fn as_text(pieces: &[Piece], redactor: &Redactor, size: usize) -> String {
    const FENCES: usize = "```\n\n```\n".len();
    let short = |piece: &Piece| match piece {
        Piece::Line(line) | Piece::Row(line, _) => Some(line.clone()),
        Piece::Note(note) => Some(escaped(note, redactor, NOTE_BYTES)),
        Piece::Quote(_) | Piece::Code(_) | Piece::Buttons(_) => None,
    };
    let pieces: Vec<&Piece> = pieces.iter().filter(|piece| !piece.is_blank()).collect();
    let taken: usize = pieces.iter().filter_map(|piece| short(piece)).map(|line| stored_size(&line) + 1).sum();
    let long_pieces = pieces.iter().filter(|piece| matches!(piece, Piece::Quote(_) | Piece::Code(_))).count();
    let share = (size.saturating_sub(taken) / long_pieces.max(1)).saturating_sub(FENCES);
    let line = |piece: &&Piece| match piece {
        Piece::Quote(quote) => {
            Some(format!("> {}", fit_to(&escaped(quote, redactor, SHOWN_BYTES).replace('\n', "\n> "), share)))
        }
        Piece::Code(code) => Some(format!("```\n{}\n```", fit_to(&escaped(code, redactor, SHOWN_BYTES), share))),
        piece => short(piece),
    };
    let lines: Vec<String> = pieces.iter().filter_map(line).collect();
    fit_to(&lines.join("\n"), size)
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

/// A block with one small line.
pub fn note(words: &str, redactor: &Redactor) -> SlackBlock {
    SlackContextBlock::new(vec![label(words, redactor, NOTE_BYTES).into()]).into()
}

fn actions(buttons: &[LabelledButton], redactor: &Redactor) -> SlackBlock {
    SlackActionsBlock::new(
        buttons.iter().enumerate().map(|(index, labelled)| button(index, labelled, redactor).into()).collect(),
    )
    .into()
}

fn button(index: usize, labelled: &LabelledButton, redactor: &Redactor) -> SlackBlockButtonElement {
    SlackBlockButtonElement::new(label(&labelled.label, redactor, LABEL_BYTES).into())
        .with_action_id(format!("button_{index}").into())
        .with_value(labelled.button.value())
        .opt_style(labelled.style.clone())
}

fn label(words: &str, redactor: &Redactor, bytes: usize) -> SlackBlockPlainText {
    let line = markdown::single_spaced(&without_mentions(&redactor.text(words)));
    SlackBlockPlainText::new(if line.is_empty() { "…".to_owned() } else { clipped(&line, bytes) }).with_emoji(false)
}
