//! What is wrong, where, and what may have been meant.

use std::fmt::Display;

/// A mistake in the settings. Its text never holds a secret.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    /// The file, line and key, or the variable.
    pub place: String,
    pub problem: String,
}

impl Error {
    pub(super) fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// Whether something that was typed can be repeated. A token pasted in the wrong place must not be.
pub fn repeatable(text: &str) -> bool {
    let digits = text.chars().any(|c| c.is_ascii_digit());
    let lower_case = text.chars().any(char::is_lowercase);
    let longest = if digits && lower_case { 12 } else { 32 };
    text.chars().count() <= longest && !text.contains(char::is_control) && !is_slack_token(text)
}

pub fn is_slack_token(text: &str) -> bool {
    text.contains("xox") || text.contains("xapp-")
}

/// `text` in quotes, unless it could be a secret.
pub fn quoted(text: &str) -> String {
    if repeatable(text) { format!("\"{text}\"") } else { "this value".to_owned() }
}

/// The choice that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase().replace('-', "_");
    let likeness = |choice: &str| {
        let choice = choice.to_lowercase();
        let shortened = typed.len() >= 3 && (choice.starts_with(&typed) || typed.starts_with(&choice));
        strsim::normalized_damerau_levenshtein(&typed, &choice).max(if shortened { 0.6 } else { 0.0 })
    };
    let scored = choices.into_iter().map(|choice| (likeness(choice), choice));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// A sentence with the nearest choice, or else all of them.
pub fn suggestion(typed: &str, choices: &[&str]) -> String {
    match nearest(typed, choices.iter().copied()) {
        Some(choice) => format!("Did you mean `{choice}`?"),
        None => format!("The choices are `{}`.", choices.join("`, `")),
    }
}
