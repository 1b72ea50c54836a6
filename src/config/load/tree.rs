//! Settings as they were written, each with the place to blame.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::error::repeatable;
use super::{Error, Result};

#[derive(Clone)]
pub struct Node {
    pub value: Value,
    /// Its dotted key, or its variable's name.
    pub key: String,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Value {
    /// Numbers and booleans too: a variable has only text, and `"16"` means what `16` does.
    Text(String),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

#[derive(Clone)]
pub struct Origin {
    place: String,
    /// What a relative path is relative to.
    pub folder: PathBuf,
}

impl Origin {
    pub fn new(place: &str, folder: &Path) -> Self {
        Self { place: place.to_owned(), folder: folder.to_owned() }
    }

    pub fn in_file(path: &Path, line: Option<usize>) -> Self {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Self::new(&format!("{}{line}", path.display()), path.parent().unwrap_or(path))
    }
}

impl Node {
    pub fn empty(origin: Origin) -> Self {
        Self { value: Value::Table(Vec::new()), key: String::new(), origin }
    }

    pub fn place(&self) -> String {
        let place = &self.origin.place;
        if self.key.is_empty() { place.clone() } else { format!("{place}: {}", self.key) }
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::new(self.place(), problem)
    }

    /// A table's entries. Anything else has none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let entries = if let Value::Table(entries) = &self.value { &entries[..] } else { &[] };
        entries.iter().map(|(name, node)| (name.as_str(), node))
    }

    pub fn expect_table(&self) -> Result<()> {
        match self.value {
            Value::Table(_) => Ok(()),
            _ => Err(self.error(format!("expected a section, which starts with the line [{}]", self.key))),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.entries().find(|(key, _)| *key == name).map(|(_, node)| node)
    }

    /// The value of a key that may be left out.
    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        self.get(name).map(parse).transpose()
    }

    /// A section, which is empty if it was left out.
    pub fn section(&self, name: &str) -> Self {
        let empty = || Self { key: dotted(&self.key, name), ..Self::empty(self.origin.clone()) };
        self.get(name).cloned().unwrap_or_else(empty)
    }

    /// Adds or replaces an entry of a table.
    pub fn set(&mut self, name: &str, node: Self) {
        if let Value::Table(entries) = &mut self.value {
            entries.retain(|(key, _)| key != name);
            entries.push((name.to_owned(), node));
        }
    }
}

fn dotted(parent: &str, name: &str) -> String {
    let name = if repeatable(name) { name } else { "…" };
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}

pub fn parse(text: &str, path: &Path) -> Result<Node> {
    let file = File { path, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
    let table = DeTable::parse(text).map_err(|error| file.syntax_error(text, &error))?;
    Ok(Node { value: file.table(table.get_ref(), ""), ..Node::empty(Origin::in_file(path, None)) })
}

struct File<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
}

impl File<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    fn table(&self, table: &DeTable, key: &str) -> Value {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        let entries = entries.into_iter().map(|(name, value)| {
            (name.get_ref().to_string(), self.node(value.get_ref(), dotted(key, name.get_ref()), name.span().start))
        });
        Value::Table(entries.collect())
    }

    fn node(&self, value: &DeValue, key: String, offset: usize) -> Node {
        let value = match value {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(number) => Value::Text(number.to_string()),
            DeValue::Float(number) => Value::Text(number.to_string()),
            DeValue::Boolean(truth) => Value::Text(truth.to_string()),
            DeValue::Datetime(moment) => Value::Text(moment.to_string()),
            DeValue::Array(items) => Value::List(
                items.iter().map(|item| self.node(item.get_ref(), key.clone(), item.span().start)).collect(),
            ),
            DeValue::Table(table) => self.table(table, &key),
        };
        Node { value, key, origin: Origin::in_file(self.path, Some(self.line(offset))) }
    }

    /// The parser's own rendering would show the line, and any secret on it.
    fn syntax_error(&self, text: &str, error: &toml::de::Error) -> Error {
        let number = error.span().map(|span| self.line(span.start));
        let line = number.and_then(|number| text.lines().nth(number - 1)).unwrap_or_default();
        let (key, value) = line.split_once('=').map_or(("", ""), |(key, value)| (key.trim(), value.trim()));
        let hint = if line.contains(['“', '”', '‘', '’']) {
            " This line has curly quotes. Use straight ones: \"."
        } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
            " This line has a non-breaking or invisible space. Type it again."
        } else if value.starts_with('"') && error.message().contains("escape") {
            " Put text that has backslashes in single quotes: '…'."
        } else if error.message().contains("duplicate") {
            " Each key and each [section] may appear only once."
        } else if !value.is_empty() && !value.contains(['"', '\'']) {
            " Text goes in quotes, as in idle = \"15m\"."
        } else if line.starts_with("```") {
            " Take out the ``` lines that were copied with the text."
        } else if key.is_empty() && line.contains(": ") {
            " This file is TOML, so write key = \"value\"."
        } else {
            ""
        };
        let key = if repeatable(key) { key.to_owned() } else { String::new() };
        let node = Node { key, ..Node::empty(Origin::in_file(self.path, number)) };
        node.error(format!("{}.{hint}", error.message().trim_end().replace('\n', ", ")))
    }
}
