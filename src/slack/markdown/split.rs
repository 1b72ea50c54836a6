//! Cuts Markdown into parts that each render by themselves.

use super::outline::{Frame, Outline};

/// Slack's limits on tables: rows below the header, and their text in one message.
const TABLE_ROWS: usize = 99;
const TABLE_BYTES: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    /// Nothing for plain text, of which Slack makes neither blocks nor tables.
    pub blocks: Option<usize>,
    /// How many bytes a character takes when it is sent.
    pub size: fn(char) -> usize,
}

pub fn split(text: &str, limits: Limits) -> Vec<String> {
    let splitter = Splitter { text, outline: Outline::of(text), limits };
    let mut parts = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let end = splitter.cut(start);
        parts.extend(splitter.part(start, end));
        start = end;
    }
    parts
}

struct Splitter<'a> {
    text: &'a str,
    outline: Outline,
    limits: Limits,
}

impl Splitter<'_> {
    fn part(&self, start: usize, end: usize) -> Option<String> {
        let mut part = format!("{}{}", self.head(start), &self.text[start..end]);
        if let Some(foot) = self.foot(end) {
            if !part.ends_with('\n') {
                part.push('\n');
            }
            part.push_str(foot);
        }
        let part = part.trim_start_matches(['\r', '\n']).trim_end();
        (!part.is_empty()).then(|| part.to_owned())
    }

    fn open_frame(&self, at: usize) -> Option<&Frame> {
        self.outline.frame_at(at).filter(|frame| frame.body.start <= at && at <= frame.body.end)
    }

    fn head(&self, start: usize) -> &str {
        let head = self.open_frame(start).map_or("", |frame| &frame.head);
        if self.size(head) <= self.limits.bytes / 3 { head } else { "" }
    }

    fn foot(&self, end: usize) -> Option<&str> {
        self.open_frame(end)?.foot.as_deref()
    }

    fn size(&self, text: &str) -> usize {
        text.chars().map(self.limits.size).sum()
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

    /// The furthest that a part from `start` can go within the limits. Always past `start`.
    fn reach(&self, start: usize) -> usize {
        let room = self.limits.bytes - self.size(self.head(start));
        let mut reach = self.advance(start, room);
        let frames = &self.outline.frames[self.outline.frames.partition_point(|frame| frame.whole.end <= start)..];
        let frames = &frames[..frames.partition_point(|frame| frame.whole.start < reach)];
        if reach < self.text.len() {
            let feet = frames.iter().filter_map(|frame| frame.foot.as_deref());
            reach = self.advance(start, room - feet.map(|foot| self.size(foot) + 1).max().unwrap_or(0));
        }
        let Some(most_blocks) = self.limits.blocks else { return reach };

        let later_blocks = &self.outline.slack_blocks[self.outline.slack_blocks.partition_point(|&at| at <= start)..];
        reach = later_blocks.get(most_blocks - 1).map_or(reach, |&at| reach.min(at));
        let mut table_room = TABLE_BYTES - self.head(start).len();
        for table in frames.iter().filter(|frame| frame.foot.is_none()) {
            let from = table.whole.start.max(start);
            if table.whole.end - from > table_room {
                reach = reach.min(self.text.floor_char_boundary(from + table_room));
            }
            table_room = table_room.saturating_sub(table.whole.end - from);
            let first_row = table.body.start.max(start);
            let rows = &self.text[first_row..table.body.end.min(reach).max(first_row)];
            if let Some((newline, _)) = rows.match_indices('\n').nth(TABLE_ROWS - 1) {
                reach = first_row + newline + 1;
            }
        }
        reach
    }

    fn advance(&self, start: usize, room: usize) -> usize {
        let mut used = 0;
        let over = self.text[start..].char_indices().find(|&(_, c)| {
            used += (self.limits.size)(c);
            used > room
        });
        over.map_or(self.text.len(), |(at, _)| start + at)
    }
}
