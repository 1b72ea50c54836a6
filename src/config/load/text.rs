//! Reads a small text file, however an editor saved it.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::error::Location;
use super::{Error, Result};

const LARGEST_FILE: u64 = 1 << 20;

/// Reads the file's text, with `\n` for line ends and no byte order mark.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let problem = match File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= LARGEST_FILE => return decode(&bytes, path),
        Ok(_) => "this file is over 1 MiB, so it can't be the one that was meant".to_owned(),
        Err(error) if error.kind() == ErrorKind::NotFound => "there is no such file".to_owned(),
        Err(error) => format!("can't read this file: {error}"),
    };
    Err(Error::new(path.display(), problem))
}

fn decode(bytes: &[u8], path: &Path) -> Result<String> {
    // Without a mark, UTF-16 shows in the zero byte of its first character.
    let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [_, 0, ..] => (UTF_16LE, 0),
        [0, _, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let (text, damaged) = encoding.decode_without_bom_handling(&bytes[mark_length..]);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    // An old code page can't be told from another, so its letters are let through only where they mean nothing.
    let is_unreadable =
        |line: &str| line.contains('\0') || damaged && line.contains('\u{fffd}') && !line.trim_start().starts_with('#');
    match text.lines().position(is_unreadable) {
        Some(index) => Err(Location::in_file(path, Some(index + 1))
            .error("this line is in an encoding other than UTF-8 or UTF-16. Save the file as UTF-8.")),
        None => Ok(text),
    }
}

/// Drops the spaces and invisible characters that come along when a text is copied.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}'))
}

/// Trims the text, and drops a pair of quotes, which `docker run --env-file` keeps in the value.
pub fn unquote(text: &str) -> &str {
    const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];
    let text = trim(text);
    for (open, close) in QUOTES {
        if let Some(inside) = text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close))
            && !inside.contains(close)
        {
            return trim(inside);
        }
    }
    text
}
