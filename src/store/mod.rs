//! SQLite: threads, messages, turns, receipts and the outbox.

mod change;
mod columns;
mod database;
mod history;
mod identity;
mod lock;
mod outbox;
mod queries;
mod retention;
mod slack_checkpoint;
mod soundness;
pub mod spool;
mod state;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;

pub use change::{Applied, Change, Durability, ThreadChange};
pub use database::Database;
pub use history::{HistoryEntry, HistoryItem};
pub use identity::BotIdentity;
pub use lock::Lock;
pub use outbox::{DeliveryProgress, Fallbacks, OutboxRow, UnreadableRow};
pub use queries::{Flag, RecentThread};
pub use retention::{QuietThread, RetentionAction};
pub use slack_checkpoint::SlackCheckpoint;
pub use soundness::DatabaseHealth;
pub use state::StoredThread;
pub use writer::Store;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("can't use {}: {source}", path.display())]
    File { path: PathBuf, source: std::io::Error },
    #[error("another turnwatch is using {}. Stop it, or give this one a `storage.dir` of its own", .0.display())]
    InUse(PathBuf),
    #[error("{} is from a newer version of turnwatch (format {found}; this one reads up to {known}). Upgrade turnwatch, or restore a backup", path.display())]
    Newer { path: PathBuf, found: usize, known: usize },
    #[error("{} is empty. Restore a backup, or start the bot to begin afresh", .0.display())]
    Empty(PathBuf),
    #[error("there is no database at {}: the bot has not run with this `storage.dir` yet", .0.display())]
    Missing(PathBuf),
    #[error("can't upgrade the database: {0}")]
    Migration(#[from] Box<rusqlite_migration::Error>),
    #[error("{} is damaged: {cause}. Restore a backup, or move it away to start afresh", path.display())]
    Damaged { path: PathBuf, cause: String },
    /// One failure can end many commits.
    #[error("{0}")]
    Commit(String),
}

impl Error {
    fn file(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        |source| Self::File { path: path.into(), source }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Checks the database in `dir` without changing it. Gives nothing if there is none yet, else how many messages are parked.
pub fn check(dir: &std::path::Path) -> Result<Option<usize>> {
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
