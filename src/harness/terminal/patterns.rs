//! Tells from the screen what a program is doing.

use std::ops::Range;

use regex::Regex;
use tokio::time::Instant;

use super::status::{ReportedState, ReportedStatus};
use crate::config::GenericConfig;

/// How near its composer a program says that it is busy. Further up, the same words are part of the conversation.
const STATUS_LINES: usize = 12;

/// How to read one program's screen.
pub struct ScreenPatterns {
    /// What any program can be given in the config.
    pub basic: GenericConfig,
    /// The program reports its own state, and that is believed.
    pub reports_status: bool,
    /// Matches a retry. Its groups say why the program is trying its model again.
    pub retry: Option<Regex>,
    /// Matches the line that ends an interrupted run.
    pub interrupted: Option<Regex>,
    /// Matches the count of the commands that run in the background, in its first group.
    pub background: Option<Regex>,
}

/// What a program seems to be doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appearance {
    Busy,
    Asking,
    Ready,
}

/// The screen as last read.
pub struct ScreenReading {
    pub text: String,
    /// When the text last changed.
    pub changed_at: Instant,
    pub appearance: Appearance,
    /// When the appearance last changed.
    pub appearance_since: Instant,
    /// Where in the text the composer begins, if it is shown. That is the box into which a person types, and all that
    /// follows it is footer.
    pub composer: Option<usize>,
    /// Where in the text a dialog begins that asks for approval, if one is shown.
    pub dialog: Option<usize>,
}

impl ScreenReading {
    /// The screen of a program that has just been started.
    pub fn blank(now: Instant) -> Self {
        Self {
            text: String::new(),
            changed_at: now,
            appearance: Appearance::Busy,
            appearance_since: now,
            composer: None,
            dialog: None,
        }
    }

    /// The text above the composer.
    pub fn conversation(&self) -> &str {
        &self.text[..self.composer.unwrap_or(self.text.len())]
    }

    /// The dialog or, if no pattern has found one, the whole text.
    pub fn dialog_text(&self) -> &str {
        &self.text[self.dialog.unwrap_or(0)..]
    }

    /// The last lines, where a program shows what it is doing.
    pub fn status_lines(&self) -> &str {
        last_lines(&self.text, STATUS_LINES)
    }

    /// Whether a prompt could be typed now.
    pub fn is_at_composer(&self) -> bool {
        self.appearance == Appearance::Ready && self.composer.is_some()
    }
}

impl ScreenPatterns {
    /// Brings `reading` up to date with the screen's `text`.
    ///
    /// `answered` is the dialog that was answered last. A program that scrolls leaves it on the screen.
    pub fn read(
        &self,
        reading: &mut ScreenReading,
        text: String,
        status: &ReportedStatus,
        answered: Option<&str>,
        now: Instant,
    ) {
        if text != reading.text {
            reading.text = text;
            reading.changed_at = now;
        }
        let composer = self.find_composer(&reading.text);
        reading.dialog = self.find_dialog(&reading.text, composer, answered);
        reading.composer = if reading.dialog.is_none() { composer } else { None };

        let appearance = match self.trusted_state(status) {
            Some(ReportedState::Blocked) => Appearance::Asking,
            Some(ReportedState::Idle | ReportedState::Done | ReportedState::Error) => Appearance::Ready,
            // With tasks in the background, "working" may be about them alone.
            Some(ReportedState::Working) if status.tasks.is_empty() => Appearance::Busy,
            None if reading.dialog.is_some() => Appearance::Asking,
            _ if reading.composer.is_some() && !self.shows_busy(reading) => Appearance::Ready,
            _ => Appearance::Busy,
        };
        if appearance != reading.appearance {
            reading.appearance = appearance;
            reading.appearance_since = now;
        }
    }

    /// The state that the program reports, if it is one whose reports are believed.
    pub fn trusted_state(&self, status: &ReportedStatus) -> Option<ReportedState> {
        if self.reports_status { status.state } else { None }
    }

    /// Whether the status lines say that the program is busy.
    pub fn shows_busy(&self, reading: &ScreenReading) -> bool {
        is_match(&self.basic.busy, reading.status_lines())
    }

    /// Whether the line belongs to the program's interface rather than to the conversation.
    pub fn is_ignored(&self, line: &str) -> bool {
        is_match(&self.basic.ignore, line)
    }

    fn find_composer(&self, text: &str) -> Option<usize> {
        if self.basic.prose {
            return last_match(&self.basic.ready, text).map(|found| line_start(text, found.start));
        }
        // A REPL's earlier prompts stay on the screen, and output with no line break runs into the next one.
        let line = line_start(text, text.len());
        last_match(&self.basic.ready, &text[line..]).map(|found| line + found.start)
    }

    fn find_dialog(&self, text: &str, composer: Option<usize>, answered: Option<&str>) -> Option<usize> {
        let start = line_start(text, last_match(self.basic.approval.as_ref()?, text)?.start);
        let dialog = &text[start..];
        let is_above_composer = composer.is_some_and(|composer| composer > start);
        let is_answered = answered.is_some_and(|old| dialog.len() > old.len() && dialog.starts_with(old));
        if is_above_composer || is_answered { None } else { Some(start) }
    }
}

/// Whether there is a pattern, and it matches.
pub fn is_match(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| last_match(pattern, text).is_some())
}

/// Finds the last match. The screen's lines have lost their trailing spaces, but a pattern such as `^> $` may count on
/// one, so the text is also tried with a space after it.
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

/// The [`gist`] of what is on the screen, and since when it has been that.
pub struct StandingText {
    pub gist: String,
    pub since: Instant,
}
