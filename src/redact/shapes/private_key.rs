//! A private key in the PEM format. Code that only names the header and the footer is left alone.

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use super::compile;

pub const START: &str = "-----BEGIN ";
const DASHES: &str = "-----";
const LABEL: &str = "[A-Z0-9 ]*PRIVATE KEY[A-Z0-9 ]*";

static HEADER: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{START}{LABEL}{DASHES}")));
static FOOTER: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{DASHES}END {LABEL}{DASHES}")));
/// Matches base64 with nothing between its lines but spaces and line ends, which may be escaped.
static BARE_LINES: LazyLock<Regex> = LazyLock::new(|| compile(r"^[[:alnum:]+/= \t\r\n\\]*"));

/// The length of the key that `text` begins with, if it begins with one.
pub fn length(text: &[u8]) -> Option<usize> {
    let header = HEADER.find(text)?.len();
    let rest = &text[header..];
    let (body, after_body) = rest.split_at(memmem::find(rest, DASHES.as_bytes()).unwrap_or(rest.len()));
    let bare = BARE_LINES.find(body)?.as_bytes();

    let Some(footer) = FOOTER.find(after_body) else {
        let key = lines_of_cut_key(bare);
        return (longest_line(key) >= 16).then_some(header + key.len());
    };
    // Lines may be quoted or numbered, and an encrypted key has fields. Then only a long line shows that it is a key.
    let shortest_line = if bare.len() == body.len() { 4 } else { 40 };
    (longest_line(body) >= shortest_line).then_some(header + body.len() + footer.len())
}

/// What is left of a key that was cut short: its lines up to the first that could be a word.
fn lines_of_cut_key(bare: &[u8]) -> &[u8] {
    let could_be_a_word = |line: &[u8]| (3..=16).contains(&line.len());
    let lines = bare.split_inclusive(|byte| !is_base64(byte)).take_while(|line| !could_be_a_word(line));
    bare[..lines.map(<[u8]>::len).sum()].trim_ascii_end()
}

/// The length of the longest unbroken stretch of base64.
fn longest_line(text: &[u8]) -> usize {
    text.split(|byte| !is_base64(byte)).map(<[u8]>::len).max().unwrap_or(0)
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(byte)
}
