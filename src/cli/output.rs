//! Formats a command's result, and writes it to standard output.

use std::io::{ErrorKind, Write};

use anyhow::Context;
use serde_json::Value;

use crate::conversation::{ThreadId, Time};
use crate::slack::inbound::permalink;
use crate::store::Names;

/// Writes to standard output. A reader that has had enough, such as `head`, is no failure.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut output = std::io::stdout().lock();
    match output.write_all(text.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("can't write to standard output"),
    }
}

/// Prints indented JSON.
pub fn print_json(value: &Value) -> anyhow::Result<()> {
    print(format!("{value:#}\n"))
}

/// A time in RFC 3339's form, in UTC and to the second.
pub fn format_time(time: Time) -> String {
    let time = chrono::DateTime::from_timestamp_millis(time.0).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// Someone else's text as one line that can't drive a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'), " ")
}

/// Lays out lines with equally many cells as columns. All columns but the first are aligned to the right.
pub fn table(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..lines.first().map_or(0, Vec::len)).map(width));
    let mut text = String::new();
    for line in lines {
        for (column, (cell, width)) in line.iter().zip(&widths).enumerate() {
            text += &if column == 0 { format!("{cell:<width$}") } else { format!("  {cell:>width$}") };
        }
        text.push('\n');
    }
    text
}

/// What a person or a channel is called, with its id.
pub fn named(id: &str, names: &Names) -> String {
    printable(&names.get(id).map_or_else(|| id.to_owned(), |name| format!("{name} ({id})")))
}

/// A thread's address in Slack, if the bot has ever been told the workspace's.
pub fn link(thread: &ThreadId, names: &Names) -> Option<String> {
    Some(permalink(&names.workspace()?, thread, thread.root))
}
