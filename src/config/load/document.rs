//! The parsed config file and the variables that fill it in, with the location of every value.
//!
//! Serde reads TOML's own values, and reports an error or a [`Spanned`] field with the value's span. A variable has no
//! span in the file, so in a [`ConfigDocument`] a span is not a range of bytes: it starts at the index of the value's
//! [`Location`].

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::bindings::{BINDINGS, Binding};
use super::error::Location;
use super::keys::{self, AGENT};
use super::syntax::{self, LineIndex};
use super::values::Scalar;
use super::{ConfigFile, Error, Result, Variables};

/// A section, a list or a text. Numbers and booleans are text too, since a variable has nothing else, and `"16"` means
/// what `16` does.
pub type Value = Spanned<DeValue<'static>>;

/// The config file's values, and those of the variables that stand for keys.
pub struct ConfigDocument<'a> {
    pub variables: &'a Variables,
    /// The file's values alone. Each section that the file leaves out is there, empty.
    pub root: Value,
    /// The value of each bound variable that is set.
    bound: Vec<(&'static Binding, Value)>,
    locations: Locations,
}

impl<'a> ConfigDocument<'a> {
    pub fn parse(file: Option<&ConfigFile>, variables: &'a Variables) -> Result<Self> {
        let mut locations = Locations::default();
        let whole_file = match file {
            Some(file) => Location::in_file(&file.path, None),
            None => Location::new("no config file found", variables.current_folder()),
        };
        let mut table = DeTable::new();
        if let Some(file) = file {
            let lines = LineIndex::of(file);
            table = locations.add_table(&syntax::parse(file, &lines)?, &whole_file, &lines);
        }
        for name in keys::section_names() {
            if !table.contains_key(name) {
                insert(&mut table, name, locations.add(whole_file.child(name), DeValue::Table(DeTable::new())));
            }
        }
        let root = locations.add(whole_file, DeValue::Table(table));

        let mut bound = Vec::new();
        for binding in BINDINGS {
            if let Some(text) = variables.get(binding.variable) {
                bound.push((binding, locations.add(variables.location(binding.variable), text_value(text))));
            }
        }
        Ok(Self { variables, root, bound, locations })
    }

    /// A top-level section, filled in from the variables.
    pub fn section(&self, name: &str) -> Value {
        self.filled_in(self.root.get_ref().get(name).expect("the document has every section"), name)
    }

    /// One agent's section, filled in from the variables that apply to every agent.
    pub fn agent_section(&self, section: &Value) -> Value {
        self.filled_in(section, AGENT)
    }

    fn filled_in(&self, section: &Value, header: &str) -> Value {
        let mut table = section.get_ref().as_table().cloned().unwrap_or_default();
        for (binding, value) in &self.bound {
            if binding.header == header && !binding.is_overruled_by(section) {
                insert(&mut table, binding.key, value.clone());
            }
        }
        Spanned::new(section.span(), DeValue::Table(table))
    }

    /// Reads a top-level section. See [`ConfigDocument::read`].
    pub fn read_section<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.read(&self.section(name))
    }

    /// Reads the keys of `section` that `T` has, and ignores any others.
    pub fn read<T: DeserializeOwned>(&self, section: &Value) -> Result<T> {
        T::deserialize(ValueDeserializer::from(section.clone())).map_err(|error| {
            let span = error.span().unwrap_or(section.span());
            self.locations.0[span.start].error(error.message())
        })
    }

    /// Reads the subsection `name` of `parent`, and gives its location too. A missing one has `T`'s defaults.
    pub fn read_subsection<T: DeserializeOwned + Default>(&self, parent: &Value, name: &str) -> Result<(T, Location)> {
        Ok(match parent.get_ref().get(name) {
            Some(section) => (self.read(section)?, self.location(section).clone()),
            None => (T::default(), self.location(parent).child(name)),
        })
    }

    /// Where a value was written.
    pub fn location<T>(&self, value: &Spanned<T>) -> &Location {
        &self.locations.0[value.span().start]
    }

    /// An error that blames `value`.
    pub fn error<T>(&self, value: &Spanned<T>, problem: impl Display) -> Error {
        self.location(value).error(problem)
    }

    /// Checks the name in a section's header.
    pub fn check_name(&self, name: &str, section: &Value) -> Result<()> {
        if (1..=64).contains(&name.chars().count()) && !name.contains(char::is_control) {
            return Ok(());
        }
        Err(self.error(section, "a name has 1 to 64 characters, on one line"))
    }

    /// See [`Scalar::required`].
    pub fn required<'t>(&self, text: &'t Spanned<Scalar>) -> Result<&'t str> {
        text.get_ref().required().map_err(|problem| self.error(text, problem))
    }

    /// Reads a path. A relative one starts at the folder of the file that it is written in.
    pub fn path(&self, text: &Spanned<Scalar>) -> Result<PathBuf> {
        self.variables.absolute(Path::new(self.required(text)?), self.location(text))
    }
}

/// A section's names and values, in the order of the file. Any other value has none.
pub fn entries(section: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let table = section.get_ref().as_table().into_iter().flatten();
    let mut entries: Vec<_> = table.map(|(name, value)| (name.get_ref().as_ref(), value)).collect();
    entries.sort_by_key(|(_, value)| value.span().start);
    entries.into_iter()
}

/// An empty section whose errors blame `value`.
pub fn empty_section_at<T>(value: &Spanned<T>) -> Value {
    Spanned::new(value.span(), DeValue::Table(DeTable::new()))
}

fn insert(table: &mut DeTable<'static>, name: &str, value: Value) {
    table.insert(Spanned::new(value.span(), name.to_owned().into()), value);
}

fn text_value(text: impl Display) -> DeValue<'static> {
    DeValue::String(text.to_string().into())
}

/// The location of each value of a document. Those of one section are in the order of the file.
#[derive(Default)]
struct Locations(Vec<Location>);

impl Locations {
    fn add(&mut self, location: Location, value: DeValue<'static>) -> Value {
        let index = self.0.len();
        self.0.push(location);
        Spanned::new(index..index, value)
    }

    /// Copies a table that the parser made, and records the location of each value in it.
    fn add_table(&mut self, parsed: &DeTable, parent: &Location, lines: &LineIndex) -> DeTable<'static> {
        let mut entries: Vec<_> = parsed.iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        let mut table = DeTable::new();
        for (name, value) in entries {
            let location = parent.child(name.get_ref()).on_line(lines.number_at(name.span().start));
            insert(&mut table, name.get_ref(), self.add_parsed(value.get_ref(), location, lines));
        }
        table
    }

    fn add_parsed(&mut self, parsed: &DeValue, location: Location, lines: &LineIndex) -> Value {
        let value = match parsed {
            DeValue::String(text) => text_value(text),
            DeValue::Integer(number) => text_value(number),
            DeValue::Float(number) => text_value(number),
            DeValue::Boolean(truth) => text_value(truth),
            DeValue::Datetime(moment) => text_value(moment),
            DeValue::Array(items) => {
                let add_item = |item: &Spanned<DeValue>| {
                    self.add_parsed(item.get_ref(), location.clone().on_line(lines.number_at(item.span().start)), lines)
                };
                DeValue::Array(items.iter().map(add_item).collect())
            }
            DeValue::Table(table) => DeValue::Table(self.add_table(table, &location, lines)),
        };
        self.add(location, value)
    }
}
