//! Writes a command's result to standard output.

use std::io::{ErrorKind, Write};

use anyhow::Context;
use serde_json::Value;

use crate::conversation::Time;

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
