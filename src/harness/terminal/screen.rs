//! A terminal with no window: bytes in, text out, in bounded memory.

use std::num::NonZeroU16;

use vt100::capture::{BasicFormattedCaptureRange, BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

use super::status::ReportedStatus;

/// The height of the screen. It is tall, because a full-screen program forgets whatever does not fit.
pub const ROWS: u16 = 100;
pub const COLUMNS: u16 = 120;
/// How many bytes are kept of what has scrolled off the top. The oldest half goes when it is full.
const SCROLLED_LIMIT: usize = 256 << 10;
/// How many bytes of replies may wait. A program that asks faster than that goes without.
const REPLY_LIMIT: usize = 256;

/// An emulated terminal's screen.
pub struct Screen {
    parser: vt100::Parser<ScreenListener>,
    /// The start of a character. The parser can lose the character that follows one that it got in two pieces.
    partial: Vec<u8>,
    /// Reads ahead of `parser`, to find each [`LongRepeat`].
    look_ahead: vte::Parser,
}

/// A scanner that stops at an order to repeat a character for more than a line. Eight bytes can ask for 65,535 of them.
#[derive(Default)]
struct LongRepeat {
    found: bool,
}

impl vte::Perform for LongRepeat {
    fn csi_dispatch(&mut self, parameters: &vte::Params, intermediates: &[u8], _ignore: bool, action: char) {
        let count = parameters.iter().flatten().next();
        self.found = action == 'b' && intermediates.is_empty() && count.is_some_and(|count| *count > COLUMNS);
    }

    fn terminated(&self) -> bool {
        self.found
    }
}

/// Gathers what the screen itself does not keep: the title, the status, the queries and what has scrolled off.
#[derive(Default)]
struct ScreenListener {
    status: ReportedStatus,
    title: String,
    /// The replies to the program's queries that have not been typed yet.
    replies: String,
    /// The text that has scrolled off the top.
    scrolled: String,
    capture: BasicFormattedCaptureState,
    overflowed: bool,
}

impl Screen {
    pub fn new(rows: u16) -> Self {
        let size = |count| NonZeroU16::new(count).expect("a screen has rows and columns");
        let parser = vt100::Parser::new_with_callbacks(size(rows), size(COLUMNS), 0, ScreenListener::default());
        Self { parser, partial: Vec::new(), look_ahead: vte::Parser::new() }
    }

    /// Takes output that may be split anywhere, and returns the replies to the program's queries.
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        let mut bytes = [&self.partial, bytes].concat();
        let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.partial = bytes.split_off(bytes.len() - unfinished);
        self.draw(&bytes);
        std::mem::take(&mut self.parser.callbacks_mut().replies)
    }

    /// Passes output to the parser, with each [`LongRepeat`] cut to one line.
    fn draw(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let mut repeat = LongRepeat::default();
            let length = self.look_ahead.advance_until_terminated(&mut repeat, bytes).max(1);
            let (read, rest) = bytes.split_at(length);
            if repeat.found {
                // Without its last byte, the order is dropped when the next one begins.
                self.parser.process(&read[..length - 1]);
                self.parser.process(format!("\x1b[{COLUMNS}b").as_bytes());
            } else {
                self.parser.process(read);
            }
            bytes = rest;
        }
    }

    pub fn status(&self) -> &ReportedStatus {
        &self.parser.callbacks().status
    }

    pub fn title(&self) -> &str {
        &self.parser.callbacks().title
    }

    /// Whether the program can tell pasted text from keys.
    pub fn takes_pastes(&self) -> bool {
        self.parser.screen().bracketed_paste()
    }

    /// What a person would see now, with no more than one blank line in a row.
    pub fn visible_text(&self) -> String {
        tidy(self.parser.screen().contents().lines())
    }

    /// What has scrolled off since [`Self::forget_scrolled`], then the screen. Lines that the terminal wrapped are
    /// whole, and none ends in a space. It ends in a line break if the cursor is below it.
    pub fn text(&self) -> String {
        let screen = self.parser.screen();
        let listener = self.parser.callbacks();
        let mut formatted = listener.scrolled.clone();
        let mut capture = listener.capture.clone();
        screen
            .write_contents_formatted_basic(&mut formatted, BasicFormattedCaptureRange::Full(&mut capture))
            .expect("a string takes any text");
        let plain: String = basic_formatted_to_plain(&formatted).collect();
        let mut text = plain.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
        let from_cursor = screen.contents_between(screen.cursor_position().0, 0, screen.size().0.get() - 1, COLUMNS);
        if from_cursor.trim().is_empty() {
            text.push('\n');
        }
        text
    }

    /// Whether [`Self::text`] has lost its beginning.
    pub fn overflowed(&self) -> bool {
        self.parser.callbacks().overflowed
    }

    /// Drops what has scrolled off, so that [`Self::text`] begins with the screen.
    pub fn forget_scrolled(&mut self) {
        let listener = self.parser.callbacks_mut();
        listener.scrolled = String::new();
        listener.capture = BasicFormattedCaptureState::default();
        listener.overflowed = false;
    }
}

/// Joins lines, with no blank one at either end or after another.
pub fn tidy<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let mut lines: Vec<_> = lines.into_iter().map(str::trim_end).collect();
    lines.dedup_by(|line, above| line.is_empty() && above.is_empty());
    lines.join("\n").trim_matches('\n').to_owned()
}

impl ScreenListener {
    fn reply(&mut self, reply: &str) {
        if self.replies.len() < REPLY_LIMIT {
            self.replies.push_str(reply);
        }
    }
}

impl vt100::Callbacks for ScreenListener {
    fn set_window_title(&mut self, _: &mut vt100::Screen, title: &[u8]) {
        self.title = String::from_utf8_lossy(title).into_owned();
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, parameters: &[&[u8]]) {
        match parameters {
            // Claude Code reports its state only to a terminal that says it listens.
            [b"7501", b"?"] => self.reply("\x1b]7501;?\x1b\\"),
            [b"7501", report] => self.status.update(&String::from_utf8_lossy(report)),
            _ => {}
        }
    }

    /// Answers the queries for the cursor's position and the terminal's kind, for which programs wait as they start.
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        match (prefix, parameters, action) {
            (None, [[6]], 'n') => {
                let (row, column) = screen.cursor_position();
                self.reply(&format!("\x1b[{};{}R", row + 1, column + 1));
            }
            (None, [] | [[0]], 'c') => self.reply("\x1b[?62c"),
            _ => {}
        }
    }

    fn on_scroll(&mut self, row: RowContents<'_>, alternate_screen: bool) {
        if alternate_screen {
            return;
        }
        let mut formatted = String::new();
        row.write_formatted_basic(&mut formatted, &mut self.capture).expect("a string takes any text");
        self.scrolled.extend(basic_formatted_to_plain(&formatted));
        if self.scrolled.len() > SCROLLED_LIMIT {
            self.scrolled.drain(..self.scrolled.floor_char_boundary(SCROLLED_LIMIT / 2));
            self.overflowed = true;
        }
    }
}

#[cfg(test)]
mod tests;
