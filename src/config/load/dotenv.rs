//! Parses a `.env` file.
//!
//! Unlike the dotenv crates, this gives `$` no meaning, so that no secret is mangled, and its errors quote no line.

use std::path::Path;

use super::error::Location;
use super::values::Problem;
use super::{Result, text};
use crate::config::environment::is_variable_name;

/// One `NAME=value` of the file.
pub struct Assignment<'a> {
    pub name: &'a str,
    pub value: String,
    /// The number of the line on which it starts.
    pub line: usize,
}

/// Reads the assignments in the order of the file. `path` is only for errors.
pub fn parse<'a>(text: &'a str, path: &Path) -> Result<Vec<Assignment<'a>>> {
    let mut assignments = Vec::new();
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let line = text::trim(line);
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let location = Location::in_file(path, Some(number));
        let (name, written) = split_at_name(line)
            .ok_or_else(|| location.error("expected NAME=value, or a comment that starts with #"))?;
        let later_lines = lines.by_ref().map(|(line, _)| line);
        let value = value(written, later_lines).map_err(|problem| location.error(format!("{name}: {problem}")))?;
        assignments.push(Assignment { name, value, line: number });
    }
    Ok(assignments)
}

/// Splits a line into the variable's name and what follows the `=`.
fn split_at_name(line: &str) -> Option<(&str, &str)> {
    let (start, written) = line.split_once('=')?;
    match start.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export" | "set", name] if is_variable_name(name) => Some((name, written)),
        _ => None,
    }
}

/// Reads what follows the `=`. A quoted value may go on into `later_lines`.
fn value<'a>(written: &'a str, later_lines: impl Iterator<Item = &'a str>) -> Result<String, Problem> {
    for quote in ['"', '\''] {
        if let Some(first_line) = text::trim(written).strip_prefix(quote) {
            return quoted_value(quote, std::iter::once(first_line).chain(later_lines));
        }
    }
    let starts_comment = |offset: &usize| written[..*offset].ends_with(char::is_whitespace);
    let comment = written.match_indices('#').map(|(offset, _)| offset).find(starts_comment);
    Ok(text::trim(&written[..comment.unwrap_or(written.len())]).to_owned())
}

/// Reads up to the closing `quote`. Only double quotes have escapes.
fn quoted_value<'a>(quote: char, lines: impl Iterator<Item = &'a str>) -> Result<String, Problem> {
    let mut value = String::new();
    for line in lines {
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            let rest = chars.as_str();
            if c == quote {
                let rest = text::trim(rest);
                if !(rest.is_empty() || rest == ";" || rest.starts_with('#')) {
                    return Err("its quote is not closed, or text follows the closing quote".into());
                }
                return Ok(value);
            } else if c == '\\' && quote == '"' && rest.starts_with(['n', '"', '\\', '$']) {
                value.extend(chars.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }));
            } else {
                value.push(c);
            }
        }
        value.push('\n');
    }
    Err("its quote is never closed".into())
}
