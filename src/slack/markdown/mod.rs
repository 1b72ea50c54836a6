//! An agent's Markdown, made safe and cut to fit Slack's messages. Redact it first.

mod outline;
mod split;
#[cfg(test)]
mod tests;

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

pub use self::split::{PartLimits, split};

/// The most Markdown in one message. Slack takes 12,000 characters of it and about 13,000 in all, which leaves a footer
/// over 1,000.
pub const PART_BYTES: usize = 11_900;
/// The most blocks in one message. Slack takes 50, after it has made a block of each heading, rule and table.
pub const PART_BLOCKS: usize = 46;
/// The size that fits a message's `text`, an update's, and a section block.
pub const PLAIN_BYTES: usize = 3000;
const NOTIFICATION_BYTES: usize = 300;
/// How many cells a text's tables may leave out and still be parsed as tables. The parser fills short rows with empty
/// cells, and 3 KB of text can ask for 260,000 of them.
const MAX_MISSING_CELLS: usize = 10_000;

/// An invisible character that keeps Slack from seeing a mention.
const MENTION_BREAK: char = '\u{200b}';
/// The words that notify a whole channel after an `@`.
const EVERYONE: [&str; 3] = ["here", "channel", "everyone"];

/// Makes Markdown [`safe`] and splits it into the texts of `markdown` blocks, one for each message. None is blank.
///
/// The text is read only as far as parts are taken.
pub fn parts(markdown: &str) -> impl Iterator<Item = String> {
    split(markdown, PartLimits { bytes: PART_BYTES, blocks: Some(PART_BLOCKS), size: char::len_utf8 })
}

/// A part as the `text` of one or more messages without blocks, for when Slack refuses it. Already escaped.
pub fn plain(part: &str) -> Vec<String> {
    let size = |c: char| entity(c).map_or(c.len_utf8(), str::len);
    split(part, PartLimits { bytes: PLAIN_BYTES, blocks: None, size }).map(|piece| escape(&piece)).collect()
}

/// The start of a part without its markup, for the `text` beside its block. Already escaped, and never empty.
pub fn notification(part: &str) -> String {
    let mut words = String::new();
    for event in parser(part) {
        match event {
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => words += &text,
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image) => {}
            Event::Start(Tag::List(_)) | Event::End(_) | Event::SoftBreak | Event::HardBreak => words.push(' '),
            _ => {}
        }
    }
    let mut line = single_spaced(&words);
    if line.is_empty() || line.len() > NOTIFICATION_BYTES {
        line.truncate(line.floor_char_boundary(NOTIFICATION_BYTES));
        line.push('…');
    }
    escape(&defuse(&line, |_| false))
}

/// Markdown that notifies nobody, and looks the same.
///
/// Code stays byte for byte, `@channel` in Ruby and `<!DOCTYPE` included, unless it spells out one of Slack's own
/// mentions. Those are defused everywhere, in case Slack disagrees about where code ends.
pub fn safe(markdown: &str) -> String {
    let code = std::cell::LazyCell::new(|| {
        let events = parser(markdown).into_offset_iter();
        let code = events.filter(|(event, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))));
        code.map(|(_, range)| range).collect::<Vec<Range<usize>>>()
    });
    defuse(markdown, |at| code.get(code.partition_point(|range| range.end <= at)).is_some_and(|r| r.contains(&at)))
}

/// Text as mrkdwn that shows it as it is. A text object also needs `verbatim`, or a bare `@here` in it is live.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match entity(c) {
            Some(entity) => escaped.push_str(entity),
            None => escaped.push(c),
        }
    }
    escaped
}

/// The text on one line, with one space between its words.
pub fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn entity(c: char) -> Option<&'static str> {
    match c {
        '&' => Some("&amp;"),
        '<' => Some("&lt;"),
        '>' => Some("&gt;"),
        _ => None,
    }
}

/// Puts [`MENTION_BREAK`] into each mention. A bare one such as `@here` is left alone at the offsets that are
/// `in_code`.
fn defuse(text: &str, in_code: impl Fn(usize) -> bool) -> String {
    let mut defused = String::with_capacity(text.len());
    let mut done = 0;
    for at in memchr::memchr2_iter(b'<', b'@', text.as_bytes()) {
        let sign = &text[at..=at];
        let before = &text[..at];
        let after = &text[at + 1..];
        let is_live = if sign == "<" { opens_mention(after) } else { is_bare_mention(before, after) && !in_code(at) };
        if is_live {
            defused.push_str(&text[done..=at]);
            defused.push(MENTION_BREAK);
            done = at + 1;
        }
    }
    defused + &text[done..]
}

/// Whether the text after a `<` makes it one of Slack's own mentions.
fn opens_mention(after: &str) -> bool {
    match after.as_bytes() {
        [b'@', b'U' | b'W' | b'B', next, ..] => next.is_ascii_uppercase() || next.is_ascii_digit(),
        [b'!', ..] => EVERYONE.iter().chain(&["group", "subteam^"]).any(|word| strip_word(&after[1..], word).is_some()),
        _ => false,
    }
}

/// Whether an `@` between these texts notifies everyone, as in `@here` but not in `ana@here.example` or
/// `example.com/@channel`.
fn is_bare_mention(before: &str, after: &str) -> bool {
    let is_whole = |rest: &str| !rest.starts_with(|c: char| c.is_ascii_alphanumeric());
    !before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && EVERYONE.iter().any(|word| strip_word(after, word).is_some_and(is_whole))
}

/// The rest of a text that begins with the word, in any case.
fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(word.len())?;
    if start.eq_ignore_ascii_case(word) { Some(rest) } else { None }
}

fn parser(markdown: &str) -> Parser<'_> {
    let mut options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    if missing_cells(markdown) <= MAX_MISSING_CELLS {
        options |= Options::ENABLE_TABLES;
    }
    Parser::new_ext(markdown, options)
}

/// Roughly how many cells the rows of the text's tables leave out.
fn missing_cells(markdown: &str) -> usize {
    let mut columns = 0;
    let mut missing = 0;
    for line in markdown.lines().flat_map(|line| line.split('\r')) {
        if line.trim_matches([' ', '\t']).is_empty() {
            columns = 0;
        } else if line.bytes().all(|byte| b" \t\x0b\x0c>|:-".contains(&byte)) {
            // This may be the line below a table's header.
            columns = columns.max(line.split('|').filter(|cell| cell.contains('-')).count());
        }
        if columns > 1 {
            missing += columns.saturating_sub(line.split('|').count());
        }
    }
    missing
}
