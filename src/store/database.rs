//! One connection: opening it, its format, and running its queries and transactions.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, TransactionBehavior};
use tokio::sync::watch;

use super::health::{DatabaseHealth, classify};
use super::lock::{self, private_file};
use super::migrations::{self, CURRENT_FORMAT};
use super::{Applied, Change, Durability, Error, Result};

/// The database's name in `storage.dir`.
const FILE: &str = "turnwatch.db";
/// How long to wait for another program's lock. A Stop that can't be saved must be refused within the 3 s that Slack
/// waits.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
/// The size of SQLite's page cache. The system's own cache holds the rest.
const CACHE_KIB: i64 = 256;
/// The settings of the connection that writes.
const WRITER_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                               PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 8388608;";

/// A connection to the database. Its queries are in the other files of this module, by subject.
#[derive(Debug)]
pub struct Database {
    pub(super) connection: Connection,
    pub(super) path: PathBuf,
    pub(super) health: watch::Sender<DatabaseHealth>,
    /// The durability that the connection is set to, once it has committed.
    durability: Option<Durability>,
    /// Holds the spool of a database that is in memory.
    #[cfg(test)]
    scratch: Option<tempfile::TempDir>,
}

impl Database {
    /// Opens the database for writing, making or upgrading it. The caller holds the folder's lock.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        // SQLite gives its side files the same mode.
        private_file(&path)?;
        let mut database = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        database.connection.execute_batch(WRITER_SETTINGS).map_err(|error| classify(&database.path, error))?;
        if (1..CURRENT_FORMAT).contains(&database.format()?) {
            tracing::info!("upgrading the database to format {CURRENT_FORMAT}");
        }
        if let Err(error) = migrations::upgrade(&mut database.connection, dir) {
            // An upgrade that meets damage does not name it as the cause.
            database.verify()?;
            return Err(error);
        }
        Ok(database)
    }

    /// An empty database of the current format.
    #[cfg(test)]
    pub fn in_memory() -> Self {
        let mut database = Self::connect(":memory:".into(), OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap();
        migrations::upgrade(&mut database.connection, Path::new("")).unwrap();
        database.path = database.scratch.insert(tempfile::tempdir().unwrap()).path().join(FILE);
        database
    }

    /// A warning if a bot has used `dir` before, and its database is now empty or gone. Ask before opening it.
    pub fn emptied_warning(dir: &Path) -> Option<String> {
        let path = dir.join(FILE);
        let state = match path.metadata() {
            Ok(metadata) if metadata.len() == 0 => "empty",
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && dir.join(lock::FILE).exists() => "gone",
            _ => return None,
        };
        Some(format!(
            "the database {} is {state}, though a bot has used this folder. \
             The bot starts afresh, without its threads and unfinished work",
            path.display()
        ))
    }

    /// Where the spool of this database is.
    pub(super) fn spool_folder(&self) -> PathBuf {
        self.path.with_file_name("spool")
    }

    /// Opens the database for reading. That is safe while a bot runs, also one of an earlier version, which an operator
    /// drains and backs up before an upgrade.
    pub fn read_only(dir: &Path) -> Result<Self> {
        let database = Self::read_any_format(dir)?;
        let format = database.format()?;
        if format == 0 {
            return Err(Error::Empty(database.path));
        }
        migrations::show_as_current(&database.connection, format)?;
        Ok(database)
    }

    /// Opens the file for reading as it is, whatever its format.
    pub(super) fn read_any_format(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        if !path.try_exists().map_err(Error::file(&path))? {
            return Err(Error::Missing(path));
        }
        Self::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    /// Whether the file is still to be upgraded.
    pub(super) fn is_older(&self) -> Result<bool> {
        Ok(self.format()? < CURRENT_FORMAT)
    }

    fn connect(path: PathBuf, flags: OpenFlags) -> Result<Self> {
        let connection = Connection::open_with_flags(&path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(32);
        let database = Self {
            connection,
            path,
            health: watch::Sender::default(),
            durability: None,
            #[cfg(test)]
            scratch: None,
        };
        let found = database.format()?;
        if found > CURRENT_FORMAT {
            return Err(Error::Newer { path: database.path, found, known: CURRENT_FORMAT });
        }
        database.connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
        Ok(database)
    }

    /// The number of the format that the file has. It is 0 for an empty file.
    fn format(&self) -> Result<usize> {
        let format = self.connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        Ok(format.map_err(|error| classify(&self.path, error))? as usize)
    }

    /// Reads the whole file, and fails if it is damaged.
    pub(super) fn verify(&self) -> Result<()> {
        let verdict = self.connection.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0));
        match verdict.map_err(|error| classify(&self.path, error))? {
            verdict if verdict == "ok" => Ok(()),
            cause => Err(Error::Damaged { path: self.path.clone(), cause }),
        }
    }

    /// Whether a query gives any row.
    pub(super) fn any(&self, sql: &str, params: impl Params) -> Result<bool> {
        let found = self.connection.prepare_cached(sql).and_then(|mut statement| statement.exists(params));
        found.map_err(|error| self.read_failed(error))
    }

    /// The first row of a query, if any.
    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let row = self.connection.prepare_cached(sql).and_then(|mut statement| statement.query_row(params, read));
        row.optional().map_err(|error| self.read_failed(error))
    }

    /// Every row of a query.
    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.connection.prepare(sql).and_then(|mut statement| statement.query_map(params, read)?.collect());
        rows.map_err(|error| self.read_failed(error))
    }

    /// Makes all of these changes, or none.
    pub fn commit<'a>(&mut self, changes: impl Iterator<Item = &'a Change> + Clone) -> Result<Vec<Applied>> {
        self.transact(changes).map_err(|error| self.write_failed(error))
    }

    fn transact<'a>(&mut self, changes: impl Iterator<Item = &'a Change> + Clone) -> rusqlite::Result<Vec<Applied>> {
        let durability = changes.clone().map(Change::durability).max();
        if durability != self.durability {
            let level = if durability == Some(Durability::Relaxed) { "NORMAL" } else { "FULL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.durability = durability;
        }
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let applied = changes.map(|change| change.apply(&transaction)).collect::<rusqlite::Result<_>>()?;
        transaction.commit()?;
        Ok(applied)
    }

    /// Writes a consistent copy to a new file, readable by its owner only.
    pub fn back_up(&self, to: &Path) -> Result<()> {
        if to.try_exists().map_err(Error::file(to))? {
            return Err(Error::file(to)(std::io::Error::other("it exists already, and is left as it is")));
        }
        // This connection may have views in the place of an older format's tables, and those break a VACUUM.
        let source = Self::connect(self.path.clone(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let partial = to.with_added_extension(format!("{}.partial", std::process::id()));
        let file = private_file(&partial)?;
        let copy_and_rename = || {
            source.connection.execute("VACUUM INTO ?", [partial.to_string_lossy()])?;
            file.sync_all().map_err(Error::file(to))?;
            std::fs::rename(&partial, to).map_err(Error::file(to))
        };
        let placed = copy_and_rename();
        if placed.is_err() {
            std::fs::remove_file(&partial).map_err(Error::file(partial))?;
        }
        placed
    }

    /// Makes every write fail, as a disk can, or work again.
    #[cfg(test)]
    pub fn set_failing(&self, failing: bool) {
        self.connection.pragma_update(None, "query_only", failing).unwrap();
    }
}
