//! Turns a message into key presses that a program takes for text and nothing else.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::keyboard::{KeyPress, PressEffect};
use crate::conversation::agent::Image;
use crate::harness::translate::escape_command;

/// The most bytes in a message.
const MESSAGE_LIMIT: usize = 1 << 20;
/// The most bytes in a typed line. The kernel silently cuts one at 4,095.
const LINE_LIMIT: usize = 4000;
/// The characters that run a command or switch a mode at the start of a message, in one program or another.
const COMMAND_PREFIXES: [char; 6] = ['!', '/', '#', '&', '$', '?'];

/// How a program reads its input.
#[derive(Clone, Copy)]
pub struct InputStyle {
    /// The program reads natural language, and is no REPL.
    pub prose: bool,
    pub takes_pastes: bool,
    /// The program reads the file that `@path` names, without asking.
    pub reads_mentions: bool,
}

/// A message, ready to be typed.
#[derive(Debug)]
pub struct TypedMessage {
    /// The text as the program will get it.
    pub text: String,
    /// The presses that give it and submit it.
    pub presses: Vec<KeyPress>,
}

/// Works out how to type a message. The error says why it can't be typed.
pub fn message(text: &str, images: &[Image], style: InputStyle) -> Result<TypedMessage, String> {
    if text.len() > MESSAGE_LIMIT {
        return Err(format!("The message is too long for a terminal: the limit is {} MiB.", MESSAGE_LIMIT >> 20));
    }
    let text = printable(text);
    let text = if style.prose { prose(&text, style) } else { code(&text) };
    if text.trim().is_empty() && images.is_empty() {
        return Err("The message has no text to type.".to_owned());
    }
    if !style.takes_pastes && text.lines().any(|line| line.len() > LINE_LIMIT) {
        return Err(format!("The program takes no pasted text, so a line can have at most {LINE_LIMIT} bytes."));
    }
    let submit = |keys: String| KeyPress { keys, wait_for: PressEffect::Prompt, submits: true };
    let mut presses: Vec<_> = images.iter().map(attachment).collect();
    if style.prose || style.takes_pastes {
        // The space after prose keeps Enter from completing the last word, or from being escaped by a backslash.
        let keys = if style.prose { format!("{text} ") } else { text.clone() };
        presses.push(KeyPress::new(if style.takes_pastes { paste(&keys) } else { keys }, PressEffect::Echo));
        presses.push(submit("\r".to_owned()));
    } else {
        presses.extend(text.split('\n').map(|line| submit(format!("{line}\r"))));
    }
    Ok(TypedMessage { text, presses })
}

/// Text that the program takes in one piece. Nothing in it can end the paste.
pub fn paste(text: &str) -> String {
    format!("\x1b[200~{}\x1b[201~", printable(text))
}

/// The press that attaches an image, by pasting its path.
fn attachment(image: &Image) -> KeyPress {
    let path = image.path.to_string_lossy();
    KeyPress::new(
        paste(&if path.contains(' ') { format!("\"{path}\"") } else { path.into_owned() }),
        PressEffect::Image,
    )
}

/// The text without control characters, which a terminal program would take for keys.
fn printable(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    text.chars().filter(|&c| !c.is_control() || c == '\n' || c == '\t').collect()
}

/// Prepares text for an agent, so that no part of it is taken for a command.
fn prose(text: &str, style: InputStyle) -> String {
    let mut text = text.trim().to_owned();
    if !style.takes_pastes {
        // Each line would be a message of its own, and a tab would complete a word.
        text = text.replace(['\n', '\t'], " ");
    }
    if style.reads_mentions {
        text = escape_mentions(&text);
    }
    escape_command(text, &COMMAND_PREFIXES)
}

/// Escapes the `@` before anything like a path. Names such as `@Ana`, and addresses, stay as they are.
fn escape_mentions(text: &str) -> String {
    static MENTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(^|[^[:alnum:]\\])@(\S+)").expect("the pattern is valid"));
    let escaped = MENTION.replace_all(text, |found: &Captures| {
        let name = found[2].trim_end_matches(['.', ',', ':', ';', '!', '?', ')']);
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
        if is_name { found[0].to_owned() } else { format!("{}\\@{}", &found[1], found[2].replace('@', "\\@")) }
    });
    escaped.into_owned()
}

/// Prepares text for a REPL. Slack's backticks come off, and a final indented block gets the blank line that closes it.
fn code(text: &str) -> String {
    let inside = |ticks| text.trim().strip_prefix(ticks)?.strip_suffix(ticks).filter(|code| !code.contains(ticks));
    let text = inside("```").or_else(|| inside("`")).unwrap_or(text);
    let mut code = text.trim_start_matches('\n').trim_end().replace('\t', "    ");
    if code.rsplit_once('\n').is_some_and(|(_, last)| last.starts_with(' ')) {
        code.push('\n');
    }
    if code.starts_with(['!', '/']) {
        code.insert(0, ' ');
    }
    code
}

#[cfg(test)]
mod tests;
