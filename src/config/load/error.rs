//! What is wrong, where, and what may have been meant.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

/// A mistake in the settings. Its text never holds a secret.
#[derive(Debug, thiserror::Error)]
#[error("{location}: {problem}")]
pub struct Error {
    /// The file, line and key, or the variable.
    pub location: String,
    pub problem: String,
}

impl Error {
    pub(in crate::config) fn new(location: impl Display, problem: impl Display) -> Self {
        Self { location: location.to_string(), problem: problem.to_string() }
    }
}

/// Where a value was written. It is shown as `file:line: key`.
#[derive(Clone)]
pub struct Location {
    /// The file's path, or a word for what else the value came from.
    source: String,
    line: Option<usize>,
    /// The dotted key or the variable's name. It is empty for a whole file.
    pub key: String,
    /// The folder at which a relative path starts.
    pub folder: PathBuf,
}

impl Location {
    pub fn new(source: impl Display, folder: &Path) -> Self {
        Self { source: source.to_string(), line: None, key: String::new(), folder: folder.to_owned() }
    }

    pub fn in_file(path: &Path, line: Option<usize>) -> Self {
        Self { line, ..Self::new(path.display(), path.parent().unwrap_or(path)) }
    }

    pub fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    /// The location of the key `name` in this section.
    pub fn child(&self, name: &str) -> Self {
        let name = if is_safe_to_quote(name) { name } else { "…" };
        let key = if self.key.is_empty() { name.to_owned() } else { format!("{}.{name}", self.key) };
        Self { key, ..self.clone() }
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::new(self, problem)
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if !self.key.is_empty() {
            write!(f, ": {}", self.key)?;
        }
        Ok(())
    }
}

/// Whether an error may repeat something that was typed. A token that was pasted in the wrong place must not be.
pub fn is_safe_to_quote(text: &str) -> bool {
    let has_digits = text.chars().any(|c| c.is_ascii_digit());
    let has_lower_case = text.chars().any(char::is_lowercase);
    let longest = if has_digits && has_lower_case { 12 } else { 32 };
    text.chars().count() <= longest && !text.contains(char::is_control) && !has_slack_token(text)
}

/// Whether `text` may have a Slack token in it.
pub fn has_slack_token(text: &str) -> bool {
    text.contains("xox") || text.contains("xapp-")
}

/// The choice that `typed` is most likely a typo for.
pub fn nearest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const ALIKE_ENOUGH: f64 = 0.6;
    let typed = typed.to_lowercase().replace('-', "_");
    let likeness = |choice: &str| {
        let choice = choice.to_lowercase();
        let likeness = strsim::normalized_damerau_levenshtein(&typed, &choice);
        let one_starts_the_other = typed.len() >= 3 && (choice.starts_with(&typed) || typed.starts_with(&choice));
        if one_starts_the_other { likeness.max(ALIKE_ENOUGH) } else { likeness }
    };
    let scored = choices.into_iter().map(|choice| (likeness(choice), choice));
    scored.filter(|(score, _)| *score >= ALIKE_ENOUGH).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// A sentence with the nearest choice, or else all of them.
pub fn suggestion(typed: &str, choices: &[&str]) -> String {
    match nearest(typed, choices.iter().copied()) {
        Some(choice) => format!("Did you mean `{choice}`?"),
        None => format!("The choices are `{}`.", choices.join("`, `")),
    }
}
