//! Parses a config file's TOML, and explains the usual syntax errors.

use toml::de::DeTable;

use super::error::{Location, is_safe_to_quote};
use super::{ConfigFile, Result};

/// Finds the line of a byte in a file.
pub struct LineIndex {
    ends: Vec<usize>,
}

impl LineIndex {
    pub fn of(file: &ConfigFile) -> Self {
        Self { ends: file.text.match_indices('\n').map(|(offset, _)| offset).collect() }
    }

    /// The number of the line that holds this byte, from 1.
    pub fn number_at(&self, offset: usize) -> usize {
        self.ends.partition_point(|end| *end < offset) + 1
    }
}

/// Parses the file. An error leaves out the line's text, which the parser would show with any secret in it.
pub fn parse<'a>(file: &'a ConfigFile, lines: &LineIndex) -> Result<DeTable<'a>> {
    let error = match DeTable::parse(&file.text) {
        Ok(table) => return Ok(table.into_inner()),
        Err(error) => error,
    };
    let number = error.span().map(|span| lines.number_at(span.start));
    let line = number.and_then(|number| file.text.lines().nth(number - 1)).unwrap_or_default();
    let (key, value) = line.split_once('=').unwrap_or_default();
    let mut location = Location::in_file(&file.path, number);
    if is_safe_to_quote(key.trim()) {
        location.key = key.trim().to_owned();
    }
    let mut problem = format!("{}.", error.message().trim_end().replace('\n', ", "));
    if let Some(hint) = hint(error.message(), line, key.trim(), value.trim()) {
        problem = format!("{problem} {hint}");
    }
    Err(location.error(problem))
}

/// How to mend the line, if it has one of the usual mistakes.
fn hint(message: &str, line: &str, key: &str, value: &str) -> Option<&'static str> {
    if line.contains(['“', '”', '‘', '’']) {
        Some("This line has curly quotes. Use straight ones: \".")
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        Some("This line has a non-breaking or invisible space. Type it again.")
    } else if value.starts_with('"') && message.contains("escape") {
        Some("Put text that has backslashes in single quotes: '…'.")
    } else if message.contains("duplicate") {
        Some("Each key and each [section] may appear only once.")
    } else if !value.is_empty() && !value.contains(['"', '\'']) {
        Some("Text goes in quotes, as in idle = \"15m\".")
    } else if line.starts_with("```") {
        Some("Take out the ``` lines that were copied with the text.")
    } else if key.is_empty() && line.contains(": ") {
        Some("This file is TOML, so write key = \"value\".")
    } else {
        None
    }
}
