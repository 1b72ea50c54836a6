//! The keys of a terminal program that has no profile of its own.

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer};

use crate::config::load::values::{self, Problem, Scalar};
use crate::config::load::{ConfigDocument, Result, Value};

/// How to read and drive a terminal program that has no profile of its own.
///
/// The patterns match the screen's text. A list of keys has the bytes that each key press sends.
#[derive(Clone, Debug, Deserialize)]
pub struct GenericConfig {
    /// Matches when the program waits for a prompt.
    #[serde(deserialize_with = "pattern")]
    pub ready: Regex,
    /// Matches while the program works.
    #[serde(default, deserialize_with = "some_pattern")]
    pub busy: Option<Regex>,
    /// Matches when the program asks for an approval.
    #[serde(default, deserialize_with = "some_pattern")]
    pub approval: Option<Regex>,
    /// Matches when a turn has failed.
    #[serde(default, deserialize_with = "some_pattern")]
    pub error: Option<Regex>,
    /// Matches the lines to leave out of an answer, such as the composer and the footer.
    #[serde(default, deserialize_with = "some_pattern")]
    pub ignore: Option<Regex>,
    #[serde(default = "control_c", deserialize_with = "key_presses")]
    pub interrupt_keys: Vec<String>,
    #[serde(default = "y_and_enter", deserialize_with = "key_presses")]
    pub allow_keys: Vec<String>,
    #[serde(default = "n_and_enter", deserialize_with = "key_presses")]
    pub deny_keys: Vec<String>,
    /// Whether the program reads natural language. A REPL does not.
    #[serde(default = "yes", deserialize_with = "values::boolean")]
    pub prose: bool,
}

impl GenericConfig {
    /// Compiles one of the patterns. In it, `^` and `$` match at each line of the screen.
    pub fn pattern(text: &str) -> std::result::Result<Regex, regex::Error> {
        RegexBuilder::new(text).multi_line(true).build()
    }

    /// Reads these keys from an agent's section.
    pub(super) fn read(agent: &Value, document: &ConfigDocument) -> Result<Self> {
        if agent.get_ref().get("ready").is_none() {
            return Err(document.error(
                agent,
                "add profile = \"codex\" or \"claude\", or for another program a pattern for its prompt: ready = '^> '",
            ));
        }
        document.read(agent)
    }
}

fn control_c() -> Vec<String> {
    values::owned(&["\x03"])
}

fn y_and_enter() -> Vec<String> {
    values::owned(&["y", "\r"])
}

fn n_and_enter() -> Vec<String> {
    values::owned(&["n", "\r"])
}

fn yes() -> bool {
    true
}

fn pattern<'de, D: Deserializer<'de>>(value: D) -> Result<Regex, D::Error> {
    values::one(value, Scalar::pattern)
}

fn some_pattern<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Regex>, D::Error> {
    pattern(value).map(Some)
}

fn key_presses<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    values::list(value, key_press)
}

/// The bytes that a named key sends. Any other text is typed as it is.
fn key_press(text: &Scalar) -> Result<String, Problem> {
    let not_a_key = || text.is_not("a key such as \"Esc\", \"Ctrl-C\" or \"y\"");
    let name = text.verbatim().to_lowercase();
    let with_control = ["ctrl-", "ctrl+", "control-", "c-", "^"].iter().find_map(|prefix| name.strip_prefix(prefix));
    match with_control.map(str::as_bytes) {
        Some(&[key @ (b'a'..=b'z' | b'['..=b'_')]) => return Ok(char::from(key & 0x1f).to_string()),
        Some([_, ..]) => return Err(not_a_key()),
        Some([]) | None => {}
    }
    let bytes = match name.as_str() {
        "" => return Err(not_a_key()),
        "esc" | "escape" => "\x1b",
        "enter" | "return" => "\r",
        "tab" => "\t",
        "space" => " ",
        "backspace" => "\x7f",
        "up" => "\x1b[A",
        "down" => "\x1b[B",
        "right" => "\x1b[C",
        "left" => "\x1b[D",
        _ => text.verbatim(),
    };
    Ok(bytes.to_owned())
}
