//! The environment, with a `.env` file beneath it.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::error::Location;
use super::{Error, Result, dotenv, text};
use crate::config::Environment;

/// The variables that the bot is set up with, and where each one came from.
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
        let folders = config_file.and_then(Path::parent).into_iter().chain([here.as_path()]);
        // Python's virtual environments are often folders of this name.
        if let Some(path) = folders.map(|folder| folder.join(".env")).find(|path| path.exists() && !path.is_dir()) {
            variables.add_file(&text::read(&path)?, path)?;
        }
        Ok(variables)
    }

    /// Adds the variables of a `.env` file that the environment does not set. Within the file, the last line wins.
    pub fn add_file(&mut self, text: &str, path: PathBuf) -> Result<()> {
        for assignment in dotenv::parse(text, &path)? {
            if self.is_from_file(assignment.name) || self.get(assignment.name).is_none() {
                self.environment.0.insert(assignment.name.to_owned(), assignment.value);
                self.lines.insert(assignment.name.to_owned(), assignment.line);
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

    /// Where `PATH` has this program.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let can_run = |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
        std::env::split_paths(self.get("PATH")?).map(|folder| folder.join(name)).find(can_run)
    }

    /// Where the variable `name` was set.
    pub(in crate::config) fn location(&self, name: &str) -> Location {
        let mut location = match (&self.file, self.lines.get(name)) {
            (Some(path), Some(line)) => Location::in_file(path, Some(*line)),
            _ => Location::new("environment", &self.current_folder),
        };
        location.key = name.to_owned();
        location
    }

    pub(super) fn current_folder(&self) -> &Path {
        &self.current_folder
    }

    pub(in crate::config) fn home(&self) -> Option<PathBuf> {
        self.get("HOME").map(PathBuf::from).or_else(dirs::home_dir)
    }

    /// Makes a path that was written at `location` absolute, with `~` expanded.
    pub(in crate::config) fn absolute(&self, path: &Path, location: &Location) -> Result<PathBuf> {
        resolve(path, &location.folder, self.home()).map_err(|problem| location.error(problem))
    }
}

/// Makes a path that was typed absolute, from the current folder and with `~` expanded.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    resolve(path, &current_folder()?, dirs::home_dir()).map_err(|problem| Error::new(path.display(), problem))
}

fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| Error::new("the current folder", error))
}

/// Joins `path` to `folder`, or to `home` if it starts with `~` or `$HOME`.
fn resolve(path: &Path, folder: &Path, home: Option<PathBuf>) -> Result<PathBuf, &'static str> {
    let path = match ["~", "$HOME", "${HOME}"].iter().find_map(|name| path.strip_prefix(name).ok()) {
        Some(rest) => home.ok_or("HOME is not set, so ~ means nothing. Write the whole path.")?.join(rest),
        None if path.to_string_lossy().starts_with(['~', '$']) => {
            return Err("only ~/ is expanded at the start of a path. Write the whole path.");
        }
        None => folder.join(path),
    };
    Ok(path.components().filter(|part| *part != Component::CurDir).collect())
}
