//! Reads one value, in any of the ways that people write it.

use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::error::{quoted, suggestion};
use super::tree::{Node, Value};
use super::{Result, Variables, text, variables};

impl Node {
    /// Exactly as it was written.
    pub fn verbatim(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) if text.contains('\0') => Err(self.error("this has a NUL character in it")),
            Value::Text(text) => Ok(text),
            Value::List(_) => Err(self.error("expected one value, not a list")),
            Value::Table(_) => Err(self.error("expected a value, not a section")),
        }
    }

    pub fn text(&self) -> Result<String> {
        self.optional_text()?.ok_or_else(|| self.error("this is empty. Give it a value, or leave it out."))
    }

    /// An empty text is how a channel turns off what it would inherit.
    pub fn optional_text(&self) -> Result<Option<String>> {
        Ok(Some(text::trim(self.verbatim()?).to_owned()).filter(|text| !text.is_empty()))
    }

    /// Complains that the value is not `what`.
    pub fn is_not(&self, what: &str) -> super::Error {
        self.error(format!("{} is not {what}", quoted(self.verbatim().unwrap_or_default())))
    }

    /// A list, in which a lone value is a list of one.
    pub fn list<T>(&self, parse: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        match &self.value {
            Value::List(items) => items.iter().map(parse).collect(),
            _ => Ok(vec![parse(self)?]),
        }
    }

    /// A list of single words, which may also be one text with commas or spaces between them.
    pub fn words<T>(&self, parse: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let split = |item: &Self| {
            let words = item.verbatim()?.split(|c: char| c.is_whitespace() || ",;[]".contains(c));
            let words = words.map(text::unquote).filter(|word| !word.is_empty());
            let node = |word: &str| Self {
                value: Value::Text(word.into()),
                key: item.key.clone(),
                origin: item.origin.clone(),
            };
            words.map(|word| parse(&node(word))).collect::<Result<Vec<_>>>()
        };
        Ok(self.list(split)?.into_iter().flatten().collect())
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.is_not(&format!("known here. {}", suggestion(&text, &names)))
        })
    }

    pub fn boolean(&self) -> Result<bool> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.is_not("true or false")),
        }
    }

    pub fn count<T: TryFrom<u64>>(&self, most: u64) -> Result<T> {
        let text = self.text()?.replace('_', "");
        let number = text.strip_suffix(".0").unwrap_or(&text).parse().ok().filter(|n| (1..=most).contains(n));
        number.and_then(|n| T::try_from(n).ok()).ok_or_else(|| self.is_not(&format!("a whole number from 1 to {most}")))
    }

    pub fn duration(&self, allowed: RangeInclusive<Duration>) -> Result<Duration> {
        // In lower case, because humantime reads "5M" as five months.
        let text = self.text()?.to_lowercase();
        let duration =
            match text.parse::<f64>() {
                Ok(0.0) => Duration::ZERO,
                Ok(n) if n.is_normal() && n > 0.0 => {
                    return Err(self
                        .error(format!("this duration has no unit. Write \"{n}s\", \"{n}m\", \"{n}h\" or \"{n}d\".")));
                }
                _ => humantime::parse_duration(&text)
                    .map_err(|_| self.is_not("a duration such as \"90s\" or \"1h 30m\""))?,
            };
        let (limit, bound) = match duration {
            _ if duration < *allowed.start() => ("at least", allowed.start()),
            _ if duration > *allowed.end() => ("at most", allowed.end()),
            _ => return Ok(duration),
        };
        Err(self.error(format!("this must be {limit} {}", humantime::format_duration(*bound))))
    }

    /// Bytes, with units in powers of 1024 as container engines have them.
    pub fn size(&self, least: u64) -> Result<u64> {
        let text = self.text()?.to_lowercase().replace('_', "");
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let power = ["", "k", "m", "g"]
            .iter()
            .position(|prefix| matches!(unit.strip_prefix(prefix), Some("" | "b" | "ib" | "i")));
        let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(n, power)| n * (1u64 << (10 * power)) as f64);
        match bytes.filter(|bytes| (0.0..=(1u64 << 40) as f64).contains(bytes)).map(|bytes| bytes as u64) {
            Some(bytes) if bytes >= least => Ok(bytes),
            Some(bytes) => Err(self.error(format!("{bytes} bytes is too little. Add a unit, as in \"512 MiB\"."))),
            None => Err(self.is_not("a size such as \"50 MiB\" or \"2 GiB\", up to 1024 GiB")),
        }
    }

    pub fn path(&self, variables: &Variables) -> Result<PathBuf> {
        let path = absolute(Path::new(&self.text()?), &self.origin.folder, variables.home().as_deref());
        path.map_err(|problem| self.error(problem))
    }

    /// A list of arguments, or one text that is split as a shell would.
    pub fn arguments(&self) -> Result<Vec<String>> {
        match &self.value {
            Value::Text(_) => shlex::split(self.verbatim()?).ok_or_else(|| self.error("a quote in this is not closed")),
            _ => self.list(|argument| argument.verbatim().map(str::to_owned)),
        }
    }

    pub fn command(&self) -> Result<Vec<String>> {
        let command = Some(self.arguments()?).filter(|command| command.first().is_some_and(|name| !name.is_empty()));
        command.ok_or_else(|| self.error("expected a program and its arguments, such as [\"opencode\", \"acp\"]"))
    }

    pub fn variable_name(&self) -> Result<String> {
        let name = self.text()?;
        if variables::is_name(&name) { Ok(name) } else { Err(self.is_not("the name of a variable, such as GH_TOKEN")) }
    }

    /// Variables to pass on to agents.
    pub fn passed_variables(&self) -> Result<Vec<String>> {
        self.words(|node| match node.variable_name()? {
            name if super::secrets::names_a_token(&name) => Err(node.error(format!("agents never get {name}"))),
            name => Ok(name),
        })
    }
}

/// `path` from `folder`, with `~` for `home`.
pub fn absolute(path: &Path, folder: &Path, home: Option<&Path>) -> std::result::Result<PathBuf, &'static str> {
    let path = match ["~", "$HOME", "${HOME}"].iter().find_map(|name| path.strip_prefix(name).ok()) {
        Some(rest) => home.ok_or("HOME is not set, so ~ means nothing. Write the whole path.")?.join(rest),
        None if path.to_string_lossy().starts_with(['~', '$']) => {
            return Err("only ~/ is expanded at the start of a path. Write the whole path.");
        }
        None => folder.join(path),
    };
    Ok(path.components().filter(|part| *part != Component::CurDir).collect())
}
