//! Finds on the screen what a program has written since it was last given a prompt, and what that amounts to.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::patterns::{ScreenPatterns, ScreenReading, gist, is_match};
use super::screen::{COLUMNS, tidy};
use super::status::ReportedState;
use crate::conversation::agent::RunEnd;

/// The most characters of an error that are quoted.
const ERROR_LIMIT: usize = 2000;
const CLIPPED: &str = "[The beginning has scrolled out of the terminal.]";
/// What programs draw before a message.
const BULLETS: [char; 8] = ['•', '●', '⏺', '✦', '■', '∷', '✕', '⎿'];

/// What is needed to find a run's output on the screen.
pub struct RunAnchor {
    /// The prompt as it was typed. It is empty if the program set to work by itself.
    pub prompt: String,
    /// The conversation as it stood before.
    pub before: String,
}

/// What a run has put on the screen.
pub struct RunOutput<'a> {
    patterns: &'a ScreenPatterns,
    whole: Vec<&'a str>,
    /// The same without the lines of the program's interface.
    lines: Vec<&'a str>,
    is_clipped: bool,
}

/// How a run ended, as far as the screen tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScreenVerdict {
    pub end: RunEnd,
    /// What came before an error. Only a pattern says that the run failed, so this may be an answer.
    pub before_error: Option<String>,
}

/// The lines on the screen that belong to a run.
struct RunLines<'a> {
    lines: Vec<&'a str>,
    /// The first of them have scrolled away.
    is_clipped: bool,
}

impl RunAnchor {
    /// What the run has written so far. `overflowed` says that the screen's text has lost its beginning.
    pub fn output<'a>(
        &self,
        reading: &'a ScreenReading,
        overflowed: bool,
        patterns: &'a ScreenPatterns,
    ) -> RunOutput<'a> {
        let all: Vec<_> = reading.conversation().lines().collect();
        let RunLines { lines: whole, is_clipped } = if patterns.basic.prose {
            self.after_echo(&all)
        } else if overflowed {
            RunLines { lines: all, is_clipped: true }
        } else {
            RunLines { lines: self.appended(&all), is_clipped: false }
        };
        let lines = whole.iter().copied().filter(|line| !patterns.is_ignored(line)).collect();
        RunOutput { patterns, whole, lines, is_clipped }
    }

    /// The lines that a REPL has added, without its echo of each line that was typed.
    fn appended<'a>(&self, lines: &[&'a str]) -> Vec<&'a str> {
        let old = lines.iter().zip(self.before.lines()).take_while(|(line, old)| *line == old).count();
        let mut typed = self.prompt.split('\n').map(str::trim).peekable();
        let is_echo =
            |line: &str, typed: &str| line.ends_with(typed) && (!typed.is_empty() || letters(line).is_empty());
        lines[old..].iter().copied().filter(|line| typed.next_if(|typed| is_echo(line, typed)).is_none()).collect()
    }

    /// The lines after the prompt's echo. A full-screen program moves and redraws earlier runs, so nothing else shows
    /// where this one begins.
    fn after_echo<'a>(&self, lines: &[&'a str]) -> RunLines<'a> {
        let prompt = letters(&self.prompt);
        let plain: Vec<_> = lines.iter().map(|line| letters(line)).collect();
        let mut echoes = spellings(&prompt, &plain).into_iter().rev();
        if let Some(last) = echoes.next() {
            // An answer may do no more than repeat the prompt.
            let marker = |index: usize| lines[index].trim_start().chars().next();
            let repeated = echoes.next().filter(|echo| {
                marker(echo.start) != marker(last.start)
                    && plain.iter().take(last.start).skip(echo.end).all(String::is_empty)
            });
            return RunLines { lines: lines[repeated.unwrap_or(last).end..].to_vec(), is_clipped: false };
        }
        let old: HashSet<_> = self.before.lines().collect();
        let known = |index: &usize| old.contains(lines[*index]) || prompt.contains(&plain[*index]);
        let start = (0..lines.len()).take_while(known).count();
        let is_clipped =
            start < lines.len() && !self.before.trim().is_empty() && plain[..start].iter().all(String::is_empty);
        RunLines { lines: lines[start..].to_vec(), is_clipped }
    }
}

/// Letters and digits alone, which is what survives a program's markers, borders and wrapping.
pub fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Each run of lines that spells out `text`, in order. None starts or ends with an empty line.
fn spellings(text: &str, lines: &[String]) -> Vec<Range<usize>> {
    // Which line starts, and which ends, at an offset in all of the lines together.
    let mut starts = HashMap::new();
    let mut ends = HashMap::new();
    let mut offset = 0;
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
        starts.insert(offset, index);
        offset += line.len();
        ends.insert(offset, index + 1);
    }
    let found = occurrences(text.as_bytes(), lines.concat().as_bytes());
    found.into_iter().filter_map(|at| Some(*starts.get(&at)?..*ends.get(&(at + text.len()))?)).collect()
}

/// Every offset at which `needle` is in `haystack`, overlaps included. This is Knuth, Morris and Pratt's search, whose
/// time is linear also on a screen of equal lines.
fn occurrences(needle: &[u8], haystack: &[u8]) -> Vec<usize> {
    if needle.is_empty() {
        return Vec::new();
    }
    // For each prefix of the needle, the longest shorter one that it ends with.
    let mut borders = vec![0; needle.len()];
    let extend = |borders: &[usize], mut matched: usize, byte: u8| {
        while matched > 0 && needle.get(matched) != Some(&byte) {
            matched = borders[matched - 1];
        }
        matched + usize::from(needle[matched] == byte)
    };
    for at in 1..needle.len() {
        borders[at] = extend(&borders, borders[at - 1], needle[at]);
    }
    let mut found = Vec::new();
    let mut matched = 0;
    for (at, byte) in haystack.iter().enumerate() {
        matched = extend(&borders, matched, *byte);
        if matched == needle.len() {
            found.push(at + 1 - matched);
        }
    }
    found
}

impl RunOutput<'_> {
    /// All of the output, with the lines of the program's interface.
    pub fn whole(&self) -> String {
        tidy(self.whole.iter().copied())
    }

    /// A hash that changes when the run gets somewhere, and not when a spinner turns or a clock ticks. It is `None`
    /// before any output.
    pub fn fingerprint(&self) -> Option<u64> {
        let is_content =
            |line: &&str| line.contains(char::is_alphanumeric) && !is_match(&self.patterns.basic.busy, line);
        let gists: Vec<_> = self.lines.iter().copied().filter(is_content).map(gist).collect();
        if gists.is_empty() {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        gists.hash(&mut hasher);
        Some(hasher.finish())
    }

    /// How the run ended, if it has. `state` is what the program says, and it outranks the screen.
    pub fn verdict(&self, state: Option<ReportedState>) -> ScreenVerdict {
        let plain = |end| ScreenVerdict { end, before_error: None };
        let end = self.lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
        let lines = &self.lines[..end];
        let paragraph = lines.iter().rposition(|line| line.is_empty()).map_or(0, |blank| blank + 1);
        let is_error = |line: &&str| is_match(&self.patterns.basic.error, line);
        let interrupted = lines[paragraph..].iter().any(|line| is_match(&self.patterns.interrupted, line));
        match state {
            Some(ReportedState::Error) => plain(match lines.iter().rposition(is_error) {
                Some(start) => RunEnd::Failed(error_text(&lines[start..])),
                None => RunEnd::Silent,
            }),
            Some(ReportedState::Done) => plain(self.answer(lines).map_or(RunEnd::Silent, RunEnd::Answered)),
            _ if interrupted => plain(RunEnd::Interrupted),
            // An error that the program went on from is part of the answer.
            _ => match lines[paragraph..].iter().position(is_error).map(|start| lines.split_at(paragraph + start)) {
                Some((before, rest)) => {
                    ScreenVerdict { end: RunEnd::Failed(error_text(rest)), before_error: self.answer(before) }
                }
                None => plain(self.answer(lines).map_or(RunEnd::Silent, RunEnd::Answered)),
            },
        }
    }

    /// The answer in these lines, as Markdown.
    fn answer(&self, lines: &[&str]) -> Option<String> {
        let text = if self.patterns.basic.prose {
            tidy(without_bullets(lines))
        } else {
            lines.join("\n").trim_matches('\n').to_owned()
        };
        if text.is_empty() {
            return None;
        }
        let text = if self.patterns.basic.prose { text } else { fenced(&text) };
        Some(if self.is_clipped { format!("{CLIPPED}\n\n{text}") } else { text })
    }
}

/// Takes off the bullet before each message, and the indentation that hangs under it.
fn without_bullets<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let mut plain = Vec::new();
    let mut is_under_bullet = false;
    for &line in lines {
        if let Some(rest) = line.strip_prefix(BULLETS).and_then(|rest| rest.strip_prefix(' ')) {
            is_under_bullet = true;
            plain.push(rest);
        } else if is_under_bullet {
            plain.push(line.strip_prefix("  ").unwrap_or(line));
        } else {
            plain.push(line);
        }
    }
    plain
}

/// Puts code in a Markdown fence that is longer than any run of backticks in it.
fn fenced(code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{code}\n{fence}")
}

/// The paragraph that `lines` begin with, with the lines that the program wrapped joined again.
fn error_text(lines: &[&str]) -> String {
    let width = |text: &str| text.chars().count();
    let mut text = lines[0].trim_start().trim_start_matches(BULLETS).trim_start().to_owned();
    for pair in lines.windows(2).take_while(|pair| !pair[1].is_empty()) {
        let above = pair[0];
        let line = pair[1].trim_start();
        let last_word = above.rsplit(' ').next().unwrap_or("");
        let first_word = line.split(' ').next().unwrap_or("");
        // Programs keep a margin of a few columns.
        let room = usize::from(COLUMNS).checked_sub(width(above)).map(|room| room.saturating_sub(4));
        if room.is_none_or(|room| width(first_word) < room) {
            text.extend(["\n", pair[1]]);
        } else {
            let split_word = (width(last_word) > 1 && last_word.ends_with(['-', '/'])) || width(last_word) > 100;
            text.extend([if split_word { "" } else { " " }, line]);
        }
    }
    without_middle(text)
}

/// Cuts an error to [`ERROR_LIMIT`]. The cause comes first in a message and last in a traceback, so both ends stay.
fn without_middle(error: String) -> String {
    let characters: Vec<_> = error.chars().collect();
    if characters.len() <= ERROR_LIMIT {
        return error;
    }
    let head = &characters[..ERROR_LIMIT / 2];
    let tail = &characters[characters.len() - (ERROR_LIMIT / 2 - 1)..];
    head.iter().chain(&['…']).chain(tail).collect()
}

#[cfg(test)]
mod tests;
