//! Cuts Markdown into parts that each render by themselves.
//!
//! The text is read a window at a time, and each window starts where a part does. So memory is bounded, the time is
//! linear even where the Markdown parser's is not, and a caller pays only for the parts that it takes.

use super::outline::{FramedBlock, Outline};
use super::{MENTION_BREAK, defuse, safe};

/// How much text a window takes in, in parts of the largest size.
const WINDOW_PARTS: usize = 8;
/// Choosing a cut looks at the part that it ends and at the next, so that much of a window is left for the next one.
const LOOK_AHEAD_PARTS: usize = 2;

/// Slack's limits on tables: rows below the header, and their text in one message.
const TABLE_ROWS: usize = 99;
const TABLE_BYTES: usize = 10_000;

/// What one part may hold.
#[derive(Clone, Copy)]
pub struct PartLimits {
    pub bytes: usize,
    /// How many blocks Slack may make of it. Plain text has no such limit, since Slack makes neither blocks nor tables
    /// of it.
    pub blocks: Option<usize>,
    /// How many bytes a character takes when it is sent. Never fewer than it has in UTF-8.
    pub size: fn(char) -> usize,
}

impl PartLimits {
    /// The most bytes that a character can take. Any `@` may need defusing, since a cut can take it out of its code or
    /// its word.
    fn char_size(&self, c: char) -> usize {
        if c == '@' { 1 + MENTION_BREAK.len_utf8() } else { (self.size)(c) }
    }

    fn text_size(&self, text: &str) -> usize {
        text.chars().map(|c| self.char_size(c)).sum()
    }
}

/// The parts of `text`, each [`safe`] and none blank.
pub fn split(text: &str, limits: PartLimits) -> impl Iterator<Item = String> {
    let mut unread = text;
    let mut left_over = String::new();
    let windows = std::iter::from_fn(move || {
        if unread.is_empty() {
            return None;
        }
        let mut length = unread.ceil_char_boundary(WINDOW_PARTS * limits.bytes);
        // This keeps the two bytes of a CRLF together.
        if unread[length..].starts_with('\n') {
            length += 1;
        }
        let window = prepare(&format!("{left_over}{}", &unread[..length]));
        unread = &unread[length..];
        if window.trim_ascii().is_empty() {
            // It gives no part, so parsing it would only keep the caller waiting for the next.
            left_over.clear();
            return Some(Vec::new());
        }
        let look_ahead = if unread.is_empty() { 0 } else { LOOK_AHEAD_PARTS * limits.bytes };
        let (parts, rest) = Splitter::new(&window, limits).split(look_ahead);
        left_over = rest;
        Some(parts)
    });
    windows.flatten()
}

/// Defuses Slack's own mentions, and ends every line with a line feed. In Markdown a lone carriage return ends one too.
fn prepare(text: &str) -> String {
    let text = defuse(text, |_| true);
    let mut pieces = text.split('\r');
    let mut prepared = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        prepared.push(if piece.starts_with('\n') { '\r' } else { '\n' });
        prepared.push_str(piece);
    }
    prepared
}

/// Cuts one window.
struct Splitter<'a> {
    text: &'a str,
    outline: Outline,
    /// The size of each frame's head.
    head_sizes: Vec<usize>,
    limits: PartLimits,
}

impl<'a> Splitter<'a> {
    fn new(text: &'a str, limits: PartLimits) -> Self {
        let mut outline = Outline::of(text);
        for frame in &mut outline.frames {
            // A head that would crowd out the body is not repeated.
            if limits.text_size(&frame.head) > limits.bytes / 3 {
                frame.head.clear();
            }
        }
        let head_sizes = outline.frames.iter().map(|frame| limits.text_size(&frame.head)).collect();
        Self { text, outline, head_sizes, limits }
    }

    /// The parts that start before the last `look_ahead` bytes, and the rest as a text that reads by itself.
    fn split(&self, look_ahead: usize) -> (Vec<String>, String) {
        let mut parts = Vec::new();
        let mut start = 0;
        while start + look_ahead < self.text.len() {
            // Wherever the cut would be best, a part takes at least one character.
            let end = self.cut(start).max(self.text.ceil_char_boundary(start + 1));
            parts.extend(self.part(start, end));
            start = end;
        }
        (parts, format!("{}{}", self.head(start), &self.text[start..]))
    }

    /// The text between two cuts, with the head and the foot of any frame that they divide. Gives nothing if it is
    /// blank.
    fn part(&self, start: usize, end: usize) -> Option<String> {
        let mut part = format!("{}{}", self.head(start), &self.text[start..end]);
        if let Some(foot) = self.foot(end) {
            if !part.ends_with('\n') {
                part.push('\n');
            }
            part.push_str(foot);
        }
        let part = part.trim_start_matches(['\r', '\n']).trim_end();
        if part.is_empty() { None } else { Some(safe(part)) }
    }

    /// The frame in whose body `at` lies.
    fn open_frame(&self, at: usize) -> Option<&FramedBlock> {
        self.outline.frame_at(at).filter(|frame| frame.body.start <= at && at <= frame.body.end)
    }

    fn head(&self, start: usize) -> &str {
        self.open_frame(start).map_or("", |frame| &frame.head)
    }

    fn head_size(&self, start: usize) -> usize {
        self.open_frame(start).map_or(0, |_| self.head_sizes[self.outline.frames_before(start)])
    }

    fn foot(&self, end: usize) -> Option<&str> {
        self.open_frame(end)?.foot.as_deref()
    }

    /// Where the part that begins at `start` ends.
    fn cut(&self, start: usize) -> usize {
        let reach = self.reach(start);
        if reach == self.text.len() {
            return reach;
        }
        let last = |places: &[usize]| places[..places.partition_point(|&at| at <= reach)].last().copied();
        let next_block = self.outline.blocks.partition_point(|&at| at <= reach);
        let block_end = self.outline.blocks.get(next_block).copied().unwrap_or(self.text.len());
        let is_late = |at: &usize| *at > start + (reach - start) / 2;

        // A block stays whole if it can. One that must be cut anyway may as well fill this part.
        let block =
            last(&self.outline.blocks).filter(|&at| at > start && (is_late(&at) || self.reach(at) >= block_end));
        let after = |separator| self.text[start..reach].rfind(separator).map(|at| start + at + 1);
        let line = after('\n').filter(|&at| is_late(&at) || self.fits_line(at));
        let cut = block
            .or_else(|| last(&self.outline.items).filter(is_late))
            .or(line)
            .or_else(|| after(' ').filter(is_late))
            .unwrap_or(reach);
        self.clear_of_frame_edges(cut).filter(|&at| at > start).unwrap_or(cut)
    }

    /// Whether the line at `start` would fit in a part that began with it.
    fn fits_line(&self, start: usize) -> bool {
        let reach = self.reach(start);
        reach == self.text.len() || self.text[start..reach].contains('\n')
    }

    /// An earlier cut, if this one would leave a frame's head or foot with nothing in between.
    fn clear_of_frame_edges(&self, cut: usize) -> Option<usize> {
        let frame = self.outline.frame_at(cut)?;
        if cut <= frame.body.start {
            Some(frame.whole.start)
        } else if cut >= frame.body.end {
            let last_line = self.text[frame.body.clone()].trim_end_matches('\n').rfind('\n');
            Some(last_line.map_or(frame.whole.start, |newline| frame.body.start + newline + 1))
        } else {
            None
        }
    }

    /// The furthest that a part from `start` can go within the limits. It reads no further than that.
    fn reach(&self, start: usize) -> usize {
        let room = self.limits.bytes - self.head_size(start);
        let mut reach = self.text.floor_char_boundary(start + room);
        if let Some(max_blocks) = self.limits.blocks {
            let blocks = &self.outline.slack_blocks;
            let later_blocks = &blocks[blocks.partition_point(|&at| at <= start)..];
            reach = later_blocks.get(max_blocks - 1).map_or(reach, |&at| reach.min(at));
            reach = self.within_table_limits(start, reach);
        }
        reach = self.within_room(start, reach, room);
        if reach == self.text.len() {
            return reach;
        }
        let feet = self.outline.frames_between(start, reach).iter().filter_map(|frame| frame.foot.as_deref());
        match feet.map(|foot| self.limits.text_size(foot) + 1).max() {
            Some(foot_size) => self.within_room(start, reach, room.saturating_sub(foot_size)),
            None => reach,
        }
    }

    /// `end`, or the earlier place at which the tables since `start` are as large as Slack takes them.
    fn within_table_limits(&self, start: usize, mut end: usize) -> usize {
        let mut room = TABLE_BYTES.saturating_sub(self.head(start).len());
        for table in self.outline.frames_between(start, end).iter().filter(|frame| frame.foot.is_none()) {
            let from = table.whole.start.max(start);
            if table.whole.end - from > room {
                end = end.min(self.text.floor_char_boundary(from + room));
            }
            room = room.saturating_sub(table.whole.end - from);
            let first_row = table.body.start.max(start);
            let rows = &self.text[first_row..table.body.end.min(end).max(first_row)];
            if let Some((newline, _)) = rows.match_indices('\n').nth(TABLE_ROWS - 1) {
                end = first_row + newline + 1;
            }
        }
        end
    }

    /// `end`, or the earlier place at which the text since `start` fills `room`.
    fn within_room(&self, start: usize, end: usize, room: usize) -> usize {
        let mut used = 0;
        let over = self.text[start..end].char_indices().find(|&(_, c)| {
            used += self.limits.char_size(c);
            used > room
        });
        over.map_or(end, |(at, _)| start + at)
    }
}
