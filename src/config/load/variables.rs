//! The environment, with a `.env` file beneath it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::tree::{Node, Origin, Value};
use super::{Error, Result, text};
use crate::config::Environment;

#[derive(Clone)]
pub struct Variables {
    pub environment: Environment,
    /// The `.env` file that was read.
    pub file: Option<PathBuf>,
    /// The line of each variable that came from that file.
    lines: BTreeMap<String, usize>,
    current_folder: PathBuf,
}

impl Variables {
    pub fn new(environment: Environment, current_folder: &Path) -> Self {
        Self { environment, file: None, lines: BTreeMap::new(), current_folder: current_folder.to_owned() }
    }

    /// This process's variables, with the `.env` file beside the config file, or else the one in the current folder.
    pub fn beside(config_file: Option<&Path>) -> Result<Self> {
        let here = current_folder()?;
        let mut variables = Self::new(Environment::current(), &here);
        let mut places = config_file.and_then(Path::parent).into_iter().chain([&*here]).map(|at| at.join(".env"));
        // Python's virtual environments are often folders of this name.
        if let Some(path) = places.find(|path| path.exists() && !path.is_dir()) {
            variables.add_file(&text::read(&path)?, path)?;
        }
        Ok(variables)
    }

    pub fn add_file(&mut self, text: &str, path: PathBuf) -> Result<()> {
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let assignment = assignment(line, &mut lines.by_ref().map(|(line, _)| line))
                .map_err(|problem| Error::new(format!("{}:{number}", path.display()), problem))?;
            let Some((name, value)) = assignment else { continue };
            if self.is_from_file(name) || self.get(name).is_none() {
                self.environment.0.insert(name.to_owned(), value);
                self.lines.insert(name.to_owned(), number);
            }
        }
        self.file = Some(path);
        Ok(())
    }

    /// See [`Environment::get`].
    pub fn get(&self, name: &str) -> Option<&str> {
        self.environment.get(name)
    }

    pub fn is_from_file(&self, name: &str) -> bool {
        self.lines.contains_key(name)
    }

    pub(super) fn node(&self, name: &str) -> Option<Node> {
        let origin = match self.file.as_ref().zip(self.lines.get(name)) {
            Some((path, line)) => Origin::in_file(path, Some(*line)),
            None => Origin::new("environment", &self.current_folder),
        };
        Some(Node { value: Value::Text(self.get(name)?.to_owned()), key: name.to_owned(), origin })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.current_folder
    }

    pub(super) fn home(&self) -> Option<PathBuf> {
        self.get("HOME").map(PathBuf::from).or_else(dirs::home_dir)
    }

    /// Where `PATH` has this program.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let runnable = |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
        std::env::split_paths(self.get("PATH")?).map(|folder| folder.join(name)).find(runnable)
    }
}

pub fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| Error::new("the current folder", error))
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// One line of a `.env` file. A quoted value may go on into `more`. `$` means nothing, so no secret is mangled.
fn assignment<'a>(
    line: &'a str,
    more: &mut dyn Iterator<Item = &'a str>,
) -> std::result::Result<Option<(&'a str, String)>, String> {
    let line = text::trim(line);
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let malformed = "expected NAME=value, or a comment that starts with #";
    let (name, written) = line.split_once('=').ok_or(malformed)?;
    let name = match name.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export" | "set", name] if is_name(name) => name,
        _ => return Err(malformed.to_owned()),
    };
    let value = match text::trim(written).split_at_checked(1) {
        Some(("\"", rest)) => quoted_value('"', rest, more),
        Some(("'", rest)) => quoted_value('\'', rest, more),
        _ => {
            let starts_comment = |at: &usize| written[..*at].ends_with(char::is_whitespace);
            let end = written.match_indices('#').map(|(at, _)| at).find(starts_comment);
            Ok(text::trim(&written[..end.unwrap_or(written.len())]).to_owned())
        }
    };
    value.map(|value| Some((name, value))).map_err(|problem| format!("{name}: {problem}"))
}

fn quoted_value<'a>(
    quote: char,
    first_line: &'a str,
    more: &mut dyn Iterator<Item = &'a str>,
) -> std::result::Result<String, &'static str> {
    let mut value = String::new();
    for line in std::iter::once(first_line).chain(more) {
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            if c == quote {
                let rest = text::trim(chars.as_str());
                let ends = rest.is_empty() || rest == ";" || rest.starts_with('#');
                return ends.then_some(value).ok_or("its quote is not closed, or text follows the closing quote");
            }
            match (c, quote, chars.clone().next()) {
                ('\\', '"', Some(escaped @ ('n' | '"' | '\\' | '$'))) => {
                    value.push(if escaped == 'n' { '\n' } else { escaped });
                    chars.next();
                }
                _ => value.push(c),
            }
        }
        value.push('\n');
    }
    Err("its quote is never closed")
}
