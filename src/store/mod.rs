//! What the bot keeps on disk: threads, their history and the outbox in SQLite, and the outbox's files in the spool.
//!
//! The running bot uses a [`Store`]. It writes by committing a [`Change`], and reads through the methods of
//! [`Database`]. The operator's commands open a read-only [`Database`] of their own.

mod alerts;
mod change;
mod columns;
mod database;
mod flags;
mod health;
mod history;
mod identity;
mod lock;
mod migrations;
mod names;
mod outbox;
mod queries;
mod retention;
mod schedules;
mod spending;
pub mod spool;
mod state;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};

pub use change::{Applied, Change, Durability, ThreadChange};
pub use database::Database;
pub use flags::{Flag, SlackCheckpoint};
pub use health::DatabaseHealth;
pub use history::{HistoryEntry, HistoryItem, ThreadFilter, ThreadSummary};
pub use identity::BotIdentity;
pub use lock::{Lock, LockHolder};
pub use names::Names;
pub use outbox::{DeliveryProgress, Fallbacks, OutboxRow, ParkedRow, RowStatus, UnreadableRow};
pub use queries::RecentThread;
pub use retention::{QuietThread, RetentionAction};
pub use spending::{Grouping, TurnSpending};
pub use state::StoredThread;
pub use writer::Store;

/// Why the store could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error("can't use {}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("another turnwatch is using {}. Stop it, or give this one a `storage.dir` of its own", .0.display())]
    InUse(PathBuf),
    #[error("{} is from a newer version of turnwatch (format {found}; this one reads up to {known}). Upgrade turnwatch, or restore a backup", path.display())]
    Newer { path: PathBuf, found: usize, known: usize },
    #[error("{} is empty. Restore a backup, or start the bot to begin afresh", .0.display())]
    Empty(PathBuf),
    #[error("there is no database at {}: the bot has not run with this `storage.dir` yet", .0.display())]
    Missing(PathBuf),
    #[error("can't upgrade the database: {0}")]
    Migration(Box<rusqlite_migration::Error>),
    #[error("{} is damaged: {cause}. Restore a backup, or move it away to start afresh", path.display())]
    Damaged { path: PathBuf, cause: String },
    /// A commit failed. The cause is text, since all the commits in one transaction get the same.
    #[error("{0}")]
    Commit(String),
}

impl Error {
    /// Makes an I/O error name the file that it is about.
    fn file(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Sqlite(cause)
    }
}

/// The result of an operation of the store.
pub type Result<T> = std::result::Result<T, Error>;

/// Reads the whole database in `dir` for damage, without changing it.
///
/// Gives the number of parked messages, or nothing if there is no database yet.
pub fn check(dir: &Path) -> Result<Option<usize>> {
    let database = match Database::read_any_format(dir) {
        Err(Error::Missing(_)) => return Ok(None),
        opened => opened?,
    };
    database.verify()?;
    if database.is_older()? {
        return Ok(Some(0));
    }
    Ok(Some(database.parked()?.len()))
}
