//! Whether the database can be read. A write that works says nothing about that, since it touches other pages.

use std::path::Path;

use rusqlite::ErrorCode;
use tracing::{error, info};

use super::{Database, Error};

/// What reading the database has shown of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DatabaseHealth {
    /// No read has failed.
    #[default]
    Sound,
    /// A read has failed for a cause that can pass. This lasts until the whole file has been read without a fault.
    Unreadable,
    /// The content of the file is broken. This lasts until the bot is started again, on a mended file.
    Damaged,
}

/// Whether SQLite says that the file's content is broken.
fn is_corruption(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

/// SQLite's own error, or [`Error::Damaged`] if that is what it means.
pub(super) fn classify(path: &Path, error: rusqlite::Error) -> Error {
    if is_corruption(&error) {
        Error::Damaged { path: path.to_owned(), cause: error.to_string() }
    } else {
        error.into()
    }
}

impl Database {
    /// Follows what reading has shown of the database.
    pub fn health(&self) -> tokio::sync::watch::Receiver<DatabaseHealth> {
        self.health.subscribe()
    }

    /// Makes the faults that `other` meets count for this connection too.
    pub(super) fn share_health(&mut self, other: &Self) {
        self.health = other.health.clone();
    }

    /// Takes note of a read that failed, and gives its error.
    pub(super) fn read_failed(&self, error: rusqlite::Error) -> Error {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};

        // SQLite does not notice damage inside a value.
        let is_garbled = matches!(error, FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..));
        let found =
            if is_garbled || is_corruption(&error) { DatabaseHealth::Damaged } else { DatabaseHealth::Unreadable };
        let error = classify(&self.path, error);
        self.worsen(found, &error);
        error
    }

    /// Takes note of a write that failed, and gives its error. Only damage tells anything about reading.
    pub(super) fn write_failed(&self, error: rusqlite::Error) -> Error {
        let error = classify(&self.path, error);
        if let Error::Damaged { .. } = error {
            self.worsen(DatabaseHealth::Damaged, &error);
        }
        error
    }

    /// Takes note of what a [check](super::check) of the whole file has found.
    pub fn record_check(&self, failure: Option<&Error>) {
        match failure {
            Some(error @ Error::Damaged { .. }) => self.worsen(DatabaseHealth::Damaged, error),
            Some(error) => self.worsen(DatabaseHealth::Unreadable, error),
            None => {
                self.health.send_if_modified(|health| {
                    if *health != DatabaseHealth::Unreadable {
                        return false;
                    }
                    info!("the database can be read again");
                    *health = DatabaseHealth::Sound;
                    true
                });
            }
        }
    }

    /// Sets the health to `found` and logs the cause, unless it is at least that bad already.
    fn worsen(&self, found: DatabaseHealth, cause: &Error) {
        self.health.send_if_modified(|health| {
            let is_worse = found > *health;
            if is_worse {
                error!("the database can't all be read, so some threads may get no answer: {cause}");
                *health = found;
            }
            is_worse
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::{ThreadId, Time, Ts};
    use crate::store::{Change, Flag};

    fn thread() -> ThreadId {
        ThreadId { channel: "C1".into(), root: Ts(1) }
    }

    fn write_well(database: &mut Database) {
        database.commit([Change::Flag(Flag::Probe, Some(Time(1)))].iter()).unwrap();
    }

    #[test]
    fn a_failed_read_counts_until_a_check_passes_and_no_write_hides_it() {
        let mut database = Database::in_memory();
        database.connection.execute("ALTER TABLE threads RENAME TO elsewhere", []).unwrap();
        assert!(database.thread(&thread()).is_err());
        write_well(&mut database);
        assert_eq!(*database.health().borrow(), DatabaseHealth::Unreadable);
        database.record_check(None);
        assert_eq!(*database.health().borrow(), DatabaseHealth::Sound);
    }

    #[test]
    fn a_garbled_thread_is_damage_although_sqlite_finds_none() {
        let mut database = Database::in_memory();
        let sql = "INSERT INTO threads (channel, root, state, opened, unfinished, caught_up, at)
                   VALUES ('C1', 1, '{\"que', 1, 0, 0, 0)";
        database.connection.execute(sql, []).unwrap();
        assert!(database.thread(&thread()).is_err());
        write_well(&mut database);
        database.record_check(database.verify().err().as_ref());
        assert_eq!(*database.health().borrow(), DatabaseHealth::Damaged);
    }

    #[test]
    fn damage_in_an_older_format_is_named_by_the_check_and_by_the_upgrade() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("turnwatch.db");
        let released = rusqlite::Connection::open(&file).unwrap();
        released.execute_batch(concat!(include_str!("migrations/1.sql"), "PRAGMA user_version = 1;")).unwrap();
        drop(released);
        assert_eq!(crate::store::check(dir.path()).unwrap(), Some(0));

        let mut bytes = std::fs::read(&file).unwrap();
        let last_pages = bytes.len() - 4 * 4096;
        bytes[last_pages..].fill(0xa5);
        std::fs::write(&file, bytes).unwrap();
        assert!(matches!(crate::store::check(dir.path()), Err(Error::Damaged { .. })));
        assert!(matches!(Database::open(dir.path()), Err(Error::Damaged { .. })));
    }
}
