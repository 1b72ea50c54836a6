//! Divides what is to be said into messages and a file, in the form that Slack's refusals so far call for.

#[cfg(test)]
pub mod tests;

use slack_morphism::blocks::SlackMarkdownBlock;

use super::api::PostContent;
use super::document::{Document, DocumentSource};
use super::markdown;
use super::render::{self, Piece, PlainStyle, PostLayout, SHOWN_BYTES};
use super::wording::Wording;
use crate::store::Fallbacks;
use crate::store::spool::Spool;

/// Markdown that needs more messages than this is its first part and a file.
const MAX_MESSAGES: usize = 4;
/// How many messages stand in for a file that Slack refuses.
pub const MAX_INSTEAD_OF_FILE: usize = 20;

const ANSWER_FILE: &str = "answer.md";

/// One message or one file of a post.
#[derive(Debug)]
pub enum PostPart {
    Message(PostContent),
    File { name: String, comment: String, document: Document },
}

/// All of a post that is still to be sent, and perhaps some that has been.
#[derive(Debug)]
pub struct PostParts {
    /// The number of the first of `parts` within its post.
    first: u32,
    parts: Vec<PostPart>,
}

impl PostParts {
    pub fn get(&self, number: u32) -> Option<&PostPart> {
        self.parts.get(number.checked_sub(self.first)? as usize)
    }
}

/// A part before it is known whether it goes with blocks or as plain text.
enum PartDraft {
    Pieces(Vec<Piece>),
    Markdown {
        text: String,
        footer: Option<String>,
    },
    /// A stretch of code that must arrive whole.
    Code(String),
    File(PostPart),
}

/// Divides one post into its parts.
pub struct PostSplitter<'a> {
    pub wording: &'a Wording,
    pub spool: &'a Spool,
    /// What Slack's refusals so far call for.
    pub fallbacks: &'a Fallbacks,
    /// How a part looks that has to go as plain text.
    pub plain_style: PlainStyle,
    /// How many of the post's parts are in Slack.
    pub posted_parts: u32,
}

impl PostSplitter<'_> {
    /// Makes the parts. This blocks, and takes time in proportion to a text that is not in the spool.
    pub fn split(&self, layout: PostLayout) -> PostParts {
        let (first, drafts) = match self.draft(layout) {
            Ok(drafts) => (self.fallbacks.raw_from.unwrap_or(0), drafts),
            Err(lost) => (self.posted_parts, vec![PartDraft::Pieces(vec![lost])]),
        };
        let mut parts = Vec::new();
        for draft in drafts {
            let is_plain = self.fallbacks.plain_from.is_some_and(|from| first + parts.len() as u32 >= from);
            parts.extend(self.finish(draft, is_plain));
        }
        PostParts { first, parts }
    }

    /// The drafts of the parts. The error is a line which says that the post's file is gone from the spool.
    fn draft(&self, layout: PostLayout) -> Result<Vec<PartDraft>, Piece> {
        let load = |name: &str, source: DocumentSource| {
            Document::load(source, &self.wording.redactor, self.spool)
                .map_err(|error| self.wording.file_lost(name, &error))
        };
        Ok(match layout {
            PostLayout::Short(pieces) => vec![PartDraft::Pieces(pieces)],
            PostLayout::Markdown { text, footer } => self.markdown(load(ANSWER_FILE, text)?, footer),
            PostLayout::Code { before, name, code, after } => self.code(before, name, load(name, code)?, after),
            PostLayout::Attached { pieces, name, text } => {
                let mut drafts = vec![PartDraft::Pieces(pieces)];
                drafts.extend(self.attachment(name, load(name, text)?));
                drafts
            }
            PostLayout::File(file) => {
                let document = load(&file.name, DocumentSource::File(file.content))?;
                vec![self.file(&file.name, self.wording.file_label(&file.name), document)]
            }
        })
    }

    /// An answer as a few messages, or as its beginning and a file.
    fn markdown(&self, document: Document, footer: Option<String>) -> Vec<PartDraft> {
        let max_messages = if self.fallbacks.upload_refusal.is_some() { MAX_INSTEAD_OF_FILE } else { MAX_MESSAGES };
        let mut texts: Vec<String> = markdown::parts(&document.beginning()).take(max_messages + 1).collect();
        let is_whole = texts.len() <= max_messages && !document.has_more();
        let ending = match &self.fallbacks.upload_refusal {
            _ if is_whole => None,
            Some(reason) => {
                texts.truncate(max_messages);
                Some(PartDraft::Pieces(vec![self.wording.rest_left_out(ANSWER_FILE, document.length(), reason)]))
            }
            None => {
                texts.truncate(1);
                Some(self.file(ANSWER_FILE, self.wording.whole_answer(), document))
            }
        };
        let mut drafts: Vec<PartDraft> =
            texts.into_iter().map(|text| PartDraft::Markdown { text, footer: None }).collect();
        if let Some(PartDraft::Markdown { footer: last_footer, .. }) = drafts.last_mut() {
            *last_footer = footer;
        }
        drafts.extend(ending);
        drafts
    }

    /// Code between other pieces. It is never cut silently: what does not fit one message is attached whole.
    fn code(&self, mut pieces: Vec<Piece>, name: &str, document: Document, after: Vec<Piece>) -> Vec<PartDraft> {
        let shown = render::visible(&document.beginning());
        let fits = shown.len() <= SHOWN_BYTES;
        pieces.push(Piece::Code(shown));
        if fits {
            pieces.extend(self.wording.redaction_warning(document.redactions).map(Piece::Note));
        } else {
            pieces.push(self.wording.only_the_beginning(name));
        }
        pieces.extend(after);
        let mut drafts = vec![PartDraft::Pieces(pieces)];
        if !fits {
            drafts.extend(self.attachment(name, document));
        }
        drafts
    }

    /// A text as a file, or from its beginning as messages if Slack has refused the file.
    fn attachment(&self, name: &str, document: Document) -> Vec<PartDraft> {
        let Some(reason) = &self.fallbacks.upload_refusal else {
            return vec![self.file(name, self.wording.file_label(name), document)];
        };
        let mut lead = vec![self.wording.instead_of_file(name, reason)];
        lead.extend(self.wording.redaction_warning(document.redactions).map(Piece::Note));
        let mut drafts = vec![PartDraft::Pieces(lead)];
        let text = document.beginning();
        let mut rest = &*text;
        while !rest.is_empty() && drafts.len() <= MAX_INSTEAD_OF_FILE {
            let (stretch, after) = rest.split_at(stretch_of_code(rest));
            rest = after;
            if !stretch.trim().is_empty() {
                drafts.push(PartDraft::Code(render::visible(stretch)));
            }
        }
        if !rest.is_empty() || document.has_more() {
            drafts.push(PartDraft::Pieces(vec![self.wording.rest_left_out(name, document.length(), reason)]));
        }
        drafts
    }

    fn file(&self, name: &str, mut comment: String, mut document: Document) -> PartDraft {
        if let Some(warning) = self.wording.redaction_warning(document.redactions) {
            comment = format!("{comment}\n{warning}");
        }
        // Slack takes no empty file.
        if document.bytes.is_empty() {
            document.bytes = "\n".into();
        }
        PartDraft::File(PostPart::File { name: self.wording.redactor.text(name).into_owned(), comment, document })
    }

    /// Renders a draft, with blocks or as plain text.
    fn finish(&self, draft: PartDraft, is_plain: bool) -> Vec<PostPart> {
        let redactor = &self.wording.redactor;
        let text_only = |text| PostContent { text, blocks: Vec::new() };
        let content = match draft {
            PartDraft::File(file) => return vec![file],
            PartDraft::Markdown { text, .. } if is_plain => {
                return markdown::plain(&text).into_iter().map(text_only).map(PostPart::Message).collect();
            }
            PartDraft::Markdown { text, footer } => {
                let notification = markdown::notification(&text);
                let mut blocks = vec![SlackMarkdownBlock::new(text).into()];
                blocks.extend(footer.map(|footer| render::note(&footer, redactor)));
                PostContent { text: notification, blocks }
            }
            PartDraft::Code(code) if is_plain => {
                text_only(format!("```\n{}\n```", render::escaped(&code, redactor, SHOWN_BYTES)))
            }
            PartDraft::Code(code) => render::message(&[Piece::Code(code)], redactor),
            PartDraft::Pieces(pieces) if is_plain => render::plain_message(&pieces, redactor, self.plain_style),
            PartDraft::Pieces(pieces) => render::message(&pieces, redactor),
        };
        vec![PostPart::Message(content)]
    }
}

/// How many bytes from the start of `code` fill one message, ending with a line where that wastes little. Never zero.
fn stretch_of_code(code: &str) -> usize {
    let mut size = 0;
    for (at, character) in code.char_indices() {
        size += render::size_as_code(character);
        if size > SHOWN_BYTES {
            let line_end = code[..at].rfind('\n').filter(|newline| *newline > at / 2);
            return line_end.map_or(at, |newline| newline + 1);
        }
    }
    code.len()
}
