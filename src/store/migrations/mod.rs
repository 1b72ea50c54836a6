//! The formats of the database, and the way from each to the next.

mod format_1;

use std::path::Path;

use rusqlite::Connection;
use rusqlite_migration::{M, Migrations};

use super::{Error, Result};

/// The format that this version writes. SQLite keeps it as the file's `user_version`.
pub(super) const CURRENT_FORMAT: usize = 2;

/// Brings the database in the folder `dir` to the current format, in one transaction.
pub(super) fn upgrade(connection: &mut Connection, dir: &Path) -> Result<()> {
    let dir = dir.to_owned();
    let migrations: [M; CURRENT_FORMAT] = [
        M::up(include_str!("1.sql")),
        M::up_with_hook(include_str!("2.sql"), move |db| Ok(format_1::upgrade(db, &dir)?)),
    ];
    Migrations::from_slice(&migrations).to_latest(connection).map_err(|cause| Error::Migration(Box::new(cause)))
}

/// Lets the operator's commands read a database of an older format through this connection, without changing the file.
pub(super) fn show_as_current(connection: &Connection, format: usize) -> rusqlite::Result<()> {
    match format {
        1 => format_1::show_as_format_2(connection),
        _ => Ok(()),
    }
}
