//! What Slack calls people and channels, so that the operator's commands need no token.

use std::collections::BTreeMap;

use rusqlite::Connection;
use url::Url;

use super::columns::run;
use super::{Database, Result};

/// The names that the bot has seen, by id. People have chosen them, so they are text to escape.
#[derive(Debug, Default)]
pub struct Names(BTreeMap<String, String>);

impl Names {
    /// The id under which the workspace's address is kept.
    pub const WORKSPACE: &str = "workspace";

    pub fn get(&self, id: &str) -> Option<&str> {
        self.0.get(id).map(String::as_str)
    }

    /// The ids that have this name, in any case.
    pub fn ids_named(&self, name: &str) -> Vec<&str> {
        let name = name.to_lowercase();
        self.0.iter().filter(|(_, known)| known.to_lowercase() == name).map(|(id, _)| id.as_str()).collect()
    }

    pub fn workspace(&self) -> Option<Url> {
        self.get(Self::WORKSPACE)?.parse().ok()
    }
}

pub(super) fn write_name(db: &Connection, id: &str, name: &str) -> rusqlite::Result<()> {
    run(db, "INSERT OR REPLACE INTO names VALUES (?, ?)", (id, name))
}

impl Database {
    pub fn names(&self) -> Result<Names> {
        Ok(Names(self.all("SELECT id, name FROM names", [], |row| row.try_into())?.into_iter().collect()))
    }
}
