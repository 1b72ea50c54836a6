//! Tells from the screen what a program is doing.

use std::ops::Range;

use regex::Regex;

use super::status::{State, Status};
use crate::config::GenericConfig;
use crate::conversation::Time;

/// A program says that it is busy near its composer. Further up, the same words are part of the conversation.
const STATUS_LINES: usize = 12;

/// How to read one program's screen.
pub struct Patterns {
    /// What any program can be given in the config.
    pub basic: GenericConfig,
    /// Whether the program's own [`Status`] is believed.
    pub signals: bool,
    /// Its groups say why the program is trying its model again.
    pub retry: Option<Regex>,
    /// The line that ends an interrupted turn.
    pub interrupted: Option<Regex>,
    /// Its group counts the commands that run in the background.
    pub background: Option<Regex>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Look {
    #[default]
    Busy,
    Asking,
    Ready,
}

/// The screen as last read.
#[derive(Default)]
pub struct Sight {
    pub text: String,
    pub changed: Time,
    pub look: Look,
    /// When it came to look that way.
    pub since: Time,
    /// Where in the text the composer begins, if it is shown. All that follows is footer.
    pub composer: Option<usize>,
    /// Where in the text a request for approval begins, if one is shown.
    pub dialog: Option<usize>,
}

impl Sight {
    /// The text above the composer.
    pub fn conversation(&self) -> &str {
        &self.text[..self.composer.unwrap_or(self.text.len())]
    }

    pub fn dialog_text(&self) -> &str {
        &self.text[self.dialog.unwrap_or(0)..]
    }

    /// The last lines, where a program shows what it is doing.
    pub fn status_lines(&self) -> &str {
        last_lines(&self.text, STATUS_LINES)
    }
}

impl Patterns {
    /// `answered` is the dialog that was answered last. A program that scrolls leaves it on the screen.
    pub fn read(&self, sight: &mut Sight, text: String, status: &Status, answered: Option<&str>, now: Time) {
        if text != sight.text {
            (sight.text, sight.changed) = (text, now);
        }
        let text = &sight.text;
        let composer = self.composer(text);
        let is_past = |dialog: &str| answered.is_some_and(|old| dialog.len() > old.len() && dialog.starts_with(old));
        sight.dialog = (self.basic.approval.as_ref())
            .and_then(|approval| last_match(approval, text))
            .map(|found| line_start(text, found.start))
            .filter(|&start| composer.is_none_or(|composer| composer <= start) && !is_past(&text[start..]));
        sight.composer = composer.filter(|_| sight.dialog.is_none());

        let look = match status.state.filter(|_| self.signals) {
            Some(State::Blocked) => Look::Asking,
            Some(State::Idle | State::Done | State::Error) => Look::Ready,
            // With tasks in the background, "working" may be about them alone.
            Some(State::Working) if status.tasks.is_empty() => Look::Busy,
            None if sight.dialog.is_some() => Look::Asking,
            _ if sight.composer.is_some() && !is_match(&self.basic.busy, sight.status_lines()) => Look::Ready,
            _ => Look::Busy,
        };
        if look != sight.look {
            (sight.look, sight.since) = (look, now);
        }
    }

    fn composer(&self, text: &str) -> Option<usize> {
        if self.basic.prose {
            return last_match(&self.basic.ready, text).map(|found| line_start(text, found.start));
        }
        // A REPL's earlier prompts stay on the screen, and output with no line break runs into the next one.
        let line = line_start(text, text.len());
        last_match(&self.basic.ready, &text[line..]).map(|found| line + found.start)
    }

    /// Whether the line belongs to the program rather than to the conversation.
    pub fn is_furniture(&self, line: &str) -> bool {
        is_match(&self.basic.ignore, line)
    }
}

pub fn is_match(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| last_match(pattern, text).is_some())
}

/// The screen's lines have lost their trailing spaces, but a pattern such as `^> $` may count on one.
fn last_match(pattern: &Regex, text: &str) -> Option<Range<usize>> {
    let last = |text: &str| pattern.find_iter(text).last().map(|found| found.range());
    let padded = last(&format!("{text} ")).map(|found| found.start.min(text.len())..found.end.min(text.len()));
    last(text).into_iter().chain(padded).max_by_key(|found| found.start)
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |index| index + 1)
}

/// The end of `text`, with `count` lines that are not blank.
pub fn last_lines(text: &str, count: usize) -> &str {
    let starts = text.rmatch_indices('\n').map(|(index, _)| &text[index + 1..]);
    starts.filter(|rest| !rest.is_empty() && !rest.starts_with('\n')).nth(count - 1).unwrap_or(text)
}

/// The words of a text, without the spinners, clocks and counters that change while nothing happens.
pub fn gist(text: &str) -> String {
    let words = text.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    words.flat_map(str::chars).filter(|c| c.is_alphabetic()).collect()
}
