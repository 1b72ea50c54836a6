//! Where a text can be cut, and what a cut there would break.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

/// A longer first line of a code block is not repeated.
const LONGEST_FENCE: usize = 160;

/// The structure of one text, as byte offsets into it. Its lines end with line feeds, and every list is in order.
#[derive(Default)]
pub struct Outline {
    /// Where each outermost block starts, unless a heading leads it.
    pub blocks: Vec<usize>,
    /// Where each item of a list starts.
    pub items: Vec<usize>,
    /// Where Slack starts a block of its own: at a heading, rule or table, and at the text after one.
    pub slack_blocks: Vec<usize>,
    /// The code blocks and tables, which are called frames here.
    pub frames: Vec<FramedBlock>,
}

/// A code block or a table: lines that mean something else without their head.
pub struct FramedBlock {
    /// All of it, from the start of its first line.
    pub whole: Range<usize>,
    /// Its lines of code, or its rows.
    pub body: Range<usize>,
    /// What a part starts with when it starts in the body.
    pub head: String,
    /// The line that a part ends with when it ends in the body. A table has none.
    pub foot: Option<String>,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let mut outline = Self::default();
        let mut depth = 0;
        let mut after_heading = false;
        let mut text_starts_block = true;
        for (event, range) in super::parser(text).into_offset_iter() {
            if let Event::End(tag) = event {
                depth -= 1;
                text_starts_block |= matches!(tag, TagEnd::Heading(_) | TagEnd::Table);
                continue;
            }
            let start = || line_start(text, range.start);
            let is_heading = matches!(event, Event::Start(Tag::Heading { .. }));
            if depth == 0 && !std::mem::replace(&mut after_heading, is_heading) {
                outline.blocks.push(start());
            }
            if is_heading || matches!(event, Event::Rule | Event::Start(Tag::Table(_))) || text_starts_block {
                outline.slack_blocks.push(start());
                text_starts_block = event == Event::Rule;
            }
            let Event::Start(tag) = event else { continue };
            depth += 1;
            match tag {
                Tag::Item if depth == 2 => outline.items.push(start()),
                Tag::CodeBlock(CodeBlockKind::Fenced(_)) => outline.frames.extend(FramedBlock::code(text, range)),
                Tag::Table(_) => outline.frames.push(FramedBlock::table(text, range)),
                _ => {}
            }
        }
        outline
    }

    /// The frame that a cut at `at` would divide.
    pub fn frame_at(&self, at: usize) -> Option<&FramedBlock> {
        let frame = self.frames.get(self.frames_before(at))?;
        if frame.whole.start < at { Some(frame) } else { None }
    }

    /// How many frames have ended by `at`.
    pub fn frames_before(&self, at: usize) -> usize {
        self.frames.partition_point(|frame| frame.whole.end <= at)
    }

    /// The frames that have text between `start` and `end`.
    pub fn frames_between(&self, start: usize, end: usize) -> &[FramedBlock] {
        let later = &self.frames[self.frames_before(start)..];
        &later[..later.partition_point(|frame| frame.whole.start < end)]
    }
}

impl FramedBlock {
    fn code(text: &str, block: Range<usize>) -> Option<Self> {
        let start = line_start(text, block.start);
        let body_start = line_end(text, block.start).min(block.end);
        let opening = text[block.start..body_start].trim();
        let mark = opening.chars().next()?;
        let fence = &opening[..opening.len() - opening.trim_start_matches(mark).len()];
        let lead = &text[start..block.start];
        if lead.len() + fence.len() > LONGEST_FENCE {
            return None;
        }
        let opening = if lead.len() + opening.len() > LONGEST_FENCE { fence } else { opening };
        let last_line = line_start(text, block.end).max(body_start);
        let is_closed = text[last_line..block.end].trim_start_matches([' ', '\t', '>']).starts_with(fence);
        let indent: String = lead.chars().map(|c| if matches!(c, '>' | '\t') { c } else { ' ' }).collect();
        Some(Self {
            whole: start..block.end,
            body: body_start..if is_closed { last_line } else { block.end },
            head: format!("{}{opening}\n", lead_alone(lead)),
            foot: Some(format!("{indent}{fence}")),
        })
    }

    fn table(text: &str, table: Range<usize>) -> Self {
        let start = line_start(text, table.start);
        let rows = line_end(text, line_end(text, table.start)).min(table.end);
        Self { whole: start..table.end, body: rows..table.end, head: text[start..rows].to_owned(), foot: None }
    }
}

/// What leads a fence when the list around it is in an earlier part. Four spaces would no longer open a code block,
/// so bullets of the same width stand in for them.
fn lead_alone(lead: &str) -> String {
    if lead.len() < 4 || lead.contains(|c| c != ' ') {
        return lead.to_owned();
    }
    "- ".repeat(lead.len() / 2) + &" ".repeat(lead.len() % 2)
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |newline| at + newline + 1)
}
